import hashlib
import http.server
import io
import os
import shutil
import signal
import tarfile
import threading
import time
from pathlib import Path

import pytest

from kitbuild.core.arch import host_arch
from kitbuild.core.cache import Cache
from kitbuild.core.errors import HostError
from kitbuild.core.events import Task
from kitbuild.host import environment, facts
from kitbuild.recipe.model import Bazel, BazelStep
from kitbuild.runtime.context import StepContext
from kitbuild.steps import bazel
from tests.support import real_bazel, write
from tests.support.servers import PASSWORD, USER, nginx_at

RECIPE = """
options: {feature: "true", remote: ""}
sources: {app: {path: ../../app}}
env: {CFLAGS: -DFROM_CFLAGS=7}
incremental: true
build:
  - define: {GREETING: '"two words"'}
  - bazel:
      targets: "//:hello"
      defines: {feature: "${feature}"}
      remote_cache: ${remote}
    in: app
artifacts: {copy: app/bazel-bin/hello, to: tests}
verify: {run: '"$OUT/tests/hello"', expect: "^two words 7 .*"}
"""
APP = {
    **real_bazel.workspace(),
    "BUILD": """
config_setting(name = "on", define_values = {"feature": "true"})
cc_binary(
    name = "hello",
    srcs = ["hello.c"],
    local_defines = select({":on": ["FEATURE=1"], "//conditions:default": ["FEATURE=0"]}),
)
""",
    "hello.c": """#include <stdio.h>
int main(void) { printf("%s %d feature=%d\\n", GREETING, FROM_CFLAGS, FEATURE); }
""",
}


class Server:
    """Serves `files` on loopback."""

    def __init__(self):
        self.files, self.asked = files, asked = {}, []

        class Handler(http.server.BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"

            def do_GET(self):
                asked.append(self.path)
                self.answer(200 if self.path in files else 404, files.get(self.path, b""))

            def answer(self, status, body):
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *args):
                pass

        self.http = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"127.0.0.1:{self.http.server_port}"


@pytest.fixture
def server():
    server = Server()
    threading.Thread(target=server.http.serve_forever, daemon=True).start()
    yield server
    server.http.shutdown()
    server.http.server_close()


def context_in(root, **settings):
    for name in ("work", "scratch", "home", "tmp"):
        (root / name).mkdir(parents=True, exist_ok=True)
    env = {**environment.FIXED, "PATH": os.environ["PATH"], "CC": "cc", "JOBS": "2", "no_proxy": "127.0.0.1"}
    env.update(ARCH=host_arch(), HOST_ARCH=host_arch())
    env.update(WORK=str(root / "work"), HOME=str(root / "home"), TMPDIR=str(root / "tmp"))
    env.update(settings.pop("env", {}))
    task = Task("", lambda event: None)
    return StepContext(
        root / "work", env, root / "log", task, Cache(root / "cache"), root / "scratch", **settings
    )


def command_of(root, settings=(), **surroundings):
    """The arguments that the step gives to Bazel."""
    context = context_in(root, **surroundings)
    write(root, {"work/tools/bazel": '#!/bin/sh\nprintf "%s\\n" "$@" >arguments\n'})
    step = BazelStep(bazel=Bazel(targets=["//:a", "-//:b"], program="tools/bazel", **dict(settings)))
    assert bazel.BazelKind().run(step, context).ok
    return (root / "work/arguments").read_text().splitlines()


def log_of(report):
    return Path(report["steps"][-1]["log"]).read_text()


def processes_in(directory):
    """Those that run in `directory` or name it. The JVM does both, and an action the first."""
    found = {}
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            command, cwd = (entry / "cmdline").read_bytes(), os.readlink(entry / "cwd")
        except OSError:
            continue
        if os.fsencode(directory) in command or cwd.startswith(str(directory)):
            found[int(entry.name)] = command
    return found


@pytest.mark.parametrize(
    ("program", "tools"),
    [("bazel", ["bazel", "$CC"]), ("/opt/bazel-6", ["/opt/bazel-6", "$CC"]), ("tools/bazel", ["$CC"])],
)
def test_only_a_bazel_of_the_host_is_required(program, tools):
    step = BazelStep(bazel=Bazel(targets=["//:a"], program=program))
    assert [need.tool for need in bazel.BazelKind().required_tools(step)] == tools


