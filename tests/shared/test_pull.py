import json
import shutil
from pathlib import Path

import pytest

import kitbuild
from kitbuild.commands.pull import pull
from kitbuild.core.errors import HostError, SourceError, VerifyError
from kitbuild.engine.request import Request
from tests.support import commit, write
from tests.support.fleet import make_key, repacked
from tests.support.stack import Stack


@pytest.fixture
def push(fleet, monkeypatch):
    def push(recipe="demo", **flags):
        host = fleet.host("first")
        host.become(monkeypatch)
        return kitbuild.build(recipe, project=host.root, push=True, **flags)["key"]

    return push


@pytest.fixture
def get(fleet, monkeypatch):
    def get(name="demo", key=None, checks=True, **flags):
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
    assert bare.run("pull", "answer").stdout.endswith("out/answer is up to date\n")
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


def test_an_option_that_is_not_in_the_key_chooses_nothing(fleet, push, get):
    fleet.demo.edit("options:", "options:\n  label: one")
    fleet.demo.edit("  - name: two", "  - name: two ${label}")
    key = push(options={"label": "two"})
    assert get()["key"] == get(options={"label": "three"})["key"] == key


def test_a_needs_default_is_what_the_recipe_gives_it(fleet, push, get):
    stack = Stack(fleet.host("first"))
    file = stack.project.root / "recipes/upper/recipe.yaml"
    file.write_text(file.read_text().replace("base: lower", "base: {recipe: lower, options: {step: 2}}"))
    usual, other = push("upper"), push("upper", options={"base.step": "1"})
    assert [get("upper", options=each)["key"] for each in ({}, {"base.step": "2"}, {"base.step": "1"})] == [
        usual,
        usual,
        other,
    ]
    commit(stack.upstream, {"LICENSE": "Other terms."})
    push("upper", refs={"base.src": "main"})
    assert get("upper")["warnings"][0] == "this kit was built with --ref base.src"


def test_a_revert_and_a_new_version_are_rolled_out(fleet, push, get):
    first = push()
    fleet.demo.patch("patched again")
    assert push() == get()["key"] != first
    fleet.demo.patch("patched")
    assert push() == get()["key"] == first
    fleet.demo.edit("options:", "version: 2\noptions:")
    push()
    assert get()["version"] == "2"


def test_a_new_key_and_damage_are_mended_by_pushing_again(fleet, push, get):
    push()
    get()
    fleet.key.unlink()
    public = make_key(fleet.key)
    assert "would not trust its own kits" in fleet.host("first").run("build", "demo", "--push").stderr
    fleet.allowed.write_text(
        f'\ufeffme namespaces="git" {public}\r\n# ours\r\n"new@fleet,other" {public}\r\n'
    )
    fleet.tarballs()[0].write_bytes(fleet.tarballs()[0].read_bytes()[:-200])
    push()
    assert get()["from"]["signer"] == "new@fleet"


def test_the_last_good_kit_is_taken(fleet, push, get):
    old = push()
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
    listing["kits"][0]["selection"]["chosen"] = {}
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
    write(needed, {"for the checks": ""})
    with pytest.raises(VerifyError, match="checks failed"):
        get()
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
