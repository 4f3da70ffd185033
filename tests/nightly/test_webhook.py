import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.nightly_harness import TRACKED


@pytest.fixture
def server(harness, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.heard.append((self.path, self.headers["Authorization"], body))
            if server.status:
                self.send_response(server.status)
                self.send_header("Location", "/elsewhere")
                self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.heard, server.status = [], 200
        monkeypatch.setenv("HOOK", f"http://me:s3cret@127.0.0.1:{server.server_port}/hooks/s3cret\n")
        harness.configure(TRACKED + "webhook: {env: HOOK, link: 'https://example.org/nightly'}")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def test_it_fires_when_a_build_breaks_and_when_it_recovers(harness, server):
    harness.night()
    harness.make("exit 1")
    assert [harness.night(1)["webhook"]["sent"] for _ in range(2)] == [True, False]
    harness.make("")
    assert [harness.night()["webhook"]["sent"] for _ in range(2)] == [True, False]
    (path, login, broke), (_, _, recovered) = server.heard
    assert (path, login) == ("/hooks/s3cret", "Basic bWU6czNjcmV0")
    assert broke["text"].splitlines()[1:] == [
        "demo broke: step 'make' exited with status 1",
        "https://example.org/nightly",
    ]
    assert [(each["build"], each["event"]) for each in recovered["events"]] == [("demo", "recovered")]
    assert "s3cret" not in harness.all_text()


@pytest.mark.parametrize(("status", "tries"), [(500, 3), (None, 3), (404, 1), (302, 1)])
def test_news_that_did_not_arrive_is_sent_the_next_night(harness, server, status, tries):
    harness.make("exit 1")
    server.status = status
    assert harness.night(1)["webhook"]["problem"] == (
        f"the server answered {status}" if status else "RemoteDisconnected"
    )
    assert len(server.heard) == tries
    assert "s3cret" not in harness.all_text() + str(harness.events)
    server.status = 204
    assert harness.night(1)["webhook"] == {"sent": True, "problem": None}


def test_a_missing_address_is_told_before_it_matters(harness, server, monkeypatch):
    monkeypatch.delenv("HOOK")
    harness.night()
    assert harness.warnings == ["the webhook was not called: $HOOK does not contain an http or https URL"]
