"""Builds that look in a shared directory before they compile."""

import json
import os
import shutil
import subprocess

import pytest

import kitbuild
from kitbuild.kit.kit import Kit
from kitbuild.shared.directory import DirectoryCache
from tests.support import commit, python_project, write
from tests.support.check_harness import make_wheel
from tests.support.fleet import make_key, repacked
from tests.support.stack import Stack


@pytest.fixture
def build(fleet, monkeypatch):
    """Builds in this process. The report also has `warnings`."""

    def build(host, recipe="demo", **flags):
        reporter, warnings = host.become(monkeypatch)
        return {
            **kitbuild.build(recipe, project=host.root, on_event=reporter.listener, **flags),
            "warnings": warnings,
        }

    return build


@pytest.fixture
def first(fleet, build):
    host = fleet.host("first")
    assert build(host, push=True)["pushed"] == str(fleet.directory)
    fleet.demo.ran()
    return host


def test_a_second_host_runs_only_the_checks(fleet, first):
    second = fleet.host("second", signing_key="")
    assert second.json("why", "demo")["action"] == "download"
    done = second.run("build", "demo")
    assert f"from {fleet.directory}, signed by builder@fleet" in done.stdout
    assert fleet.demo.ran() == ["check"]
    assert second.json("verify", second.kit, "--signer", "builder@fleet")["signer"] == "builder@fleet"
    for name in ("manifest.json", "provenance.json", "share/second"):
        assert (second.kit / name).read_bytes() == (first.kit / name).read_bytes()
    by_hand = f"ssh-keygen -Y verify -f '{fleet.allowed}' -I builder@fleet -n kitbuild -s SHA256SUMS.sig"
    subprocess.run(
        f"{by_hand} <SHA256SUMS && sha256sum -c SHA256SUMS", shell=True, cwd=second.kit, check=True
    )

    shutil.rmtree(fleet.directory)
    assert second.build()["action"] == "nothing"
    shutil.rmtree(second.kit)
    assert second.build()["action"] == "restore"
    assert Kit.open(second.kit).is_signed


def test_a_pinned_source_is_not_fetched(fleet, build):
    commit(fleet.root / "upstream", {"text": "original\n"}, tag="v1")
    fleet.demo.edit("{path: ../../app}", f"{{git: '{fleet.root}/upstream', ref: v1}}")
    build(fleet.host("first"), push=True)
    shutil.rmtree(fleet.root / "upstream")
    second = fleet.host("second")
    report = build(second, locked=True)
    assert (report["action"], report["checked"]["now"]) == ("download", True)
    assert not {"git", "work"} & {each.name for each in second.cache.iterdir()}


def test_the_source_of_a_wheel_is_not_fetched_for_its_requirements(fleet, build, index, no_ensurepip):
    make_wheel(index, "tool")
    commit(fleet.root / "upstream", python_project.files(["tool"]))
    fleet.demo.recipe(
        f"sources: {{src: {{git: '{fleet.root}/upstream'}}}}\nbuild: [{{wheel: {{source: src}}}}]"
    )
    build(fleet.host("first"), push=True)
    for gone in (fleet.root / "upstream", index):
        shutil.rmtree(gone)
    second = fleet.host("second")
    assert [build(second)["action"] for _ in range(2)] == ["download", "nothing"]


def edit_manifest(kit):
    file = kit / "manifest.json"
    file.write_text(file.read_text().replace("echo check", "echo altered"))


def edit_consistently(kit):
    edit_manifest(kit)
    Kit.open(kit).write_documents()


