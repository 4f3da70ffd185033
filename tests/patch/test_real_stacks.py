"""The patch commands on TensorFlow's source, and on Debian's series."""

import shutil
import subprocess
import zipfile

import pytest

from tests.support import commit, debian, git, real_tensorflow, write
from tests.support.patch_commands import files_in

pytestmark = pytest.mark.full

HOOKED = "tensorflow/core/kernels/matmul_op_impl.h"
BACKPORTED = "tensorflow/core/util/bcast.h"
DELETED = "tensorflow/lite/examples/ios/simple"  # 13 files, one of them a picture
ADAPTER = "third_party/KDNN/kdnn_adapter.h"


def headers_of_the_next_release():
    """2.15.0's source cannot be had, but its wheel has the headers."""
    top = "tensorflow/include/"
    with zipfile.ZipFile(real_tensorflow.wheel()) as wheel:
        names = (name for name in wheel.namelist() if name.startswith(f"{top}tensorflow/core/"))
        return {name[len(top) :]: wheel.read(name) for name in names if not name.endswith(("/", ".pb.h"))}


def change_as_a_vendor(tree, newer):
    """A kernel and a backport, in a tree that has been through Windows."""
    for path, entry in files_in(tree).items():
        if (file := tree / path).is_symlink():
            target = str(file.readlink())
            file.unlink()
            file.write_text(target)
        elif entry.mode == 0o100755:
            file.chmod(0o644)
    shutil.rmtree(tree / DELETED)
    hooked = real_tensorflow.with_hook((tree / HOOKED).read_text())
    write(tree, {HOOKED: hooked, ADAPTER: "bool KdnnIsOn();\n", BACKPORTED: newer[BACKPORTED]})


def test_from_a_vendors_monolith_to_a_series_on_the_next_release(project, tmp_path):
    tree, newer = tmp_path / "tensorflow", headers_of_the_next_release()
    tree.mkdir()
    subprocess.run(["tar", "-xf", real_tensorflow.source(), "--strip-components=1"], cwd=tree, check=True)
    commit(tree, {}, "v2.14.1")
    change_as_a_vendor(tree, newer)
    commit(tree, {}, "vendor")
    git(tree, "diff", f"--output={project.root}/vendor.patch", "v2.14.1")
    vendors = files_in(tree)
    git(tree, "reset", "-q", "--hard", "v2.14.1")
    commit(tree, newer, "v2.15.0")
    project.recipe(
        f"sources: {{tensorflow: {{git: {tree}, ref: v2.14.1}}}}\n"
        "prepare: [{series: kdnn, in: tensorflow}]\nbuild: [{run: 'touch $OUT/built'}]\n",
        name="tf",
    )

    def patch(command, *arguments):
        return project.run("patch", command, "tf", *arguments, "--json").json

    patch("import", "--from", "vendor.patch")
    [monolith] = patch("list")["patches"]
    assert (len(monolith["files"]), monolith["modes"]) == (236, 218)
    patch("edit", "--dir", tmp_path / "whole")
    assert files_in(tmp_path / "whole") == vendors

    parts = ["--part=kdnn=third_party/KDNN", "--part=kdnn=matmul_op_impl.h", "--part=backport=bcast.h"]
    noise = ["--modes=drop", "--drop=tensorflow/lite", "--drop=.pylintrc", "--drop=*.bazelrc"]
    report = patch("split", "0001-vendor", *parts, *noise)
    assert [each["files"] for each in report["patches"]] == [[HOOKED, ADAPTER], [BACKPORTED]]
    assert len(report["dropped"]) == 233
    patch("renumber")

    report = patch("rebase", "--ref=tensorflow=v2.15.0", "--dir", tmp_path / "next")
    assert report["dropped"] == ["0002-backport.patch"]
    patch("export", "--ref=tensorflow=v2.15.0", "--to", tmp_path / "kdnn.mbox")
    git(tree, "am", tmp_path / "kdnn.mbox")
    assert git(tree, "diff", "--name-only", "v2.15.0").split() == [HOOKED, ADAPTER]
    assert (tree / HOOKED).read_text() == real_tensorflow.with_hook(newer[HOOKED].decode())


@pytest.mark.parametrize(
    ("package", "excluded"), [("exim4", "test/rejectlog/0022"), ("glibc", "timezone/testdata/XT6")]
)
def test_exclude_gets_past_a_section_that_cannot_apply(project, tmp_path, package, excluded):
    dsc, expected = debian.source_package("bookworm", package), tmp_path / "expected"
    subprocess.run(["dpkg-source", "--no-check", "--no-copy", "-x", dsc, expected], check=True)
    shutil.copytree(expected / "debian/patches", project.root / "patches/debian")
    [archive] = dsc.parent.glob(f"{package}_*.orig.tar.xz")

    def recipe(exclude):
        project.recipe(f"""
            sources: {{app: {{url: "file://{archive}"}}}}
            prepare: [{{series: debian, in: app, exclude: [{exclude}]}}]
            build: [{{run: 'tar -cf "$OUT/tree.tar" app'}}]
        """)

    def upstream_files(directory):
        """Unlike git, dpkg-source leaves out the empty files that a patch creates."""
        return {
            path: entry
            for path, entry in files_in(directory).items()
            if not path.startswith(("debian/", ".pc/")) and (directory / path).lstat().st_size
        }

    recipe("")
    assert excluded in project.build(status=5)["error"]["hint"]
    recipe(excluded)
    project.build()
    subprocess.run(["tar", "-xf", project.root / "out/demo/tree.tar"], cwd=tmp_path, check=True)
    assert upstream_files(tmp_path / "app") == upstream_files(expected)
    project.run("patch", "edit", "demo", "--dir", tmp_path / "edit")
    saved = project.run("patch", "save", tmp_path / "edit", "--json").json
    assert {each["status"] for each in saved["patches"]} == {"unchanged"}