def test_a_missing_bazel_is_reported_before_anything_runs(project):
    project.recipe("build: {bazel: {targets: '//:a', program: bazel-that-is-missing}}")
    (missing,) = project.build(status=3)["error"]["missing"]
    assert missing["wanted"] == "bazel-that-is-missing"
    assert "bazelbuild/bazel/releases" in missing["hint"]


@pytest.mark.parametrize(
    ("jobs", "memory", "per_job", "expected"),
    [(320, 64, 2, 32), (8, 64, 2, 8), (8, 1, 2, 1), (320, 64, 0, 320), (320, 64, 0.5, 128)],
)
def test_memory_caps_the_jobs(tmp_path, monkeypatch, jobs, memory, per_job, expected):
    monkeypatch.setattr(facts, "memory_gb", lambda: memory)
    assert f"--jobs={expected}" in command_of(
        tmp_path, {"memory_per_job_gb": per_job}, env={"JOBS": str(jobs)}
    )


def test_memory_caps_only_the_local_jobs_of_a_cluster(tmp_path, monkeypatch):
    monkeypatch.setattr(facts, "memory_gb", lambda: 8)
    command = command_of(tmp_path, {"remote_executor": "grpc://cluster.invalid"}, env={"JOBS": "200"})
    assert {"--jobs=200", "--local_cpu_resources=4", "--remote_executor=grpc://cluster.invalid"} <= {*command}


@pytest.mark.parametrize("surroundings", [{"offline": True}, {"compiler_caches": False}])
def test_the_remote_cache_is_left_out(tmp_path, surroundings):
    command = command_of(tmp_path, {"remote_cache": "http://cache.invalid"}, **surroundings)
    assert [word for word in command if word.startswith("--remote_cache")] == ["--remote_cache="]
    assert ("--disk_cache=" in command) == ("compiler_caches" in surroundings)


def test_flags_reach_bazel_and_the_recipes_arguments_come_last(tmp_path):
    env = {"CPPFLAGS": "-DA=1 -DB", "CXXFLAGS": "-O3 '-DC=a b'", "LDFLAGS": "-L/x"}
    command = command_of(tmp_path, {"defines": {"k": "v"}, "args": ["-c", "dbg"]}, env=env)
    assert command[command.index("--copt=-DA=1") :] == [
        *("--copt=-DA=1", "--copt=-DB", "--cxxopt=-O3", "--cxxopt=-DC=a b", "--linkopt=-L/x"),
        *("--define=k=v", "-c", "dbg", "--", "//:a", "-//:b"),
    ]


@pytest.mark.parametrize(
    ("lines", "args", "is_tuned"),
    [
        ("build --copt=-march=native", [], True),
        ("build:linux --copt=-mcpu=native", [], True),
        ("build:fast --config=native\nbuild:native --copt=-march=native", ["--config", "fast"], True),
        ("build:native --copt=-march=native", [], False),
        ("build --copt=-O3  # not -march=native", [], False),
    ],
)
def test_an_rc_file_that_tunes_the_build_keys_the_processor(tmp_path, monkeypatch, lines, args, is_tuned):
    write(tmp_path, {"work/.bazelrc": lines})
    commands = set()
    for name in ("newer", "older"):
        monkeypatch.setattr(facts, "tuning", lambda name=name: facts.Tuning(name, []))
        commands.add(tuple(command_of(tmp_path, {"args": args})))
    assert len(commands) == (2 if is_tuned else 1)


@pytest.mark.parametrize("directory", ["my cache", "缓存"])
def test_a_cache_path_that_bazel_cannot_use_is_named_as_the_cause(tmp_path, directory):
    with pytest.raises(HostError, match=directory) as raised:
        command_of(tmp_path / directory)
    assert "KITBUILD_HOME" in raised.value.hint


def test_bazel_trusts_the_hosts_authorities(tmp_path, monkeypatch):
    store = write(tmp_path, {"cacerts": ""}) / "cacerts"
    monkeypatch.setattr(bazel, "_TRUST_STORES", ("/missing", str(store)))
    command = command_of(tmp_path)
    assert f"--host_jvm_args=-Djavax.net.ssl.trustStore={store}" in command[: command.index("build")]


