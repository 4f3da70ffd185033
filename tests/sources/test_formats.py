"""Archives as they are published: made by the real programs, on other systems, and under other names."""

import io
import json
import os
import struct
import subprocess
import zipfile
import zlib

import pytest

from kitbuild.core.errors import HostError, RecipeError, SourceError
from kitbuild.recipe.model import UrlSource
from tests.support import write
from tests.support.source_harness import rpm, tar, zipped

NOISE = os.urandom(40_000).hex()
FILES = {"bin/run": "#!/bin/sh\n", "lib/中.so.1": NOISE, "lib/hard": NOISE, "lib/soft": "-> 中.so.1"}
APPLE_DOUBLE = b"\0\5\x16\7" + bytes(20)


def through(command, data):
    return subprocess.run(command.split(), input=data, capture_output=True, check=True).stdout


def deb(directory, files, compression):
    control = "Package: demo\nVersion: 1\nArchitecture: all\nMaintainer: me\nDescription: demo\n"
    write(files, {"DEBIAN/control": control})
    (files / "DEBIAN").chmod(0o755)
    subprocess.run(["dpkg-deb", f"-Z{compression}", "--build", files, directory / "a.deb"], check=True)
    return (directory / "a.deb").read_bytes()


def plain_tar(files):
    return through(f"tar -c -C {files} usr", b"")


PACKERS = {
    "zstd": lambda work, files: through("zstd --long=30", plain_tar(files)),
    "pzstd": lambda work, files: through("pzstd", plain_tar(files)),
    "lzip": lambda work, files: through("lzip", plain_tar(files)),
    "lzip in two members": lambda work, files: b"".join(
        through("lzip", part) for part in (plain_tar(files)[:9000], plain_tar(files)[9000:])
    ),
    "deb xz": lambda work, files: deb(work, files, "xz"),
    "deb zstd": lambda work, files: deb(work, files, "zstd"),
    "rpm gzip": lambda work, files: rpm(work, files, "_binary_payload w6.gzdio"),
    "rpm zstd": lambda work, files: rpm(work, files, "_binary_payload w3.zstdio"),
}


@pytest.fixture
def files(tmp_path):
    usr = write(tmp_path / "files/usr", {name: FILES[name] for name in ("bin/run", "lib/中.so.1")})
    os.link(usr / "lib/中.so.1", usr / "lib/hard")
    (usr / "lib/soft").symlink_to("中.so.1")
    return usr.parent


@pytest.fixture
def place(harness):
    def place(content, name="a.zip", **fields):
        harness.lock.unlink(missing_ok=True)
        write(harness.lock.parent, {name: content})
        return UrlSource(url=name, **fields)

    return place


