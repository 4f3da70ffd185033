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


def events(harness, server, status):
    """What the next night says."""
    server.heard.clear()
    harness.night(status)
    return [each["event"] for _, _, body in server.heard for each in body["events"]]


def test_a_new_cause_is_news_and_a_moved_line_is_not(harness, server):
    heard = []
    for error in ("a.c:1:1: error: one", "a.c:7:1: error: one", "a.c:7:1: error: two"):
        harness.make(f"echo '{error}'; exit 1")
        heard += events(harness, server, 1)
    assert heard == ["broke", "cause_changed"]
    assert "demo fails for another cause: step 'make' exited with status 1: a.c:7:1: error: two" in str(
        server.heard
    )
    assert (
        "it was: step 'make' exited with status 1: a.c:7:1: error: one"
        in (harness.report / "junit.xml").read_text()
    )


@pytest.mark.full
def test_slowdowns_and_their_culprit(harness, server):
    harness.add_figure()
    harness.configure(TRACKED + "webhook: {env: HOOK}\nbisect: true")
    harness.night()
    guilty = harness.commit({"speed.txt": "80 GFLOPS\n"})
    assert events(harness, server, 0) == ["slower"]
    [(_, _, body)] = server.heard
    assert body["events"][0]["culprit"]["commit"] == guilty
    assert guilty[:12] in body["text"] and "lost 20%" in body["text"]
    heard = []
    for speed in (79, 74, 69, 30, 30.1, 100):
        harness.commit({"speed.txt": f"{speed} GFLOPS\n"})
        heard.append(events(harness, server, 0))
    assert heard == [[], [], ["slower"], ["slower"], [], ["speed_recovered"]]