@pytest.fixture
def webdav(tmp_path):
    settings = "dav_methods PUT; create_full_put_path on; client_max_body_size 0;"
    with nginx_at(tmp_path, tmp_path / "webdav", more=settings) as address:
        yield address


@pytest.mark.full
def test_build_cache_failure_and_resumption(project, host_bazel, tmp_path, webdav):
    cache = tmp_path / "cache"
    project.recipe(RECIPE)
    project.write({f"app/{name}": text for name, text in APP.items()})
    home = write(tmp_path / "home", {".bazelrc": "build --no_such_option\n"})
    remote = ["-o", f"remote=http://{USER}:{PASSWORD}@{webdav}"]

    def build(*args, status=0):
        report = project.build(*remote, *args, status=status, env={"HOME": str(home)})
        assert not processes_in(cache)
        return report

    first = build()
    assert first["checks"][0]["summary"] == "two words 7 feature=1"
    assert "\n[0 / " in log_of(first)  # progress, in the form that the terminal's bar reads
    assert PASSWORD not in log_of(first) + str(first)
    assert not (home / ".cache").exists()
    assert os.listdir(tmp_path / "webdav/ac")

    assert "2 disk cache hit" in log_of(build("--clean"))
    shutil.rmtree(cache / "bazel/disk")
    assert "2 remote cache hit" in log_of(build("--clean"))
    requests = (tmp_path / "access.log").read_text()
    assert "cache hit" not in log_of(build("--clean", "--no-ccache"))
    assert (tmp_path / "access.log").read_text() == requests

    project.write({"app/hello.c": "int main(void) { return undeclared; }\n"})
    error = build(status=1)["error"]
    assert "hello.c:1:" in error["excerpt"][0] and "undeclared" in error["excerpt"][0]
    project.write({"app/hello.c": APP["hello.c"].replace("feature=", "edited=")})
    mended = build()
    assert (mended["mode"], mended["checks"][0]["summary"]) == ("incremental", "two words 7 edited=1")
    assert len(list(cache.glob("work/*/live/bazel/*/execroot"))) == 1


@pytest.mark.full
def test_another_compiler_at_the_same_path_gets_no_cached_objects(project, host_bazel, tmp_path):
    project.recipe(RECIPE.replace("env: {", f"env: {{CC: {tmp_path}/bin/mycc, "))
    project.write({f"app/{name}": text for name, text in APP.items()})
    project.write({"app/hello.c": APP["hello.c"].replace("FEATURE)", "RELEASE)")})
    for release in (1, 2):
        write(tmp_path, {"bin/mycc": f'#!/bin/sh\nexec {shutil.which("gcc")} -DRELEASE={release} "$@"\n'})
        assert project.build()["checks"][0]["summary"] == f"two words 7 feature={release}"


@pytest.mark.full
def test_a_cross_build_links_with_the_cross_linker(project, host_bazel, tmp_path):
    foreign = "aarch64" if host_arch() == "x86_64" else "x86_64"
    write(project.root / "app", APP)
    project.recipe(RECIPE.replace("run: '", "run: '$RUNNER "))
    assert project.build("--target", foreign)["checks"][0]["summary"] == "two words 7 feature=1"


@pytest.mark.full
def test_the_sandbox_lets_bazel_write_its_caches(project, host_bazel, tmp_path):
    project.recipe(RECIPE)
    project.write({f"app/{name}": text for name, text in APP.items()})
    report = project.build("--sandbox", "-o", "feature=false")
    assert report["checks"][0]["summary"] == "two words 7 feature=0"
    assert list((tmp_path / "cache/bazel/disk").glob("ac/*/*"))


