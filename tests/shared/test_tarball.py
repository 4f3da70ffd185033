import io
import os
import subprocess
import tarfile

import pytest

import kitbuild
from kitbuild.core.errors import KitbuildError, VerifyError
from kitbuild.kit import tarball
from kitbuild.kit.kit import Kit
from tests.support.demo import Demo

AWKWARD = r"""
    build:
      - run: |
          cd $OUT; mkdir empty sub; echo a > 'sub/鲲 鹏%'; echo b > $'\xff\n'; echo c > ._c.h; chmod +x ._c.h
          ln -s sub link; echo d > "sub/$(printf '%0150d' 0)"
"""


@pytest.fixture
def kit(tmp_path):
    demo = Demo(tmp_path)
    demo.recipe(AWKWARD)
    demo.make()
    return Kit.open(demo.kit)


@pytest.mark.parametrize("suffix", tarball.COMPRESSORS)
def test_every_file_survives(kit, tmp_path, suffix):
    tarball.write(kit, file := tmp_path / f"kit{suffix}", suffix=suffix)
    assert tarball.unpack(file, tmp_path / "ours").modifications() == {}
    subprocess.run(["tar", "-xf", file, "-C", tmp_path], check=True)
    assert Kit.open(tmp_path / "demo").modifications() == {}


@pytest.mark.parametrize("top", ["demo", "."])
def test_a_tarball_made_with_tar_opens(kit, tmp_path, top):
    subprocess.run(
        ["tar", "-czf", tmp_path / "a.tgz", top], cwd=kit.path if top == "." else kit.path.parent, check=True
    )
    assert kitbuild.verify(tmp_path / "a.tgz")["files"] == len(kit.manifest.files)


def append(file, *members):
    with tarfile.open(file, "a") as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size = len(content)
            else:
                info.type, info.linkname, content = tarfile.SYMTYPE, str(content), b""
            archive.addfile(info, io.BytesIO(content))


@pytest.mark.parametrize(
    "name", ["../escaped", "{}/escaped", "demo/out/escaped", "demo/out", "demo/manifest.json"]
)
def test_nothing_is_written_outside_or_twice(kit, tmp_path, name):
    tarball.write(kit, file := tmp_path / "kit.tar", suffix=".tar")
    append(file, ("demo/out", tmp_path), (name.format(tmp_path), b"x"))
    with pytest.raises(VerifyError, match="would write"):
        tarball.unpack(file, tmp_path / "unpacked")
    assert not (tmp_path / "escaped").exists()


def test_the_kit_that_was_accepted_is_the_one_that_is_returned(kit, tmp_path):
    tarball.write(kit, file := tmp_path / "kit.tar", suffix=".tar")
    append(file, ("manifest.json", (kit.path / "manifest.json").read_bytes()))
    seen = []
    found = tarball.unpack(
        file, tmp_path / "unpacked", lambda kit: seen.append((kit, sorted(os.listdir(kit.path))))
    )
    assert seen == [(found, sorted(kit.records))]


def test_the_unpacked_size_is_limited(kit, tmp_path):
    tarball.write(kit, file := tmp_path / "kit.tar.gz")
    (tmp_path / "config.yaml").write_text("unpack_limit_gb: 0.000001")
    with pytest.raises(KitbuildError, match="unpack_limit_gb"):
        kitbuild.verify(file)
