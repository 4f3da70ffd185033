import base64
import os
import sys
from urllib.parse import quote, unquote

import pytest

from kitbuild.core.errors import RecipeError, SourceError
from kitbuild.core.files import remove
from kitbuild.recipe.model import PypiSource
from tests.support import write
from tests.support.source_harness import sha256, tar, wheel, zipped


def test_a_pinned_wheel_holds_and_needs_no_pip(harness, wheels, monkeypatch):
    file = wheel(wheels, "1.0")
    app = PypiSource(pypi="demo-lib", only=["demo_lib/include"])
    assert harness.files(app) == {"demo_lib/include/a.h": "one"}
    assert harness.pins() == [{"sha256": sha256(file.read_bytes()), "file": file.name, "version": "1.0"}]
    assert str(wheels) not in harness.lock.read_text()
    assert [event.task for event in harness.events if event.kind == "started"] == ["fetch app", "unpack app"]
    wheel(wheels, "2.0", text="two")
    wheel(wheels, "1.0", "py3-none-manylinux2014_x86_64", "added later")
    harness.empty_cache()
    assert harness.files(app) == {"demo_lib/include/a.h": "one"}
    remove(harness.cache.area("unpacked"))
    monkeypatch.setattr(sys, "executable", "absent")
    assert harness.files(app, offline=True) == {"demo_lib/include/a.h": "one"}


def test_the_wheel_is_the_targets_and_the_named_pythons(harness, wheels):
    for arch in ("x86_64", "aarch64"):
        for python in ("38", "310"):
            wheel(wheels, "1.0", f"cp{python}-cp{python}-manylinux_2_24_{arch}", f"{python} {arch}")
    app = PypiSource(pypi="demo-lib==1.0", python="3.8")
    for arch in ("x86_64", "aarch64"):
        assert harness.files(app, arch=arch)["demo_lib/include/a.h"] == f"38 {arch}"
    assert len(harness.pins()) == 2
    harness.empty_cache()
    assert harness.files(app, arch="aarch64", locked=True)["demo_lib/include/a.h"] == "38 aarch64"


def test_a_wheel_that_differs_from_its_pin(harness, wheels):
    wheel(wheels, "1.0")
    harness.set(PypiSource(pypi="demo-lib")).ids()
    harness.empty_cache()
    wheel(wheels, "1.0", text="swapped")
    with pytest.raises(SourceError, match="the lock file says"):
        harness.files(PypiSource(pypi="demo-lib"))


def test_a_source_distribution_is_never_built(harness, wheels):
    wheels.mkdir()
    (wheels / "demo-lib-1.0.tar.gz").write_bytes(b"")
    with pytest.raises(SourceError, match=r"no wheel of demo-lib==1\.0 for x86_64"):
        harness.set(PypiSource(pypi="demo-lib==1.0")).ids()
    with pytest.raises(SourceError, match="offline"):
        harness.set(PypiSource(pypi="demo-lib"), offline=True).ids()


@pytest.mark.parametrize("text", ["demo=1", "--help", "./directory", "demo @ file:///x", "demo.tar.gz"])
def test_only_package_names_reach_pip(harness, wheels, text):
    with pytest.raises(RecipeError, match="not a package name"):
        harness.set(PypiSource(pypi=text)).ids()


@pytest.fixture
def listed(wheels, server, monkeypatch):
    """Puts the wheels on an index that lists their checksums."""
    monkeypatch.delenv("PIP_NO_INDEX")
    monkeypatch.delenv("PIP_FIND_LINKS")
    monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/simple")

    def answer(request):
        if request.path.endswith((".whl", ".tar.gz", ".zip")):
            return request.reply(200, (wheels / unquote(request.path).rpartition("/")[2]).read_bytes())
        links = [
            f'<a href="/{quote(file.name)}#sha256={sha256(file.read_bytes())}" '
            f'data-requires-python="!=3.9.0,!=3.9.1">{file.name}</a>'
            for file in wheels.iterdir()
        ]
        return request.reply(200, "".join(["<!DOCTYPE html>", *links]).encode(), Content_Type="text/html")

    server.answer = answer
    return wheels


def header(harness, **fields):
    return harness.files(PypiSource(pypi="demo-lib==1.0", **fields))["demo_lib/include/a.h"]


def test_the_pinned_wheel_is_chosen_among_later_ones_of_its_version(harness, listed):
    wheel(listed, "1.0")
    assert header(harness, python="3.9") == "one"  # although 3.9.0 is excluded
    wheel(listed, "1.0+cpu", text="local version")
    wheel(listed, "1.0", "1-py3-none-any", "build tag")
    harness.empty_cache()
    assert header(harness, python="3.9") == "one"


def test_sha256_chooses_the_wheel_and_satisfies_require_hashes(harness, listed, monkeypatch):
    monkeypatch.setenv("PIP_REQUIRE_HASHES", "1")
    wheel(listed, "1.0", "py3-none-manylinux2014_x86_64", "older")
    wanted = wheel(listed, "1.0", "py3-none-manylinux_2_28_x86_64", "newer")
    assert header(harness, sha256=sha256(wanted.read_bytes())) == "newer"


def test_the_login_of_the_index_comes_from_a_keyring(harness, listed, server, monkeypatch):
    wheel(listed, "1.0")
    answer, login = server.answer, "Basic " + base64.b64encode(b"me:word").decode()
    server.answer = lambda each: answer(each) if each.headers["Authorization"] == login else each.reply(401)
    with pytest.raises(SourceError, match="needs a login"):
        header(harness)
    write(harness.root, {"bin/keyring": "#!/bin/sh\necho word\n"})
    monkeypatch.setenv("PATH", str(harness.root / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("PIP_INDEX_URL", f"{server.url}/simple".replace("//", "//me@"))
    assert header(harness) == "one"


def sdist(directory, name, text="one"):
    """Its setup.py leaves a file beside `directory` if it ever runs."""
    files = {"top/setup.py": f"open({str(directory.parent / 'ran')!r}, 'w')", "top/f": text}
    write(directory, {name: zipped(files) if name.endswith(".zip") else tar(files)})
    return directory / name


@pytest.mark.parametrize(
    ("place", "name"), [("wheels", "demo-lib-1.0.zip"), ("listed", "Demo_Lib-1.0.tar.gz")]
)
def test_an_sdist_is_pinned_for_every_target_and_never_run(harness, request, place, name):
    directory = request.getfixturevalue(place)
    wheel(directory, "1.0")
    file = sdist(directory, name)
    app = PypiSource(pypi="demo-lib", sdist=True, only=["f"])
    assert harness.files(app) == {"f": "one"}
    assert harness.pins() == [{"sha256": sha256(file.read_bytes()), "file": name, "version": "1.0"}]
    assert harness.files(app, arch="aarch64", locked=True, offline=True) == {"f": "one"}

    sdist(directory, "demo_lib-2.0.tar.gz", "two")
    harness.empty_cache()
    assert harness.files(app, locked=True) == {"f": "one"}
    sdist(directory, name, "swapped")
    harness.empty_cache()
    with pytest.raises(SourceError, match="the lock file says"):
        harness.files(app)
    assert not (directory.parent / "ran").exists()


def test_an_sdist_that_cannot_be_had(harness, wheels):
    wheel(wheels, "1.0")
    with pytest.raises(SourceError, match=r"no sdist of demo-lib==1\.0"):
        harness.set(PypiSource(pypi="demo-lib==1.0", sdist=True)).ids()
    with pytest.raises(RecipeError, match="an sdist has no platform"):
        harness.set(PypiSource(pypi="demo-lib", sdist=True, platform=["any"]))
