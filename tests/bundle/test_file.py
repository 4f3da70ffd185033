"""The bundle file: how it is written, and how a bad one is refused."""

import errno
import gzip
import os
import random
import tarfile

import pytest

from kitbuild.commands.bundle import archive
from kitbuild.core.errors import HostError, SourceError, UsageError
from kitbuild.core.files import locked, remove
from tests.support import commit, write
from tests.support.bundle_machines import COPY_APP, blob_of, rewrite, table_of, text_in

DATA = b"the download\n" * 100


@pytest.fixture
def bundle(connected, both, tmp_path):
    source = write(tmp_path, {"upstream/data": DATA}) / "upstream"
    both(f"sources: {{app: {{url: '{source}/data'}}}}\n{COPY_APP}")
    connected.pack()
    remove(source)
    return connected.file


@pytest.mark.parametrize("kind", ["text", "empty", "tar", "directory", "link", "pipe"])
def test_nothing_but_a_bundle_is_replaced(connected, both, tmp_path, kind):
    both("sources: {app: {url: /never/fetched}}")
    target = write(tmp_path, {"text": "mine", "empty": "", "directory/a": "mine"}) / kind
    (tmp_path / "link").symlink_to("text")
    os.mkfifo(tmp_path / "pipe")
    with tarfile.open(tmp_path / "tar", "w") as other:
        other.add(tmp_path / "text", "text")
    before = target.stat()
    with pytest.raises(UsageError, match="exists and is not a bundle"):
        connected.pack(to=target)
    assert (target.stat().st_ino, target.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_a_place_below_a_file_is_refused(connected, bundle):
    with pytest.raises(UsageError, match="cannot write a bundle into"):
        connected.pack(to=bundle / "inner")


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space"), HostError)],
)
def test_a_failed_write_leaves_the_earlier_bundle(connected, bundle, monkeypatch, fault, raised):
    def fail(*arguments):
        raise fault

    before = bundle.read_bytes(), sorted(bundle.parent.iterdir())
    monkeypatch.setattr(archive, "_copy", fail)
    with pytest.raises(raised):
        connected.pack()
    assert (bundle.read_bytes(), sorted(bundle.parent.iterdir())) == before


def test_what_a_killed_run_left_is_removed(connected, bundle):
    dead, living = (
        bundle.with_name(f".{bundle.name}.kitbuild-partial-{name}") for name in ("dead", "living")
    )
    dead.write_text("half")
    with locked(living):
        connected.pack()
    assert (dead.exists(), living.exists()) == (False, True)


def test_what_is_no_bundle_is_named(apart, bundle, tmp_path):
    write(tmp_path, {"packed": gzip.compress(bundle.read_bytes()), "empty": ""})
    for name in ("packed", "empty", "."):
        with pytest.raises(UsageError, match="is not a kitbuild bundle"):
            apart.build(tmp_path / name)
    with pytest.raises(UsageError, match="there is no bundle"):
        apart.build(tmp_path / "absent")
    rewrite(bundle, lambda table: table.update(format=2, new="field"))
    with pytest.raises(UsageError, match="has format 2, and this kitbuild reads format 1"):
        apart.build(bundle)


def test_another_length_is_refused_at_once(apart, bundle):
    whole = bundle.read_bytes()
    for length in [*range(30, len(whole), 211), len(whole) - 1]:
        bundle.write_bytes(whole[:length])
        with pytest.raises(SourceError, match="is damaged: it is truncated"):
            apart.build(bundle)
    bundle.write_bytes(whole + b"\n")
    with pytest.raises(SourceError, match="and was written with"):
        apart.build(bundle)
    assert not apart.cache.exists()


def test_a_changed_byte_is_noticed_or_changes_nothing(bundle, tmp_path):
    whole, table = bundle.read_bytes(), table_of(bundle)
    chance, refused = random.Random(5), 0
    for number in range(400):
        data = bytearray(whole)
        data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        bundle.write_bytes(data)
        try:
            with archive.opened(bundle) as reader:
                (blob,) = reader.contents.blobs()
                assert reader.extract(blob, tmp_path / f"out{number}").read_bytes() == DATA
                assert reader.contents.pinned["app"].request == table["pinned"]["app"]["request"]
        except (SourceError, UsageError):
            refused += 1
    assert refused > 100  # the rest fell on padding and on headers, which are never read


