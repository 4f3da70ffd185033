"""Plants secrets in every place that takes one, and searches everything that kitbuild writes or prints."""

import json
import shutil
import subprocess
import tarfile

import pytest

import kitbuild
from kitbuild.core import process
from kitbuild.core.redaction import Secrets, redact
from tests.image.test_emit import build_from
from tests.support import write
from tests.support.images import emit

TOKEN = "PLANTED'a b\"$x"
OPTIONS = {"token": TOKEN, "path_token": "PLANTEDpath", "header": f"Bearer {TOKEN}"}
FLAGS = [word for name, value in OPTIONS.items() for word in ("-o", f"{name}={value}")]
RECIPE = """
# url: http://me:PLANTEDcomment@HOST/old
version: 1-${path_token}
options:
  token: {}
  path_token: {}
  header: {}
  api_key: PLANTEDdefault
  mirror: http://HOST/${path_token}
variables: {define: "key ${api_key}"}
requires: [{tool: sh, hint: "Use ${token}"}]
sources:
  a: {url: "http://me:it'sPLANTED@HOST/a"}
  b: {url: "http://HOST/a?pwd=PLANTED1&passwd=PLANTED'2&jwt=PLANTED3"}
  c: {url: "${mirror}/c?odd=${api_key}"}
  d: {url: "http://HOST/a?next=https%3A%2F%2Fme%3APLANTED4%40b%2Fc%3Ftoken%3DPLANTED5&x=%253Fsig%253DPLANTED6"}
  e: {url: "http://HOST/${path_token}.tar"}
  f: {url: "http://HOST/${path_token}.tzst", unpack: true}
  g: {url: "http://HOST/${path_token}.txt", file: g}
  app: {path: src}
env: {LICENSE: "${define}", INDEX: "http://me:PLANTEDenv@HOST/"}
build:
  - cmake: {source: app, generator: make, defines: {ONE: "${token}", TWO: "${define}"}}
  - name: use ${path_token}
    env: {OTHER: "${header}"}
    run: set -x; env; echo "$token"; cp a/a "$OUT"; touch "x-$path_token"; test ! -e BROKEN
artifacts: [{copy: "x-${path_token}", rename: x}]
verify:
  - {run: 'env; echo "$header"', expect: ["LICENSE=.*", "Bearer.{8}", "^INDEX.*", "${api_key}"]}
"""


@pytest.fixture
def planted(project, server, tmp_path):
    server.put("a", b"one")
    server.put("PLANTEDpath/c", b"two")
    with tarfile.open(server.directory / "PLANTEDpath.tar", "w") as archive:
        archive.add(server.directory / "a", "a")
    subprocess.run(
        ["zstd", "-q", "PLANTEDpath.tar", "-o", "PLANTEDpath.tzst"], cwd=server.directory, check=True
    )
    server.put("PLANTEDpath.txt", b"three")
    host = server.url.removeprefix("http://")
    project.recipe(RECIPE.replace("HOST", host).replace("BROKEN", str(tmp_path / "broken")))
    project.write(
        {"recipes/demo/src/CMakeLists.txt": "cmake_minimum_required(VERSION 3.15)\nproject(x NONE)\n"}
    )
    return project


def leaks(tmp_path):
    """The lines and file names with a secret, outside the user's own files and the steps' build tree."""
    found = []
    for path in tmp_path.rglob("*"):
        name = path.relative_to(tmp_path).as_posix()
        if name.startswith(("served", "project/recipes", "project/nightly.yaml")) or "/live/" in name:
            continue
        lines = [name.encode(), *(path.read_bytes().splitlines() if path.is_file() else ())]
        found += [(name, line[:300]) for line in lines if b"PLANTED" in line]
    return found


def test_no_command_writes_or_prints_a_secret(planted, tmp_path):
    nightly = {"format": 1, "builds": [{"recipe": "demo", "options": OPTIONS}]}
    planted.write({"nightly.yaml": json.dumps(nightly)})

    def run(*args, status=0):
        done = planted.run(*args, "--json", status=status)
        assert "PLANTED" not in done.stdout + done.stderr
        assert leaks(tmp_path) == []
        return done.json

    for command in ("show", "doctor", "lock"):
        run(command, "demo", *FLAGS)
    run("lock", "demo", *FLAGS, "-o", "path_token=PLANTEDwrong", "--update", status=4)
    (tmp_path / "broken").touch()
    assert "token=***" in run("build", "demo", *FLAGS, status=1)["error"]["hint"]
    run("nightly", "nightly.yaml", status=1)
    (tmp_path / "broken").unlink()
    kit = run("build", "demo", *FLAGS, "--locked")["kit"]
    run("verify", kit, *FLAGS, "-o", "api_key=PLANTEDdefault")
    run("nightly", "nightly.yaml")
    run("image", "demo", *FLAGS, "--emit", "context")
    run("image", "--kit", kit, "--emit", "kit-context", *FLAGS, "-o", "api_key=PLANTEDdefault")
    with tarfile.open(run("bundle", "demo", *FLAGS, "--to", "demo.bundle")["bundle"]) as bundle:
        members = [bundle.extractfile(member).read() for member in bundle if member.isfile()]
    assert members and b"PLANTED" not in b"".join(members)
    shutil.rmtree(tmp_path / "cache")
    run("build", "demo", *FLAGS, "--bundle", "demo.bundle", "--clean")


