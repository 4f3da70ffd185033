"""Miniatures of upstreams that cannot be had, with their layouts and traps, for rehearsals of the recipes."""

import os
import shutil
import subprocess
import sysconfig
import tarfile
from pathlib import Path

from tests import bazel_support
from tests.support import commit, git, write

HERE = Path(__file__).parent
TSL = "third_party/xla/third_party/tsl"


def waive(*kinds):
    return [word for kind in kinds for word in ("--waive", kind)]


def with_cmake():
    """cmake comes with the test extras, whose folder need not be on PATH."""
    return {"PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])}


def copy(name, folder):
    return Path(shutil.copytree(HERE / name, folder, dirs_exist_ok=True, ignore=lambda *_: ["__pycache__"]))


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def patch_of_changes(repository):
    """What differs from the last commit, which is then restored."""
    git(repository, "add", "-Af")
    patch = subprocess.check_output(["git", "-C", repository, "diff", "--cached", "--no-renames"])
    git(repository, "reset", "-q", "--hard")
    return patch


def kdnn(root):
    """As the RPM's payload, without the short links. Its results are wrong while `root/spoiled` exists."""
    copy("kdnn/include", root / "include")
    for folder in ("threadpool", "omp"):
        (root / "lib/sve" / folder).mkdir(parents=True)
    flags = ["-O3", "-fPIC", f"-I{root}/include", f'-DSPOILER="{root}/spoiled"']
    for command in (
        ["g++", *flags, "-c", HERE / "kdnn/kdnn.cc", "-o", "kdnn.o"],
        ["ar", "rcs", "lib/sve/threadpool/libkdnn.a", "kdnn.o"],
        ["g++", "-shared", "kdnn.o", "-Wl,-soname,libkdnn.so", "-o", "lib/sve/omp/libkdnn.so"],
    ):
        subprocess.run(command, cwd=root, check=True)
    return root


def tensorflow(root):
    copy("tensorflow/upstream", root)
    write(
        root,
        bazel_support.workspace("org_tensorflow", f'local_repository(name = "local_tsl", path = "{TSL}")'),
    )
    write(root, {"tensorflow/tools/pylintrc": "[MASTER]\n"})
    (root / ".pylintrc").symlink_to("tensorflow/tools/pylintrc")
    commit(root, {}, "v2.15.0")
    return root


def boostkit(root, upstream, change=lambda tree: None):
    """The vendor's repository. Its patch also drops executable bits and replaces a link by a file."""
    copy("tensorflow/boostkit", upstream)
    kdnn_if_enabled = (
        'select({"//third_party/KDNN:enabled": ["//third_party/KDNN:kdnn"], "//conditions:default": []})'
    )
    edit(upstream / "tensorflow/BUILD", '[":contraction"]', f'[":contraction"] + {kdnn_if_enabled}')
    for script in ("configure", "tensorflow/tools/pip_package/build_pip_package.sh"):
        (upstream / script).chmod(0o644)
    (upstream / ".pylintrc").unlink()
    write(upstream, {".pylintrc": "tensorflow/tools/pylintrc"})
    change(upstream)
    commit(root, {"0001-boostsra-tensorflow.patch": patch_of_changes(upstream)}, "v2.15.0-2512")
    return root


def adapter(folder, kdnn_root, cases, change=lambda repository, onednn: None):
    """kail_dnn_adapter, with oneDNN as its submodule and `cases` as its suite."""
    root, onednn = (
        copy("adapter/repository", folder / "adapter"),
        copy("adapter/oneDNN-open", folder / "oneDNN"),
    )
    commit(onednn, {})
    copy("adapter/patched", onednn)
    write(root, {"prefixes": f"kdnn='{kdnn_root}'\n", "llt/scripts/daily_build_cases.txt": "\n".join(cases)})
    change(root, onednn)
    (root / "dependencies").mkdir()
    with tarfile.open(root / "dependencies/ComputeLibrary-23.11.tar.gz", "w:gz") as archive:
        archive.add(HERE / "adapter/ComputeLibrary-23.11", "ComputeLibrary-23.11")
    commit(root, {"0001-kdnn-adapter.patch": patch_of_changes(onednn)})
    git(root, "submodule", "add", "-q", "../oneDNN", "oneDNN-open")
    commit(root, {}, "v3.1.0")
    return root


def bisheng(root, version="BiSheng Enterprise 4.2.0 clang version 17.0.6"):
    """GCC under BiSheng's names. It signs what it compiles, and needs its lib/ on the loader's path."""
    write(root, {"signature.h": f'__asm__(".ident \\"{version}\\"");\n', "lib/omp.c": ""})
    subprocess.run(["gcc", "-shared", "omp.c", "-o", "libomp.so"], cwd=root / "lib", check=True)
    for name, real in (("clang", "gcc"), ("clang++", "g++")):
        script = f"""#!/bin/sh
case ":$LD_LIBRARY_PATH:" in *":{root}/lib:"*) ;; *) exit 127 ;; esac
[ "$1" != --version ] || exec echo '{version}'
for word; do shift; [ "$word" = -fcolor-diagnostics ] || set -- "$@" "$word"; done  # from ccache
exec {shutil.which(real)} -include '{root}/signature.h' "$@"
"""
        write(root, {f"bin/{name}": script})
    return root


def cann(root):
    """A toolkit whose one function, Launch, stores a number where the stream points."""
    home = root / "latest"
    header = '#include <stdint.h>\ntypedef void *aclrtStream;\nextern "C" void Launch(aclrtStream, int);\n'
    variables = f"export ASCEND_HOME_PATH='{home}'\nexport LD_LIBRARY_PATH='{home}/lib64':$LD_LIBRARY_PATH\n"
    write(root, {"set_env.sh": variables, "latest/include/acl/acl.h": header})
    write(home, {"lib64/acl.c": "void Launch(int *stream, int number) { *stream = number; }\n"})
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "acl.c", "-o", "libascendcl.so"], cwd=home / "lib64", check=True
    )
    return root
