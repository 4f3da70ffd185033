"""A real library for each build system, from the recipe that `kitbuild new --from-source` writes."""

import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

from tests.support.debian import pool_file

pytestmark = pytest.mark.full

# step: archive, sha256, pkg-config name, a program that uses the library
LIBRARIES = {
    "make": (
        "x/xxhash/xxhash_0.8.3.orig.tar.gz",
        "aae608dfe8213dfd05d909a57718ef82f30722c392344583d3f39050c7f29a80",
        "libxxhash",
        "#include <xxhash.h>\nint main(void) { return XXH_versionNumber() != 803; }\n",
    ),
    "autotools": (
        "libo/libogg/libogg_1.3.5.orig.tar.xz",
        "c4d91be36fc8e54deae7575241e03f4211eb102afb3fc0775fbbc1b740016705",
        "ogg",
        "#include <ogg/ogg.h>\nint main(void) { ogg_sync_state s; return ogg_sync_init(&s); }\n",
    ),
    "meson": (
        "libi/libinih/libinih_59.orig.tar.gz",
        "062279922805f5e9a369551a08d5ddb506140fe50774183ffdbb7c22bb97e3f4",
        "inih",
        '#include <ini.h>\nint main(void) { return ini_parse_string("[a]\\nwrong", 0, 0) != 2; }\n',
    ),
    "cmake": (
        "libd/libdeflate/libdeflate_1.23.orig.tar.gz",
        "1ab18349b9fb0ce8a0ca4116bded725be7dcbfa709e19f6f983d99df1fb8b25f",
        "libdeflate",
        '#include <libdeflate.h>\nint main(void) { return libdeflate_adler32(1, "a", 1) != 0x620062; }\n',
    ),
}


@pytest.fixture(autouse=True)
def tools_from_the_test_extras(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{os.path.dirname(sys.executable)}")


def new_recipe(project, source, step):
    text = Path(project.run("new", "demo", "--from-source", source, "--json").json["file"]).read_text()
    assert f"{step}: {{" in text and len(text.splitlines()) <= 10, text


@pytest.mark.parametrize("target", ["x86_64", "aarch64"])
@pytest.mark.parametrize("step", LIBRARIES)
def test_a_moved_kit_serves_a_program(project, tmp_path, step, target):
    archive, sha256, package, program = LIBRARIES[step]
    new_recipe(project, pool_file(f"main/{archive}", sha256), step)
    kit = Path(project.build("--target", target)["kit"]).rename(tmp_path / "moved")
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "use.c").write_text(program)
    runner = "" if target == os.uname().machine else f"qemu-{target}-static -L /usr/{target}-linux-gnu"
    script = f"""
        export PKG_CONFIG_LIBDIR={kit}/lib/pkgconfig LD_LIBRARY_PATH={kit}/lib
        {target}-linux-gnu-gcc use.c $(pkg-config --cflags --libs {package}) -o use && {runner} ./use
    """
    subprocess.run(["bash", "-c", script], cwd=tmp_path, check=True)


def test_configure_is_generated_for_a_checkout(project):
    sha256 = "fa240dbf262be053f3898006d502d514936c818e422afdcf33921c63bed9bf2e"
    with tarfile.open(pool_file("main/liby/libyaml/libyaml_0.2.5.orig.tar.gz", sha256)) as archive:
        archive.extractall(project.root)
    [source] = project.root.glob("*yaml*")
    (source / "CMakeLists.txt").unlink()
    new_recipe(project, source, "autotools")
    assert "lib/libyaml.so" in project.build()["artifacts"]


def test_an_sdist_gives_a_wheel(project, tmp_path):
    download = ["pip", "download", "-q", "--no-deps", "--no-binary", "simplejson", "simplejson==3.19.3"]
    subprocess.run([sys.executable, "-m", *download], cwd=tmp_path, check=True)
    new_recipe(project, tmp_path / "simplejson-3.19.3.tar.gz", "wheel")
    [wheel] = Path(project.build()["kit"]).glob("wheels/*.whl")
    assert "manylinux" in wheel.name
    assert "import simplejson" in (project.root / "recipes/demo/recipe.yaml").read_text()