def test_an_emitted_context_builds_once_it_has_its_credentials(planted):
    planted.run("lock", "demo", *FLAGS)
    warnings = []
    context = emit(planted, options=OPTIONS, warnings=warnings)
    files = {f"settings/option-{name}": value for name, value in OPTIONS.items()}
    files["settings/recipe.yaml"] = (planted.root / "recipes/demo/recipe.yaml").read_text()
    assert all(f"add {name};" in str(warnings) for name in files)
    assert (build_from(write(context, files)) / "a").read_text() == "one"


def test_a_package_address_stays_out_of_the_containerfile(project):
    project.recipe("""
        build: [{run: touch $OUT/a.whl}]
        verify: [{wheel: {file: a.whl, install: [six, "b @ http://me:PLANTED@127.0.0.1/b"]}}]
    """)
    text = (emit(project) / "Containerfile").read_text()
    assert "PLANTED" not in text and 'six \\"$(cat /build/settings/requirement-1)' in text


def test_the_api_masks_events_and_errors(planted):
    events = []
    with pytest.raises(kitbuild.KitbuildError) as caught:
        options = {**OPTIONS, "path_token": "PLANTEDwrong"}
        kitbuild.build("demo", project=planted.root, options=options, on_event=events.append)
    assert "/***" in str(caught.value)  # of whichever source fails first
    assert "PLANTED" not in f"{caught.value!r}{caught.value.report()}{events}"


@pytest.mark.parametrize("query", ["pwd=PLANTED", "next=https%3A%2F%2Fhost%2F%3Fpwd%3DPLANTED"])
def test_a_lock_file_that_has_a_credential_still_pins(project, server, query):
    project.recipe(f"sources: {{a: {{url: '{server.put('a', b'one')}?{query}'}}}}")
    project.run("lock", "demo")
    lock = project.root / "kitbuild.lock"
    assert "PLANTED" not in lock.read_text()
    lock.write_text(lock.read_text().replace("***", "PLANTED"))
    project.build("--locked")


def test_a_weak_password_does_not_damage_other_values(project, server):
    address = server.put("demo/a", b"one")
    project.recipe(f"""
        options: {{password: {{}}, flavor: demo-fast}}
        sources: {{a: {{url: "{address}"}}}}
        build: [{{run: cp a/a $OUT}}]
    """)
    report = project.build("-o", "password=demo")
    manifest = json.loads((project.root / report["kit"] / "manifest.json").read_text())
    assert (report["recipe"], manifest["sources"][0]["address"]) == ("demo", address)
    assert manifest["options"] == {"password": "***", "flavor": "demo-fast"}


@pytest.mark.parametrize("password", ["it's", 'a"b', "a b", "a/b", "a#b?c", "a@b", "a:b", "12'3", "密码", ""])
def test_a_password_may_contain_any_character(password):
    assert redact(f"get 'https://me:{password}@host/a@1'") == "get 'https://host/a@1'"
    assert Secrets([("", f"https://me:x{password}xyz@host/")]).mask(f"[x{password}xyz]") == "[***]"


@pytest.mark.parametrize(
    "text",
    [
        "ssh://git@host:22/a@b",
        "http://host:8080/a@b",
        "http://[::1]:80/a@b",
        "http://host:$port/a@b",
        "get(f'http://host:{port}/') @ weights",
        "cannot reach http://host: ask me@example.org",
        "cannot reach http://host:80, ask me@example.org",
        "['http://host', 'me@example.org']",
        "http://host/?bypass=1&tokens=2",
        "http://host/a%3ab?next=ssh%3A%2F%2Fgit%40host%2Fa%3Fpage%3D2",
    ],
)
def test_an_address_without_credentials_is_unchanged(text):
    assert redact(text) == text


def test_a_log_masks_a_secret_that_arrives_in_pieces(tmp_path):
    secrets = Secrets([("token", "abcd"), ("secret", "abcd-longer\nsecond line")])
    script = r"for part in abcd -longer '\nsecond' ' line abcd'; do printf -- $part; sleep 0.05; done"
    argv = ["bash", "-c", f"IFS=; {script}"]
    process.run_logged(argv, cwd=tmp_path, env={}, log=tmp_path / "log", secrets=secrets)
    assert (tmp_path / "log").read_text() == "***\n*** ***"