@pytest.mark.parametrize("kind", PACKERS)
def test_it_arrives_whole_or_not_at_all(harness, place, files, tmp_path, kind):
    harness.configure(retries=0)
    content = PACKERS[kind](tmp_path, files)
    source = place(content, "package", unpack=True)
    assert harness.files(source) == FILES
    assert os.access(harness.export(source) / "bin/run", os.X_OK)
    for damaged in (content[: len(content) // 2], content[:-500]):
        with pytest.raises(SourceError, match=r"damaged|not a complete"):
            harness.files(place(damaged, "package", unpack=True))
    harness.configure(retries=0, unpack_limit_gb="0.00005")
    with pytest.raises(SourceError, match="unpack_limit_gb"):
        harness.files(place(content, "package", strip=0))


def test_a_package_stays_a_file_unless_the_recipe_asks(harness, place, files, tmp_path, monkeypatch):
    content = rpm(tmp_path, files)
    assert (harness.export(place(content, "a.rpm")) / "a.rpm").read_bytes() == content
    assert list(harness.files(place(content, "a.rpm", only=["bin"]))) == ["bin/run"]
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(HostError, match="rpm2archive"):
        harness.files(place(content, "a.rpm", unpack=True))


def test_an_archive_inside_the_download(harness, place, files, tmp_path):
    content = rpm(tmp_path, files)
    source = place(zipped({"v1/a.rpm": content, "v1/notice": "text"}), inner="*.rpm")
    assert harness.files(source) == FILES
    itself = write(tmp_path, {"b.rpm": content}) / "b.rpm"
    assert harness.files(source, replaced={"app": str(itself)}) == FILES
    with pytest.raises(SourceError, match=r"2 files that match `inner: \*.rpm`: a.rpm, b.rpm"):
        harness.files(place(zipped({"a.rpm": content, "b.rpm": content}), inner="*.rpm"))


@pytest.mark.parametrize("how", ["header", "redirect"])
def test_an_archive_that_only_the_server_names(harness, server, how):
    content = tar({"demo-1.0/f": "one"})

    def answer(request):
        if how == "redirect" and request.path.startswith("/get"):
            return request.reply(302, Location="/files/demo-1.0.tar.gz")
        header = "attachment; filename*=UTF-8''..%2Fdemo%201.0.tgz" if how == "header" else None
        return request.reply(200, content, Content_Disposition=header)

    server.answer, url = answer, f"{server.url}/get?id=3"
    directory = harness.export(UrlSource(url=url))
    assert ((directory / "f").read_text(), (directory / "get").read_bytes()) == ("one", content)
    assert list(harness.files(UrlSource(url=url, unpack=False))) == ["get"]
    server.answer = lambda request: request.reply(200, content)  # as a mirror would
    harness.empty_cache()
    assert sorted(harness.files(UrlSource(url=url), locked=True)) == ["f", "get"]

    document = json.loads(harness.lock.read_text())
    del document["recipes"]["demo"]["app"][0]["pin"]["file"]  # as release 0.1.0 pinned it
    harness.lock.write_text(json.dumps(document))
    assert list(harness.files(UrlSource(url=url))) == ["get"]


def test_a_tar_lz_file_is_unpacked_and_stays_for_a_step_that_expects_it(harness, place):
    source = place(through("lzip", tar({"top/f": "one"}, "")), "a.tar.lz")
    assert sorted(harness.files(source)) == ["a.tar.lz", "f"]


def windows_zip(names, extra=b"", system=0):
    """`names` are bytes, which zipfile cannot write itself."""
    buffer = io.BytesIO()
    stand_ins = {name: chr(ord("Q") + number) * len(name) for number, name in enumerate(names)}
    with zipfile.ZipFile(buffer, "w") as archive:
        for stand_in in stand_ins.values():
            info = zipfile.ZipInfo(stand_in)
            info.create_system, info.extra = system, extra
            archive.writestr(info, "")
    content = buffer.getvalue()
    for name, stand_in in stand_ins.items():
        content = content.replace(stand_in.encode(), name)
    return content


@pytest.mark.parametrize(
    ("names", "encoding", "told"),
    [
        (["sdk\\", "sdk\\说明.txt", "sdk\\include\\a.h"], "gbk", ""),
        (["sdk\\müller.txt", "sdk\\café\\a.h"], "cp437", ""),
        (["sdk\\说明.txt", "sdk\\a.h"], "utf-8", ""),
        (["sdk\\表.txt", "sdk\\a.h"], "shift_jis", "shift_jis"),  # the second byte of 表 is a backslash
    ],
)
def test_a_zip_from_windows(harness, place, names, encoding, told):
    source = place(windows_zip([name.encode(encoding) for name in names]), encoding=told)
    assert set(harness.files(source)) == {name[4:].replace("\\", "/") for name in names} - {""}


def test_other_names_in_a_zip(harness, place):
    raw, name = "имя.txt".encode("cp866"), "имя.txt".encode()
    field = struct.pack("<HHBI", 0x7075, 5 + len(name), 1, zlib.crc32(raw)) + name
    assert list(harness.files(place(windows_zip([raw], field)))) == ["имя.txt"]
    assert list(harness.files(place(windows_zip([b"unit\\x2d"], system=3)))) == ["unit\\x2d"]
    with pytest.raises(SourceError, match="outside its directory"):
        harness.files(place(windows_zip([b"..\\escaped"])))
    with pytest.raises(RecipeError, match="not an encoding"):
        harness.files(place(windows_zip([raw]), encoding="chinese windows"))


@pytest.mark.parametrize(("pack", "extra"), [(zipped, "__MACOSX/top/._a.c"), (tar, "._top")])
def test_an_archive_from_macos(harness, place, pack, extra):
    members = {extra: APPLE_DOUBLE, "top/._a.c": APPLE_DOUBLE, "top/a.c": "code", "top/._own": "text"}
    members[".DS_Store"] = "folder settings"
    assert harness.files(place(pack(members))) == {"a.c": "code", "._own": "text"}


def test_harmless_attributes_stay_as_tar_leaves_them(harness, place):
    members = {"top/._b": APPLE_DOUBLE, "top/a": "code", "top/b": "code"}
    assert sorted(os.listdir(harness.export(place(tar(members))))) == ["._b", "a", "b"]
