"""Signals, hangs, full disks and neighbours, on the real program."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import kitbuild
from tests.support import KITBUILD, commit, write
from tests.support.demo import RECIPE

ALL = ["one", "two", "check"]


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def hang_in(demo, word):
    """Makes a step or check start a child and a daemon and wait, while `demo.broken` exists."""
    pids = demo.root.parent / "pids"
    hang = f"sleep 300 & a=$!; setsid sleep 300 & echo $$ $a $! > {pids}.new; mv {pids}.new {pids}; wait"
    demo.edit(f"test ! -e {demo.broken}; ", "")
    demo.edit(f"echo {word} >>", f"if test -e {demo.broken}; then {hang}; fi; echo {word} >>")
    return pids


@pytest.mark.parametrize("word", ["two", "check"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_loses_nothing_and_leaves_nothing(demo, word, number):
    pids = hang_in(demo, word)
    demo.make()
    demo.patch("patched anew")
    demo.broken.touch()
    process = demo.start("build", "demo", "--json")
    wait_for(pids.exists)
    process.send_signal(number)
    process.send_signal(number)
    stdout, stderr = process.communicate()
    shell, child, daemon = map(int, pids.read_text().split())
    if number == signal.SIGKILL:
        wait_for(lambda: not alive(shell) and not alive(child))
    else:
        assert process.returncode == 128 + number
        assert stderr.endswith("error: interrupted\nResume with: kitbuild build demo\n")
        assert '"kind": "interrupted"' in stdout
        assert not any(map(alive, (shell, child, daemon)))
    assert demo.result == "patched\nplain\n"

    demo.broken.unlink()
    demo.ran()
    demo.make()
    expected = ["check"] if word == "check" else ALL if number == signal.SIGKILL else ["two", "check"]
    assert (demo.ran(), demo.result, alive(daemon)) == (expected, "patched anew\nplain\n", False)


def test_a_cmake_step_goes_on_after_a_hard_kill(demo, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{os.path.dirname(sys.executable)}")
    pause = f"if test -e {demo.broken}; then touch {demo.broken}.seen; sleep 300; fi"
    stall = f"echo half > slow; {pause}; echo whole > slow"
    lists = f"""cmake_minimum_required(VERSION 3.15)