def sign_as_stranger(kit, namespace="kitbuild", key=None):
    if not key:
        make_key(key := kit.parent.parent / f"stranger-{os.urandom(4).hex()}")
    (kit / "SHA256SUMS.sig").unlink()
    subprocess.run(
        ["ssh-keygen", "-q", "-Y", "sign", "-f", key, "-n", namespace, kit / "SHA256SUMS"], check=True
    )


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda kit: (kit / "SHA256SUMS.sig").unlink(), "is not signed"),
        (lambda kit: write(kit, {"SHA256SUMS.sig": "nonsense"}), "signature does not fit"),
        (lambda kit: write(kit, {"share/second": "patched, and more"}), "altered: share/second (changed)"),
        (lambda kit: write(kit, {"lib/libc.so.6": ""}), "altered: lib/libc.so.6 (added)"),
        (lambda kit: (kit / "share/second").chmod(0o755), "altered: share/second (changed)"),
        (lambda kit: shutil.rmtree(kit / "tests"), "altered: tests/first (missing)"),
        (lambda kit: write(kit, {"sbom.cdx.json": "{}"}), "signature does not fit"),
        (lambda kit: (kit / "provenance.json").unlink(), "it lacks provenance.json"),
        (edit_manifest, "signature does not fit"),
        (edit_consistently, "signature does not fit"),
        (sign_as_stranger, "allowed_signers does not allow"),
    ],
)
def test_a_bad_kit_gets_a_warning_and_a_local_build(fleet, first, build, change, cause):
    with repacked(fleet.tarballs()[0]) as kit:
        change(kit)
    report = build(fleet.host("second"), push=True)
    (warning,) = report["warnings"]
    assert cause in warning and str(fleet.directory) in warning
    assert (report["action"], fleet.demo.ran()) == ("clean", ["one", "two", "check"])
    assert build(fleet.host("third"))["action"] == "download"  # the push replaced it


def test_a_signature_for_another_purpose_does_not_count(fleet, first, build):
    with repacked(fleet.tarballs()[0]) as kit:
        sign_as_stranger(kit, "git", fleet.key)
    assert "signature does not fit" in build(fleet.host("second"))["warnings"][0]


def test_a_kit_that_is_replayed_under_another_key_is_refused(fleet, first, build):
    (plain,) = fleet.tarballs()
    build(first, options={"word": "other"}, push=True)
    (other,) = {*fleet.tarballs()} - {plain}
    other.replace(plain)
    second = fleet.host("second")
    assert "was signed for another key" in build(second)["warnings"][0]
    assert (second.kit / "share/second").read_text() == "patched\nplain\n"


@pytest.mark.parametrize(("size", "cause"), [(0, "not a tarball"), (-200, "damaged or truncated")])
def test_a_truncated_kit_is_refused(fleet, first, build, size, cause):
    (file,) = fleet.tarballs()
    file.write_bytes(file.read_bytes()[:size])
    assert cause in build(fleet.host("second"))["warnings"][0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('builder@fleet namespaces="git" {}', "does not allow"),
        ('builder@fleet valid-before="20200101" {}', "has expired"),
        (None, "no list of allowed signers"),
    ],
)
def test_allowed_signers_has_the_last_word(fleet, first, build, line, cause):
    fleet.allowed.write_text((line or "").format(fleet.key.with_suffix(".pub").read_text()))
    report = build(fleet.host("second", **({} if line else {"allowed_signers": ""})))
    assert (report["action"], cause in report["warnings"][0]) == ("clean", True)


def test_a_kit_that_fails_its_checks_here_does_not_enter_the_cache(fleet, build):
    fleet.demo.edit('echo "$suite"', f'echo "$suite"; ! rm "{fleet.root}/fail once"')
    build(fleet.host("first"), push=True)
    (fleet.root / "fail once").touch()
    second = fleet.host("second")
    report = build(second)
    assert "1 of 1 checks failed" in report["warnings"][0]
    assert os.path.isfile(report["warnings"][0].rpartition("log: ")[2])
    assert report["action"] == "clean" and not list(second.cache.rglob("*.sig"))


def test_a_kit_that_needs_newer_libraries_is_refused_before_it_runs(fleet, build):
    def install(version):
        write(fleet.root, {"map": f"{version} {{ global: f; }};", "f.c": "int f;"})
        subprocess.run(
            "cc -shared f.c -Wl,--version-script=map -o libf.so", shell=True, check=True, cwd=fleet.root
        )

    fleet.demo.recipe(f"""
        env: {{LD_LIBRARY_PATH: {fleet.root}}}
        audit: {{allow: [loading]}}
        build:
          - run: echo 'extern int f; int main() {{ return f; }}' | cc -xc - -L{fleet.root} -lf -o $OUT/main
        verify: [{{run: echo check >> TRACE; $OUT/main}}]
    """)
    install("V2")
    build(fleet.host("first"), push=True)
    install("V1")
    fleet.demo.ran()
    report = build(fleet.host("second"))
    assert "too old for the kit:\n  main needs V2" in report["warnings"][0]
    assert (report["action"], fleet.demo.ran()) == ("clean", ["check"])


