import os
import random
import tarfile

import pytest

from kitbuild.core.errors import SourceError
from kitbuild.recipe.model import UrlSource
from tests.support.source_harness import member, tar, zipped


@pytest.fixture
def archive(harness):
    def place(content, name="a.tar.gz", **fields):
        (harness.lock.parent / name).write_bytes(content)
        harness.lock.unlink(missing_ok=True)
        return UrlSource(url=name, **fields)

    return place


@pytest.mark.parametrize("compression", ["", "gz", "bz2", "xz"])
def test_a_tar_arrives_whole(harness, archive, compression):
    members = {
        member("./top", tarfile.DIRTYPE): "",
        member("./top/run", mode=0o4750): "x",
        member("top/later", mode=0o400): "y",
        member("top/hard", tarfile.LNKTYPE, "./top/run"): "",
        member("top/soft", tarfile.SYMTYPE, "run"): "",
        member("top/system", tarfile.SYMTYPE, "/absent/lib"): "",
        member("top/empty", tarfile.DIRTYPE): "",
        "top/中 文/f": "a\r\n",
    }
    source = archive(tar(members, compression), f"a.tar.{compression}".rstrip("."))
    links = {"soft": "-> run", "system": "-> /absent/lib"}
    assert harness.files(source) == {
        "run": "x",
        "later": "y",
        "hard": "x",
        "empty": None,
        "中 文/f": "a\r\n",
        **links,
    }
    directory = harness.export(source)
    assert [(directory / name).stat().st_mode & 0o7777 for name in ("run", "later")] == [0o755, 0o644]


def test_a_zip_keeps_modes_links_and_names(harness, archive):
    content = zipped(
        {"t/run": "x", "t/link": "run", "t/中": "y", "t/ZZZ": "z"}, {"t/run": 0o755, "t/link": 0o120777}
    )
    source = archive(content.replace(b"ZZZ", "文".encode()), "a.zip")  # UTF-8 without the flag that says so
    assert harness.files(source) == {"run": "x", "link": "-> run", "中": "y", "文": "z"}
    assert os.access(harness.export(source) / "run", os.X_OK)


@pytest.mark.parametrize(
    ("names", "fields", "expected"),
    [
        (["t/a", "t/d/b"], {}, ["a", "d/b"]),
        (["t/a", "u/b"], {}, ["t/a", "u/b"]),
        (["a"], {}, ["a"]),
        (["t/a"], {"strip": 0}, ["t/a"]),
        (["t/a", "t/d/b"], {"strip": 2}, ["b"]),
        (["t/inc/a", "t/include/b", "t/c"], {"only": ["inc/"]}, ["inc/a"]),
        (["t/x/a.h", "t/x/y/b.h", "t/x/c", "t/d"], {"only": ["x/**/*.h", "d"]}, ["d", "x/a.h", "x/y/b.h"]),
        (["t/a", "u/t/b"], {"only": ["t"]}, ["t/a"]),
    ],
)
def test_strip_and_only(harness, archive, names, fields, expected):
    assert sorted(harness.files(archive(tar(dict.fromkeys(names, "x")), **fields))) == expected


def test_only_stores_nothing_else_and_follows_hard_links(harness, archive):
    members = {"big": "x" * 100_000, "real": "r", member("inc/a", tarfile.LNKTYPE, "real"): ""}
    assert harness.files(archive(tar(members), only=["inc"])) == {"inc/a": "r"}
    assert next(harness.cache.root.glob("unpacked/*/contents")).stat().st_size == 1


def test_a_wheel_keeps_its_top_directory(harness, archive):
    assert harness.files(archive(zipped({"pkg/a": "x"}), "a.whl")) == {"pkg/a": "x"}


def test_a_later_member_replaces_a_link_and_does_not_follow_it(harness, archive):
    members = {member("f", tarfile.SYMTYPE, str(harness.root / "victim")): "", "f": "x"}
    assert harness.files(archive(tar(members))) == {"f": "x"}
    assert not (harness.root / "victim").exists()


PLAIN = tar({"a": "x", "b": "y"}, "")
REFUSED = {
    "dots": (tar({"t/../../escaped": "x"}), "outside its directory"),
    "absolute": (tar({"/proc/escaped": "x"}), "outside its directory"),
    "zip dots": (zipped({"../escaped": "x"}), "outside its directory"),
    "link": (tar({member("t/l", tarfile.SYMTYPE, ".."): "", "t/l/escaped": "x"}), "through the link"),
    "zip link": (zipped({"l": "..", "l/escaped": "x"}, {"l": 0o120777}), "through the link"),
    "hard link": (tar({member("h", tarfile.LNKTYPE, "../outside"): ""}), "outside its directory"),
    "hard link to nothing": (tar({member("h", tarfile.LNKTYPE, "absent"): ""}), "cannot be unpacked"),
    "pipe": (tar({member("p", tarfile.FIFOTYPE): ""}), "device or pipe"),
    "cut in a header": (PLAIN[:1100], "damaged"),
    "bad header": (PLAIN[:1024] + b"?" + PLAIN[1025:], "damaged"),
    "no gzip checksum": (tar({"a": "x"})[:-6], "damaged"),
    "no bytes": (b"", "not a complete zip or tar"),
    "no members": (zipped({}), "contains no files"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused_archives(harness, archive, case):
    harness.configure(retries=0)
    content, cause = REFUSED[case]
    with pytest.raises(SourceError, match=cause):
        harness.files(archive(content))
    assert not list(harness.root.rglob("escaped")) and not harness.lock.exists()


def test_selections_that_leave_nothing(harness, archive):
    with pytest.raises(SourceError, match="`only: t/a` once 1 leading directory is dropped"):
        harness.files(archive(tar({"t/a": "x"}), only=["t/a"]))
    with pytest.raises(SourceError, match="nothing below 2 leading directories"):
        harness.files(archive(tar({"t/a": "x"}), strip=2))


@pytest.mark.parametrize("pack", [tar, zipped])
def test_the_limit_on_unpacked_size(harness, archive, pack):
    harness.configure(unpack_limit_gb=0.001)
    with pytest.raises(SourceError, match="unpack_limit_gb"):
        harness.files(archive(pack({"zeros": bytes(2 << 20)})))


@pytest.mark.parametrize(
    "content", [tar({"a": "x" * 99, "b": "y"}), zipped({"a": "x" * 99, "b": "y"})], ids=["tar", "zip"]
)
def test_random_damage_is_explained_or_harmless(harness, archive, content):
    harness.configure(retries=0)
    chance, refused = random.Random(1), 0
    for _ in range(60):
        spoiled = bytearray(content)
        spoiled[chance.randrange(len(content))] = chance.randrange(256)
        try:
            assert set(harness.files(archive(bytes(spoiled))).values()) <= {"x" * 99, "y"}
        except SourceError as error:
            assert "the archive" in error.message
            refused += 1
    assert refused > 10
