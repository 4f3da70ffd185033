"""Stand-ins for the webhooks of chat services, on the loopback interface. They share no code with kitbuild.

Each takes and refuses messages as its service is documented or reported to do.
"""

import base64
import hashlib
import json
import re
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

TOKEN = "t0ken-of-the-group"
PATHS = {
    "feishu": f"/open-apis/bot/v2/hook/{TOKEN}",
    "dingtalk": f"/robot/send?access_token={TOKEN}",
    "wecom": f"/cgi-bin/webhook/send?key={TOKEN}",
    "slack": f"/services/T1/B1/{TOKEN}",
}


def hmac_sha256(key, data):
    """RFC 2104, in Base64."""
    key = (hashlib.sha256(key.encode()).digest() if len(key.encode()) > 64 else key.encode()).ljust(64, b"\0")
    inner = hashlib.sha256(bytes(byte ^ 0x36 for byte in key) + data.encode()).digest()
    return base64.b64encode(hashlib.sha256(bytes(byte ^ 0x5C for byte in key) + inner).digest()).decode()


class Group:
    """A chat group. `shown` has the texts that its members see, and `markup` their mentions and links."""

    def __init__(self, kind):
        self.kind, self.url, self.secret = kind, None, None
        self.answer = None  # a status and a body, in place of the service's own
        self.shown, self.markup = [], []

    def feishu(self, raw, body, query):
        if len(raw) > 20_000:
            return 400, {"code": 9499, "msg": "Bad Request"}
        stamp = body.get("timestamp", "0")
        if self.secret and (
            abs(time.time() - int(stamp)) > 3600 or body["sign"] != hmac_sha256(f"{stamp}\n{self.secret}", "")
        ):
            reason = "sign match fail or timestamp is not within one hour from current time"
            return 200, {"code": 19021, "msg": reason}
        if body.get("msg_type") != "text":
            return 200, {"code": 19002, "msg": "params error, msg_type need"}
        self.show(body["content"]["text"], r"<at\b|\[.*\]\(.*\)")
        return 200, {"StatusCode": 0, "StatusMessage": "success", "code": 0, "data": {}, "msg": "success"}

    def dingtalk(self, raw, body, query):
        if query.get("access_token") != [TOKEN]:
            return 200, {"errcode": 300001, "errmsg": "token is not exist"}
        if len(raw) > 20_000:
            return 200, {"errcode": 460101, "errmsg": "message too long, exceed 20000 bytes"}
        stamp = query.get("timestamp", ["0"])[0]
        if self.secret and (
            abs(time.time() - int(stamp) / 1000) > 3600
            or query["sign"] != [hmac_sha256(self.secret, f"{stamp}\n{self.secret}")]
        ):
            return 200, {"errcode": 310000, "errmsg": "sign not match"}
        if body.get("msgtype") != "text":
            return 200, {"errcode": 310000, "errmsg": "keywords not in content"}
        self.show(body["text"]["content"], r"@(all|所有人)")
        return 200, {"errcode": 0, "errmsg": "ok"}

    def wecom(self, raw, body, query):
        if query.get("key") != [TOKEN]:
            return 200, {"errcode": 93000, "errmsg": "invalid webhook url"}
        if body.get("msgtype") != "text":
            return 200, {"errcode": 40008, "errmsg": "invalid message type"}
        if len(body["text"]["content"].encode()) > 2048:
            return 200, {"errcode": 40058, "errmsg": "text.content exceed max length 2048"}
        self.show(body["text"]["content"], r"<@|<a\b|@(all|所有人)")
        return 200, {"errcode": 0, "errmsg": "ok"}

    def slack(self, raw, body, query):
        if not body.get("text"):
            return 400, "no_text"
        text = body["text"][:40_000]
        self.show(text, r"<.*>|&(?!amp;|lt;|gt;)" + (r"|\*.+\*" if body.get("mrkdwn", True) else ""))
        self.shown[-1] = text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
        return 200, "ok"

    def show(self, text, markup):
        self.shown.append(text)
        self.markup += [found[0] for found in re.finditer(markup, text)]


@contextmanager
def chat_group(kind):
    group = Group(kind)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            raw = self.rfile.read(int(self.headers["Content-Length"]))
            query = parse_qs(urlsplit(self.path).query)
            status, answer = group.answer or getattr(group, kind)(raw, json.loads(raw.decode()), query)
            self.send_response(status)
            self.end_headers()
            self.wfile.write((answer if isinstance(answer, str) else json.dumps(answer)).encode())

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        group.url = f"http://127.0.0.1:{server.server_port}{PATHS[kind]}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield group
        finally:
            server.shutdown()
