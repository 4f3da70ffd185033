"""The real Bazel 6.5.0, from a conda-forge prefix, made to work like the official one, offline."""

import os
import shlex
from pathlib import Path

from tests.support import ROOT, write

# Read now: each test's environment is cleared of KITBUILD_ variables.
PREFIX = Path(os.environ.get("KITBUILD_TEST_BAZEL") or ROOT / ".tools/bazel").absolute()
# Java's optimising compiler costs more than it saves in a run of seconds.
_QUICK_START = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
_RULES = {
    "cc": ["cc_library", "cc_toolchain", "cc_toolchain_suite"],
    "java": ["java_import", "java_runtime"],
}


def launcher(directory):
    """Writes a program `bazel` into `directory`, and returns its path.

    conda's own launcher splits arguments at spaces, and its helper programs miss their libraries.
    """
    program = PREFIX / "bin/bazel-real"
    assert program.is_file(), (
        f"this test needs Bazel: micromamba create -y -p {PREFIX} -c conda-forge bazel=6.5.0"
    )
    libraries = Path(directory) / "bazel-libraries"  # these alone, so that compilers keep the host's
    libraries.mkdir(parents=True, exist_ok=True)
    for pattern in ("libprotobuf.*", "libabsl_*", "libutf8_*", "libstdc++.*", "libgcc_s.*"):
        for library in (PREFIX / "lib").glob(pattern):
            if not (libraries / library.name).is_symlink():
                (libraries / library.name).symlink_to(library)
    start = [f"--server_javabase={PREFIX}/lib/jvm", *(f"--host_jvm_args={flag}" for flag in _QUICK_START)]
    script = f"""#!/bin/sh
[ "$1" != --version ] || exec {shlex.quote(str(program))} --version
export LD_LIBRARY_PATH={shlex.quote(str(libraries))}
exec {shlex.join([str(program), *start])} "$@"
"""
    return write(directory, {"bazel": script}) / "bazel"


def on_path(directory):
    """The variables that give kitbuild this Bazel as the host's."""
    return {"PATH": f"{launcher(directory).parent}{os.pathsep}{os.environ['PATH']}"}


def workspace(name="demo", more=""):
    """The files of a workspace that has its own rules_cc and rules_java, which Bazel would download."""
    files = {"WORKSPACE": f'workspace(name = "{name}")\n'}
    for language, rules in _RULES.items():
        root = f"third_party/rules_{language}"
        files["WORKSPACE"] += f'local_repository(name = "rules_{language}", path = "{root}")\n'
        files[f"{root}/WORKSPACE"] = files[f"{root}/{language}/BUILD"] = ""
        files[f"{root}/{language}/defs.bzl"] = "".join(
            f"def {rule}(**settings):\n    native.{rule}(**settings)\n" for rule in rules
        )
    files["WORKSPACE"] += more
    return files
