"""Miniatures of upstreams that cannot be had, with their layouts and traps, for rehearsals of the recipes."""

import os
import shutil
import subprocess
import sysconfig
import tarfile
from pathlib import Path

from tests.support import commit, conda_prefix, git, real_bazel, write

HERE = Path(__file__).parent
TSL = "third_party/xla/third_party/tsl"
KERNEL = "tensorflow/core/kernels/matmul_op_impl.h"
_HOOK = """\
// kdnn support
#ifdef ENABLE_KDNN
  if (IsKdnnEnabled() && m > 1 && k > 1 && n > 1) return KDNN::Gemm(m, k, n).Run(a, b, c);
#endif
"""


def waive(*kinds):
    return [word for kind in kinds for word in ("--waive", kind)]


def with_cmake():
    """cmake comes with the test extras, whose directory need not be on PATH."""
    return {"PATH": os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])}


def copy(name, directory):
    return Path(
        shutil.copytree(HERE / name, directory, dirs_exist_ok=True, ignore=lambda *_: ["__pycache__"])
    )


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def patch_of_changes(repository):
    """What differs from the last commit, which is then restored."""
    git(repository, "add", "-Af")
    patch = subprocess.check_output(["git", "-C", repository, "diff", "--cached", "--no-renames"])
    git(repository, "reset", "-q", "--hard")
    return patch


def kdnn(root, patchset="maintained"):
    """As the RPM's payload, without the short links. Its results are wrong while `root/spoiled` exists."""
    copy("kdnn/include", root / "include")
    if patchset == "guide":
        header = root / "include/service/kdnn_threading.hpp"
        edit(header, "int64_t cost, ", "")
        edit(header, "virtual void", "virtual uint64_t GetFlags() const = 0;\n  virtual void")
    for directory in ("threadpool", "omp"):
        (root / "lib/sve" / directory).mkdir(parents=True)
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
    repositories = f"""
local_repository(name = "local_tsl", path = "{TSL}")
load("//:pip.bzl", "pip_settings")
pip_settings(name = "pypi")
load("@pypi//:done.bzl", "DONE")
"""
    write(root, real_bazel.workspace("org_tensorflow", repositories))
    write(root, {"tensorflow/tools/pylintrc": "[MASTER]\n", "picture.png": b"\x89PNG\0"})
    (root / ".pylintrc").symlink_to("tensorflow/tools/pylintrc")
    commit(root, {}, "v2.15.0")
    return root


def boostkit(root, upstream, change=lambda tree: None):
    """The vendor's repository, with both patch sets."""
    patches = {"0001-boostsra-tensorflow.patch": _patch_of_the_guide(upstream, change)}
    common, kernels = _maintained_patches(upstream)
    directory = "patches/Tensorflow_V2.15.0/feature"
    patches[f"{directory}/0001-tensorflow_2.15.0-common.patch"] = common
    patches[f"{directory}/0002-tensorflow_2.15.0-kdnn.patch"] = kernels
    commit(root, patches)
    return root


def _if_kdnn(items):
    return f'select({{"//third_party/KDNN:enabled": {items}, "//conditions:default": []}})'


def _add_kdnn(tree, pool):
    """`pool` is how the adapter implements KDNN's thread pool."""
    copy("tensorflow/boostkit", tree)
    with open(tree / "third_party/KDNN/kdnn_adapter.h", "a") as adapter:
        adapter.write(f"struct Pool : KDNN::Threading::ThreadpoolIface {{ {pool} override {{}} }};\n")
    dependency = _if_kdnn('["//third_party/KDNN:kdnn"]')
    edit(tree / "tensorflow/BUILD", '[":contraction"]', f'[":contraction"] + {dependency}')
    kernel, include = (
        tree / KERNEL,
        '#ifdef ENABLE_KDNN\n#include "third_party/KDNN/kdnn_adapter.h"\n#endif\n',
    )
    edit(kernel, "inline", f"{include}inline")
    edit(kernel, "int batch_size) {\n", f"int batch_size) {{\n{_HOOK}")


def _patch_of_the_guide(tree, change):
    """It also drops executable bits, replaces a link by a file, and deletes a picture without its data."""
    _add_kdnn(tree, "void ParallelFor(int, const std::function<void(int, int)> &)")
    edit(tree / "tensorflow/tensorflow.bzl", "]\n", f"""] + {_if_kdnn('["-DENABLE_KDNN"]')}\n""")
    for script in ("configure", "tensorflow/tools/pip_package/build_pip_package.sh"):
        (tree / script).chmod(0o644)
    (tree / ".pylintrc").unlink()
    write(tree, {".pylintrc": "tensorflow/tools/pylintrc", "picture.png": None})
    change(tree)
    return patch_of_changes(tree)


def _maintained_patches(tree):
    """The first leaves feature_copts.bzl without options, so that alone they build no KDNN."""
    rules = tree / "tensorflow/tensorflow.bzl"
    edit(rules, "]\n", "] + boostsra_feature_copt()\n")
    edit(rules, "def ", 'load(":feature_copts.bzl", "boostsra_feature_copt")\n\ndef ')
    write(tree, {"tensorflow/feature_copts.bzl": "def boostsra_feature_copt():\n    return []\n"})
    common = patch_of_changes(tree)
    _add_kdnn(tree, "void ParallelFor(int, int64_t, const std::function<void(int, int)> &)")
    copts = f"""def kdnn_copts():\n    return {_if_kdnn('["-DENABLE_KDNN"]')}\n"""
    write(tree / "tensorflow/patch_features", {"BUILD": "", "kdnn_copts.bzl": copts})
    return common, patch_of_changes(tree)


def toolset(root):
    """A real, newer GCC, laid out as gcc-toolset-12: its programs need its lib64/, and do not know it."""
    prefix = conda_prefix("gcc")
    [driver] = prefix.glob("bin/*-g++")
    (root / "lib64").mkdir(parents=True)
    for name in ("libstdc++.so.6", "libgcc_s.so.1"):
        (root / "lib64" / name).symlink_to(prefix / "lib" / name)
    # conda-forge's own specs add a run path, and leave the sysroot to a linker that has it built in.
    specs = next(prefix.glob("lib/gcc/*/*/specs")).read_text()
    # With a sysroot, which the real toolset lacks, ld cannot follow a library's run path to its dependencies.
    sysroot = f"--sysroot={next(prefix.glob('*/sysroot'))} --allow-shlib-undefined"
    specs = specs.replace(f"-rpath {prefix}/lib", sysroot)
    write(root, {"specs": specs})
    for name in ("gcc", "g++"):
        real = str(driver).removesuffix("g++") + name
        write(root, {f"bin/{name}": f'#!/bin/sh\nexec {real} -specs={root}/specs -B{root}/bin "$@"\n'})
    (root / "bin/ld.gold").symlink_to(shutil.which("ld.gold"))
    return root


def adapter(directory, kdnn_root, cases, change=lambda repository, onednn: None):
    """kail_dnn_adapter, with oneDNN as its submodule and `cases` as its suite."""
    root, onednn = (
        copy("adapter/repository", directory / "adapter"),
        copy("adapter/oneDNN-open", directory / "oneDNN"),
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
    (home / "devlib").mkdir()  # a stub of the driver's library, for linking only
    subprocess.run(
        ["gcc", "-shared", "-xc", os.devnull, "-o", "devlib/libascend_hal.so"], cwd=home, check=True
    )
    return root