def test_a_damaged_file_never_reaches_the_cache_and_a_good_copy_then_builds(apart, bundle):
    whole = bundle.read_bytes()
    bundle.write_bytes(whole.replace(b"the download", b"The download", 1))
    error = apart.run("build", "demo", "--offline", "--bundle", bundle, "--json", status=4).json["error"]
    assert "does not match its checksum" in error["message"] and "Copy it again" in error["hint"]
    assert not [*apart.cache.glob("downloads/*"), *apart.cache.glob("scratch/*")] and not apart.lock.exists()
    bundle.write_bytes(whole)
    assert text_in(apart.build(bundle), "data") == DATA.decode()


@pytest.mark.parametrize(
    "name", ["../../../escaped.whl", "{tmp}/escaped.whl", "..", "a/../../b.whl", "a.whl\n"]
)
@pytest.mark.parametrize("place", ["packages", "bazel", "pin"])
def test_a_name_that_leaves_its_directory_is_refused(apart, bundle, tmp_path, name, place):
    name = name.format(tmp=tmp_path)

    def change(table):
        files = {name: blob_of(DATA)}
        if place == "pin":
            table["pinned"]["app"]["pin"]["file"] = name
        else:
            table[place] = (
                {"files": files} if place == "bazel" else [{"need": "", "python": "3.9", "files": files}]
            )

    rewrite(bundle, change)
    with pytest.raises(SourceError, match="table of contents is not valid"):
        apart.build(bundle)
    assert not apart.cache.exists() and not list(tmp_path.rglob("escaped.whl"))


def test_names_and_links_in_tar_headers_have_no_effect(apart, bundle, tmp_path):
    def link(info):
        info.name, info.type, info.linkname = "../../../escaped", tarfile.SYMTYPE, str(tmp_path)

    rewrite(bundle, header=link)
    assert text_in(apart.build(bundle), "data") == DATA.decode()
    assert not list(tmp_path.rglob("escaped"))
    assert not any(path.is_symlink() for path in apart.cache.glob("downloads/**/*"))


def test_a_bundle_cannot_overrule_the_recipes_checksum(connected, apart, both, tmp_path):
    source = write(tmp_path, {"data": DATA}) / "data"
    both(f"sources: {{app: {{url: '{source}', sha256: {blob_of(DATA)['sha256']}}}}}\n{COPY_APP}")
    connected.pack()
    other = blob_of(b"other")
    change = {"download": other, "pin": {"sha256": other["sha256"]}}
    rewrite(connected.file, lambda table: table["pinned"]["app"].update(change), files=[b"other"])
    with pytest.raises(SourceError, match="sha256 is not the one that is pinned"):
        apart.build(connected.file, locked=True)


def test_a_pack_that_git_cannot_read_is_damage(connected, apart, both, tmp_path):
    commit(tmp_path / "app", {"f": "one"})
    both(f"sources: {{app: {{git: '{tmp_path}/app'}}}}\n{COPY_APP}")
    connected.pack()
    change = {"pack": blob_of(b"no pack")}
    rewrite(
        connected.file, lambda table: table["pinned"]["app"]["commits"][0].update(change), files=[b"no pack"]
    )
    with pytest.raises(SourceError, match="is damaged: git cannot read commit"):
        apart.build(connected.file)


def test_the_size_limit_holds_before_anything_is_unpacked(connected, apart, bundle, tmp_path):
    write(tmp_path, {"config.yaml": "unpack_limit_gb: 0.000001"})
    connected.pack()
    assert "larger than unpack_limit_gb" in connected.said("warning")[0]
    with pytest.raises(SourceError, match="unpacks to more than the limit"):
        apart.build(bundle)
    # One small file that is to be written many times counts each time.
    write(tmp_path, {"config.yaml": "unpack_limit_gb: 0.0001"})
    copies = {f"content_addressable/sha256/{number}/file": blob_of(DATA) for number in range(100)}
    rewrite(bundle, lambda table: table.update(bazel={"files": copies}))
    with pytest.raises(SourceError, match="unpacks to more than the limit"):
        apart.build(bundle)
    assert not apart.cache.exists()
