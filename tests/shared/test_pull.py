import json
import shutil
import time
from pathlib import Path

import pytest

import kitbuild
from kitbuild.commands.pull import pull
from kitbuild.core.errors import HostError, SourceError, VerifyError
from kitbuild.engine.request import Request
from tests.support import write
from tests.support.fleet import repacked


@pytest.fixture
def push(fleet, monkeypatch):
    def push(**flags):
        host = fleet.host("first")
        host.become(monkeypatch)
        return kitbuild.build("demo", project=host.root, push=True, **flags)["key"]

    return push


@pytest.fixture
def get(fleet, monkeypatch):
    def get(name="demo", key="", checks=True, **flags):
        host = fleet.host("bare", project=False)
        reporter, warnings = host.become(monkeypatch)
        return {
            **pull(Request(name, host.root, **flags), reporter, key=key, checks=checks),
            "warnings": warnings,
        }

    return get


def test_a_host_without_a_compiler_or_a_recipe_gets_a_verified_kit(fleet, tmp_path):
    first, bare = fleet.host("first"), fleet.host("bare", project=False)
    first.run("new", "answer")
    first.run("build", "answer", "--push")
    (tmp_path / "bin").mkdir()
    for name in ("bash", "ssh-keygen"):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name))
    bare.env["PATH"] = str(tmp_path / "bin")
    assert "called 1 time" in bare.json("pull", "answer")["checks"][-1]["summary"]
    assert bare.run("pull", "answer").stdout == "out/answer is up to date\n"
    assert bare.run("verify", "out/answer", "--signed").stdout.endswith("signed by builder@fleet\n")
    assert (
        "does not allow for other@fleet"
        in bare.run("verify", "out/answer", "--signer", "other@fleet", status=6).stderr
    )
    assert "is not signed" in first.run("verify", "out/answer", "--signed", status=6).stderr


def test_an_option_that_is_not_given_has_its_default(push, get):
    other = push(options={"word": "other"})
    with pytest.raises(SourceError, match="no kit of demo for") as caught:
        get()
    assert "-o word=other" in caught.value.hint
    plain = push(options={"word": "plain"})
    assert get()["key"] == get(options={"suite": "short"})["key"] == plain
    found = get(options={"word": "other"})
    assert (found["key"], found["kit"].rpartition("/")[2]) == (other, "demo-word-other")
    assert get(key=other[:8])["key"] == other
    for wrong in ({"key": "0" * 8}, {"options": {"wrod": "plain"}}, {"target": "aarch64"}):
        with pytest.raises(SourceError, match="no kit of demo for"):
            get(**wrong)
    with pytest.raises(SourceError) as caught:
        get("dmeo")
    assert caught.value.hint == "Did you mean 'demo'?"


def test_a_path_chooses_a_kit_only_by_being_given(fleet, push, get):
    more = 'options:\n  vendor: {default: "", path: true}\n  system: {find: [/etc]}\n  api_token: none'
    fleet.demo.edit("options:", more)
    fleet.demo.edit('echo "$word"', 'echo "$word $vendor"')
    tuned = push(options={"vendor": "/usr", "system": "/var", "api_token": "t0ken-value"})
    with pytest.raises(SourceError, match="no kit of demo for"):
        get()
    plain = push()
    assert (get()["key"], get(options={"vendor": "/elsewhere"})["key"]) == (plain, tuned)
    assert "t0ken" not in (fleet.directory / "kitbuild-index.json").read_text()


def test_the_newest_good_kit_is_taken(fleet, push, get):
    old = push()
    time.sleep(1)
    new = push(env={"EXTRA": "1"})
    report = get()
    assert (report["key"], "built with --env" in report["warnings"][0]) == (new, True)
    shutil.rmtree(report["kit"])
    with repacked(next(each for each in fleet.tarballs() if new in each.name)) as kit:
        write(kit, {"share/second": "altered"})
    report = get()
    assert (report["key"], "was altered" in report["warnings"][0]) == (old, True)
    with pytest.raises(VerifyError, match="no kit of demo can be used: the kit was altered"):
        get(key=new)


def test_a_listing_cannot_pass_one_kit_off_as_another(fleet, push, get):
    push(options={"word": "other"})
    index = fleet.directory / "kitbuild-index.json"
    listing = json.loads(index.read_text())
    listing["kits"][0]["chosen"] = {}
    index.write_text(json.dumps(listing))
    fleet.demo.ran()
    with pytest.raises(VerifyError, match="not the one that the listing describes"):
        get()
    assert fleet.demo.ran() == []


def test_checks_and_requirements_decide(fleet, push, get):
    needed = write(fleet.root, {"at run time": "", "for the checks": ""})
    fleet.demo.edit('echo "$suite"', f'test ! -e "{needed}/fail"')
    requires = (
        f"[{{file: {needed}/at run time, runtime: true}}, {{file: {needed}/for the checks, for: verify}}]"
    )
    fleet.demo.edit("options:", f"requires: {requires}\noptions:")
    push()
    write(needed, {"fail": ""})
    with pytest.raises(VerifyError, match="checks failed"):
        get()
    write(needed, {"for the checks": None})
    with pytest.raises(HostError, match="for the checks"):
        get()
    report = get(checks=False)
    assert (report["checks"], len(report["checks_not_run"])) == ([], 1)
    shutil.rmtree(report["kit"])
    write(needed, {"at run time": None})
    with pytest.raises(HostError, match="at run time"):
        get(checks=False)


def test_verify_runs_nothing_of_a_kit_that_contradicts_its_signature(fleet, push, get):
    push()
    kit = Path(get()["kit"])
    fleet.allowed.write_text("")
    assert kitbuild.verify(kit)["signer"] is None
    write(kit, {"SHA256SUMS.sig": "nonsense"})
    fleet.demo.ran()
    with pytest.raises(VerifyError, match="was altered"):
        kitbuild.verify(kit)
    assert fleet.demo.ran() == []