def test_the_next_cache_serves_when_one_cannot_be_reached(fleet, first, build):
    away = [fleet.root / "unmounted", "http://me:hunter22@127.0.0.1:9/kits"]
    report = build(fleet.host("second", caches=[*away, "../shared kits"]))
    assert report["action"] == "download"
    one, two = report["warnings"]
    assert "unmounted: No such file or directory" in one
    assert "http://127.0.0.1:9/kits: Connection refused" in two and "hunter22" not in two
    assert build(fleet.host("third", caches=[away[1], fleet.directory]), offline=True)["warnings"] == []


def test_clean_builds_anyway(fleet, first, build):
    assert build(fleet.host("second"), clean=True)["action"] == "clean"


def test_why_names_what_differs_from_the_nearest_kit(fleet, first, build):
    key = Kit.open(first.kit).manifest.key
    build(first, options={"word": "far", "suite": "long"}, push=True)
    fleet.demo.patch("patched again")
    second = fleet.host("second")
    nearest = second.json("why", "demo")["nearest"]
    assert (nearest["key"], nearest["differences"]) == (key, ["patch fix.patch changed"])
    assert (
        "changed\n  variables that differ: CFLAGS\n"
        in second.run("why", "demo", "--env", "CFLAGS=-O3").stdout
    )


def test_only_an_exact_kit_is_pushed(fleet, first, build):
    fleet.demo.patch("patched again")
    build(first, resume=True)
    assert "was forced by --resume" in first.run("push", first.kit, status=2).stderr
    assert "cannot be used together" in first.run("build", "demo", "--resume", "--push", status=2).stderr
    report = build(first, push=True)
    assert (report["action"], report["exact"], len(fleet.tarballs())) == ("clean", True, 2)
    assert build(first, push=True)["pushed"] is None
    write(first.kit, {"share/second": "edited"})
    first.run("push", first.kit, status=6)


def test_a_downloaded_kit_is_neither_pushed_nor_downloaded_again(fleet, first, build, monkeypatch):
    download, calls = DirectoryCache.download, []
    monkeypatch.setattr(DirectoryCache, "download", lambda *args: calls.append(1) or download(*args))
    report = build(fleet.host("second"), push=True)
    assert (report["action"], report["pushed"], len(calls)) == ("download", None, 1)


@pytest.mark.parametrize(
    ("settings", "status", "said"),
    [
        ({"signing_key": ""}, 2, "no key to sign"),
        ({"signing_key": "missing"}, 2, "cannot sign with"),
        ({"caches": []}, 2, "none is configured"),
        ({"caches": ["https://127.0.0.1:9/"]}, 2, "read-only"),
        ({"caches": ["not/mounted"]}, 4, "No such file"),
        ({"caches": ["oci://127.0.0.1:9/kits:tag"]}, 2, "not the address of a shared cache"),
    ],
)
def test_a_push_that_cannot_work_fails_before_the_build(fleet, build, settings, status, said):
    with pytest.raises(kitbuild.KitbuildError, match=said) as caught:
        build(fleet.host("first", **settings), push=True)
    assert (caught.value.exit_code, fleet.demo.ran()) == (status, [])


def test_a_kit_that_is_described_anew_loses_its_signature(fleet, first, build):
    fleet.demo.edit("options:", "version: 2\noptions:")
    second = fleet.host("second")
    assert build(second)["action"] == "download"
    kit = Kit.open(second.kit)
    assert (kit.manifest.version, kit.is_signed, kit.modifications()) == ("2", False, {})


def test_needs_are_pushed_and_downloaded(fleet, build):
    first = fleet.host("first")
    Stack(first)
    build(first, "upper", push=True)
    key = build(first, "upper")["key"]
    build(first, "upper", options={"base.step": "2"}, push=True)
    second = fleet.host("second")
    nearest = build(second, "upper", dry_run=True)["nearest"]
    assert (nearest["key"], "may download it" in nearest["differences"][0]) == (key, True)
    report = build(second, "upper")
    assert [each["action"] for each in (*report["needs"], report)] == ["download", "download"]


def test_nightly_pushes_and_downloads(fleet):
    first, second = fleet.host("first"), fleet.host("second")
    for host in (first, second):
        host.write({"nightly.yaml": "format: 1\nbuilds: [demo]\npush: true\n"})
    assert first.json("nightly", "nightly.yaml")["builds"][0]["action"] == "clean"
    assert second.json("nightly", "nightly.yaml")["builds"][0]["action"] == "download"
    second.config.write_text(json.dumps({"caches": ["not/mounted"], "signing_key": str(fleet.key)}))
    assert second.json("nightly", "nightly.yaml", status=1)["builds"][0]["failure"]["kind"] == "push"
