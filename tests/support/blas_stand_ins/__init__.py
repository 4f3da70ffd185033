"""Stand-ins for KML and HPCKit, in the layouts that the vendor installs."""

import shutil
import subprocess
from pathlib import Path

from tests.support import ROOT

HERE = Path(__file__).parent
OFF_KUNPENG = ["--waive", "arch", "--waive", "cpu"]

_VARIANTS = ("nolocking", "locking", "pthread", "omp")
KML_LAYOUTS = {
    "before 2.5": [f"lib/kblas/{variant}" for variant in _VARIANTS],
    "since 2.5": [f"lib/{isa}/kblas/{variant}" for isa in ("neon", "sve") for variant in _VARIANTS],
    "HPCKit": [f"lib/{isa}/kblas/multi" for isa in ("neon", "sve", "sme")],
}


def library(directory, name, *arguments, compiler="cc"):
    """NAME.so.1.2, and an absolute link to it, as an RPM has."""
    directory.mkdir(parents=True, exist_ok=True)
    file = directory / f"{name}.so.1.2"
    flags = ["-O2", "-shared", "-fPIC", f"-Wl,-soname,{file.name}", f"-I{HERE}"]
    subprocess.run([compiler, *flags, *map(str, arguments), "-o", file], check=True)
    (directory / f"{name}.so").symlink_to(file)


def spoiler(kml_root):
    """While this file exists, that KML's sgemm is wrong."""
    return kml_root / "spoiled"


def kml(root, directories, *flags, compiler="cc"):
    (root / "include").mkdir(parents=True)
    shutil.copy(HERE / "kblas.h", root / "include")
    for directory in directories:
        macros = [f'-DVARIANT="{directory}"', f'-DSPOILER="{spoiler(root)}"']
        library(root / directory, "libkblas", HERE / "kblas.c", *macros, *flags, compiler=compiler)
    return root


def variant_of(content):
    """The directory that a stand-in libkblas was built for."""
    return content.partition(b"variant=")[2].partition(b";")[0].decode()


def hpckit(prefix, build="gcc", isa="sme"):
    """Returns HPCKit/latest. No library has a run path: the vendor counts on LD_LIBRARY_PATH."""
    latest = prefix / "HPCKit/latest"
    (prefix / "HPCKit/26.0").mkdir(parents=True)
    latest.symlink_to("26.0")
    kml(latest / "kml" / build, [f"lib/{isa}/kblas/multi"])

    source, openmp = prefix / "kupl.c", []
    source.write_text("int kupl_stand_in(void) { return 0; }\n")
    if build == "bisheng":
        library(latest / "compiler/bisheng/lib", "libomp", "-x", "c", "/dev/null")
        openmp = ["-Wl,--no-as-needed", f"-L{latest}/compiler/bisheng/lib", "-lomp"]
    kupl = latest / "kupl" / build / "release/lib"
    library(kupl, "libkupl", source, *openmp)

    kudnn = latest / "kudnn" / build
    (kudnn / "include/operations").mkdir(parents=True)
    shutil.copy(HERE / "kudnn.hpp", kudnn / "include/operations/kudnn_gemm.hpp")
    (kudnn / "include/kudnn.hpp").write_text('#include "operations/kudnn_gemm.hpp"\n')
    library(kudnn / "lib", "libkudnn", HERE / "kudnn.cc", f"-L{kupl}", "-lkupl", compiler="c++")
    return latest


def edited_sources(recipe, directory, file, old, new):
    """`--source` for a copy of a shipped recipe's src/ with one edit."""
    shutil.copytree(ROOT / "recipes" / recipe / "src", directory)
    text = (directory / file).read_text()
    assert old in text
    (directory / file).write_text(text.replace(old, new))
    return ["--source", f"src={directory}"]