project(p NONE)
add_custom_command(OUTPUT quick COMMAND sh -c "echo quick >> {demo.trace}; touch quick" VERBATIM)
add_custom_command(OUTPUT slow DEPENDS quick COMMAND sh -c "{stall}" VERBATIM)
add_custom_target(both ALL DEPENDS slow)"""
    demo.write({"app/CMakeLists.txt": lists})
    demo.recipe(
        "sources: {app: {path: ../../app}}\nbuild: [{cmake: {source: app}}]\nartifacts: [{copy: build/slow}]"
    )
    demo.broken.touch()
    process = demo.start("build", "demo")
    wait_for(Path(f"{demo.broken}.seen").exists)
    process.kill()
    process.communicate()
    demo.broken.unlink()
    assert (demo.make()["mode"], demo.ran(), (demo.kit / "slow").read_text()) == (
        "resumed",
        ["quick"],
        "whole\n",
    )


def test_a_timeout_ends_everything_and_the_build_resumes(demo):
    pids = hang_in(demo, "two")
    demo.edit("name: two", "name: two\n    timeout: 2s")
    demo.broken.touch()
    assert "timeout" in demo.fail(1).message
    assert not any(alive(int(pid)) for pid in pids.read_text().split())
    demo.broken.unlink()
    assert demo.make()["action"] == "resume"


def test_a_daemon_does_not_outlive_its_step_even_if_it_ignores_sigterm(demo, monkeypatch):
    monkeypatch.setattr("kitbuild.core.process._GRACE_SECONDS", 0.5)
    daemon = 'setsid sh -c \'trap "" TERM; echo $$ > "$OUT/pid"; exec sleep 300\' &'
    demo.recipe(f'build:\n  - run: |\n      {daemon}\n      until test -s "$OUT/pid"; do sleep 0.01; done')
    demo.make()
    assert not alive(int((demo.kit / "pid").read_text()))


def test_a_prompt_gets_no_answer(demo):
    demo.recipe("build: [{run: 'read -p Continue? answer || read answer < /dev/tty'}]")
    assert "exited with status 1" in demo.fail(1).message


def test_builds_at_once_share_one_cache_and_survive_pruning(demo, tmp_path):
    commit(tmp_path / "upstream", {"text": "original\n"})
    demo.edit("{path: ../../app}", f"{{git: 'file://{tmp_path}/upstream'}}")
    demo.edit(f"test ! -e {demo.broken}", f"while test -e {demo.broken}; do sleep 0.05; done")
    demo.broken.touch()
    builds = [demo.start("build", "demo", "-o", f"word={word}") for word in ("a", "b", "a")]
    wait_for(lambda: demo.trace.exists() and demo.trace.read_text().count("two") == 2)
    pruned = demo.run("cache", "prune", "--all", "--json").json
    assert (pruned["removed"], {"git", "work"} <= {each["area"] for each in pruned["in_use"]}) == ([], True)
    demo.broken.unlink()
    assert [(build.communicate()[1], build.returncode)[1] for build in builds] == [0, 0, 0]
    assert sorted(demo.ran()) == sorted(ALL * 2)
    for word in "ab":
        assert Path(f"{demo.kit}-word-{word}/share/second").read_text() == f"patched\n{word}\n"
    assert demo.run("cache", "prune", "--json").json["removed"] == []
    os.utime(next(demo.cache.glob("work/*/live/work/first")), (4e9, 4e9))
    demo.run("cache", "prune", "--all")
    assert demo.run("cache", "--json").json["bytes"] == 0
    assert kitbuild.verify(f"{demo.kit}-word-a")["ok"]


def test_a_directory_of_the_users_is_not_taken_for_a_cache(demo, tmp_path):
    mine = write(tmp_path / "mine", {"work/thesis.txt": "years"})
    for command in (["build", "demo"], ["cache", "prune", "--all"]):
        demo.run(*command, env={"KITBUILD_HOME": str(mine)}, status=2)
    assert os.listdir(mine) == ["work"]


def as_ordinary_user(demo, *arguments):
    """Root without the capabilities that override permissions is bound by them like any owner."""
    drop = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []
    done = subprocess.run([*drop, *KITBUILD, *arguments], cwd=demo.root, capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done


def test_read_only_directories(demo, tmp_path):
    outside = write(tmp_path / "outside", {"file": "mine"})
    outside.chmod(0o555)
    lock_up = f"mkdir -p ro/deep; touch ro/deep/f; ln -s {outside} ro/bazel-bin; chmod 555 ro/deep ro"
    demo.edit("cp first second", f"cp first second; {lock_up}")
    for arguments in (["build", "demo"], ["build", "demo", "--clean"], ["cache", "prune", "--all"]):
        assert as_ordinary_user(demo, *arguments).returncode == 0
    assert (os.listdir(outside), outside.stat().st_mode & 0o777) == (["file"], 0o555)

    demo.ran()
    refused = as_ordinary_user(demo, "build", "demo", "--out", str(outside / "kit"))
    assert (refused.returncode, "read-only" in refused.stderr, demo.ran()) == (2, True, [])
    demo.cache.chmod(0o555)
    refused = as_ordinary_user(demo, "build", "demo")
    assert (refused.returncode, "KITBUILD_HOME" in refused.stderr) == (3, True)


@pytest.mark.full
def test_the_sandbox_needs_no_privilege(demo):
    """bubblewrap runs as an ordinary user here: the inner namespace maps the caller to user 1000."""
    argv = [
        "unshare",
        "--user",
        "--map-user=1000",
        "--map-group=1000",
        *KITBUILD,
        "build",
        "demo",
        "--sandbox",
    ]
    demo.recipe("build: [{run: 'id -u > \"$OUT/user\"; ! touch BROKEN'}]")
    subprocess.run(argv, cwd=demo.root, check=True)
    assert ((demo.kit / "user").read_text(), demo.broken.exists()) == ("1000\n", False)


@pytest.mark.full
@pytest.mark.parametrize("disk", ["cache", "project/out"])
def test_a_disk_that_fills_at_any_point(demo, tmp_path, disk):
    """Gives a real file system one more block each time, until the build gets through."""
    commit(tmp_path / "upstream", {"text": "original\n", "big": os.urandom(40_000)})
    demo.edit("{path: ../../app}", f"{{git: 'file://{tmp_path}/upstream'}}")
    demo.edit("cp first second", "seq 9000; cp first second")
    demo.edit("artifacts:", "artifacts:\n  - {copy: app/big}")
    build = " ".join([*KITBUILD, "build", "demo"])
    script = f"""
        set -e; disk={tmp_path / disk}; mkdir -p $disk; mount -t tmpfs -o size=4m tmpfs $disk
        {build}; rm -rf {demo.cache}/*; sed -i 's/+patched/+patched anew/' patches/demo/fix.patch
        cat /dev/zero > $disk/filler || true
        until {build} 2> {tmp_path}/said; do
            echo "full: $? $(grep -c Traceback {tmp_path}/said) $(grep -ciE 'space|full' {tmp_path}/said)"
            cat {tmp_path}/said >&2
            (cd out/demo && sha256sum --quiet -c SHA256SUMS && grep -qx patched share/second)
            test -s $disk/filler; truncate -s -4K $disk/filler
        done
        {" ".join(KITBUILD)} verify out/demo; grep -x 'patched anew' out/demo/share/second
    """
    done = subprocess.run(
        ["unshare", "-rm", "bash", "-c", script], cwd=demo.root, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    failures = [line.split()[1:] for line in done.stdout.splitlines() if line.startswith("full:")]
    assert len(failures) >= 3
    assert all(
        code in "13456" and tracebacks == "0" and cause != "0" for code, tracebacks, cause in failures
    ), done.stderr


@pytest.mark.full
@pytest.mark.parametrize("seed", range(8))
def test_random_kills(demo, tmp_path, seed):
    """26 signals a seed, each at a random moment after the build's first word."""
    rng, upstream = random.Random(seed), tmp_path / "upstream"
    commit(upstream, {"text": "original\n", **{f"data/{n}": str(n) for n in range(200)}})
    recipe = RECIPE.replace("{path: ../../app}", f"{{git: 'file://{upstream}'}}")
    recipe = recipe.replace("cp first second", "head -c 3 first > second; sleep 0.02; cp first second")
    demo.recipe(
        f"incremental: {seed % 2 == 0}\n" + recipe.replace("artifacts:", "artifacts:\n  - {copy: app/data}")
    )
    demo.make()
    good = "patched"
    started = time.monotonic()
    demo.build("--clean")
    span, kills, number = time.monotonic() - started, 0, 0
    while kills < 26:
        number += 1
        wanted = f"patched {number}"
        demo.patch(wanted)
        if rng.random() < 0.3:
            commit(upstream, {f"data/{rng.randrange(300)}": wanted})
            (demo.root / "kitbuild.lock").unlink()
        for _ in range(rng.randint(1, 2)):
            process = demo.start("build", "demo")
            process.stderr.readline()
            time.sleep(rng.random() * span * 0.6)
            sent = rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
            process.send_signal(sent)
            stderr = process.communicate()[1]
            assert process.returncode in (0, -sent, 128 + sent) and "Traceback" not in stderr, stderr
            kills += process.returncode != 0
            assert demo.result in (f"{good}\nplain\n", f"{wanted}\nplain\n")
            subprocess.run(["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd=demo.kit, check=True)
        demo.make()
        good = wanted
        assert demo.result == f"{wanted}\nplain\n"
        assert {p.name: p.read_text() for p in (demo.kit / "data").iterdir()} == {
            p.name: p.read_text() for p in (upstream / "data").iterdir()
        }
        assert os.listdir(demo.kit.parent) == ["demo"]


def test_a_signal_inside_a_fork_hook_is_not_lost(project, tmp_path):
    """logging has such a hook, and Python discards the exceptions raised there."""
    hook = (
        "import os; os.register_at_fork(after_in_parent=lambda: [os.kill(os.getpid(), 15), sum(range(99))])"
    )
    write(tmp_path / "site", {"sitecustomize.py": hook})
    project.recipe("build: [{run: sleep 20; touch $OUT/late}]")
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    assert "Traceback" not in project.run("build", "demo", env={"PYTHONPATH": path}, status=143).stderr


def test_the_excerpt_starts_at_the_linkers_own_message(project):
    project.recipe("""build: [{run: 'echo "int main(){}" | $CC -xc - -o "$OUT"'}]""")
    assert "cannot open output file" in project.build(status=1)["error"]["excerpt"][0]


def test_a_step_that_ignores_sigterm_ends_if_kitbuild_is_killed_while_it_waits(project, tmp_path):
    script = f'trap "touch {tmp_path}/asked" TERM; echo $$ >{tmp_path}/pid; while :; do sleep 0.05 || :; done'
    project.recipe(f"build: [{{run: '{script}'}}]")
    running = project.start("build", "demo")
    wait_for(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
    running.terminate()
    wait_for((tmp_path / "asked").exists)
    running.kill()
    running.communicate()
    wait_for(lambda: not alive(int((tmp_path / "pid").read_text())))


@pytest.mark.parametrize(
    "action", ["stop()", "type('C', (), {'x': type('D', (), {'__set_name__': stop})()})"]
)
def test_sigterm_in_a_report_or_a_new_class_gives_its_own_exit_code(action):
    script = f"""if True:
        import os, time
        from kitbuild.cli import main, reports
        stop = lambda *arguments: (os.kill(os.getpid(), 15), time.sleep(60))
        reports.cache_usage = lambda report: {action}
        main.main()
    """
    assert subprocess.run([sys.executable, "-c", script, "cache", "info"]).returncode == 128 + signal.SIGTERM