@pytest.mark.full
def test_nothing_outlives_an_interruption_and_the_build_goes_on(project, host_bazel, tmp_path):
    cache, started, go = tmp_path / "cache", tmp_path / "started", tmp_path / "go"
    slow = f"echo half >$@; touch {started}; [ -e {go} ] || sleep 600; echo whole >$@"
    rules = f'genrule(name = "slow", outs = ["slow.txt"], local = True, cmd = "{slow}")'
    project.write({f"app/{name}": text for name, text in {**real_bazel.workspace(), "BUILD": rules}.items()})
    recipe = """
    sources: {app: {path: ../../app}}
    build: {bazel: {targets: "//:slow"}, in: app, timeout: 1h}
    artifacts: {copy: app/bazel-bin/slow.txt}
    verify: {run: 'cat "$OUT/slow.txt"', expect: whole}
    """
    project.recipe(recipe)
    for number, status in ((signal.SIGINT, 130), (signal.SIGKILL, -9)):
        started.unlink(missing_ok=True)
        process = project.start("build", "demo")
        while not started.exists():
            assert process.poll() is None, process.communicate()
            time.sleep(0.1)
        assert any(b"A-server.jar" in command for command in processes_in(cache).values())
        process.send_signal(number)
        process.communicate()
        assert process.returncode == status
        if number == signal.SIGINT:
            assert not processes_in(cache)

    project.recipe(recipe.replace("1h", "3s"))
    assert "ran past its timeout" in project.build(status=1)["error"]["message"]
    assert not processes_in(cache)
    go.touch()
    project.recipe(recipe)
    assert project.build()["mode"] == "resumed"


def serve_archive(server, path):
    """Returns the files of a workspace whose one target needs the archive at /upstream/dep.tar."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, text in {"BUILD": b'exports_files(["answer"])', "answer": b"42\n"}.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text))
    server.files[path] = packed.getvalue()
    dependency = f"""
load("@bazel_tools//tools/build_defs/repo:http.bzl", "http_archive")
http_archive(
    name = "dep",
    url = "http://{server.host}/upstream/dep.tar",
    sha256 = "{hashlib.sha256(packed.getvalue()).hexdigest()}",
)
"""
    rules = 'genrule(name = "copy", srcs = ["@dep//:answer"], outs = ["answer"], cmd = "cp $< $@")'
    return {**real_bazel.workspace(more=dependency), "BUILD": rules}


COPY = BazelStep(bazel=Bazel(targets=["//:copy"]))


@pytest.mark.full
def test_mirrors_are_tried_in_order_and_then_the_address_itself(host_bazel, tmp_path, server):
    upstream = f"http://{server.host}/upstream/"
    config = f"""mirrors:
      {upstream}:
        - http://reader:s3cret-word@{server.host}/first/
        - /a/directory/that/bazel/cannot/use/
        - http://{server.host}/$econd one/
      http://{server.host}/other/: http://{server.host}/never/
    """
    write(tmp_path, {"config.yaml": config})
    context = context_in(tmp_path)
    write(context.cwd, serve_archive(server, "/upstream/dep.tar"))
    assert bazel.BazelKind().run(COPY, context).ok, context.log.read_text()
    assert list(dict.fromkeys(server.asked)) == [
        "/first/dep.tar",
        "/$econd%20one/dep.tar",
        "/upstream/dep.tar",
    ]
    assert "/first/dep.tar" in context.log.read_text()
    assert "s3cret-word" not in context.log.read_text()


@pytest.mark.full
def test_fetch_fills_a_cache_that_is_enough_offline(host_bazel, tmp_path, server):
    files = serve_archive(server, "/upstream/dep.tar")
    connected, apart = context_in(tmp_path / "connected"), context_in(tmp_path / "apart", offline=True)
    for context in (connected, apart):
        write(context.cwd, files)

    assert not bazel.BazelKind().run(COPY, apart).ok
    assert "download is disabled" in apart.log.read_text()
    assert not server.asked

    assert bazel.BazelKind.prefetcher.fetch(COPY, connected, apart.cache.area("bazel") / "repository").ok, (
        connected.log.read_text()
    )
    assert not list(connected.cwd.glob("bazel-*"))
    assert not list(connected.scratch.glob("bazel/*/execroot/*/bazel-out/*/bin/answer"))
    server.asked.clear()
    assert bazel.BazelKind().run(COPY, apart).ok, apart.log.read_text()
    assert (apart.cwd / "bazel-bin/answer").read_text() == "42\n"
    assert not server.asked
