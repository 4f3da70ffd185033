"""The `compiles` requirement: compiles a test program with the build's own compiler and environment."""

from __future__ import annotations

import os
import re
from pathlib import Path

from kitbuild.core import process
from kitbuild.host.buildenv import BuildEnv
from kitbuild.host.toolchain import Toolchain
from kitbuild.recipe.model import Compiles

COMPILERS = {"c": "CC", "c++": "CXX"}
_SUFFIXES = {"c": "c", "c++": "cc"}
# With each GCC since 11, part of this C++ needs that GCC's libstdc++, so an older one is detected.
_DEFAULT_CODE = {
    "c": "int main(void) { return 0; }",
    "c++": """
#include <condition_variable>
#include <iostream>
#include <vector>
int main(int count, char **) {
  std::mutex mutex;
  std::unique_lock<std::mutex> lock(mutex);
  if (count > 1) std::condition_variable().wait(lock);
  std::vector<int> sizes(count);
  std::cout << sizes.at(count - 1);
}""",
}
_CAUSE = re.compile(r"^(?!collect2).*(\berror: |undefined reference|not found|\bld[\w.]*: (?!.*in function))")
_MAIN = re.compile(r"\b(int|auto)\s+main\s*\(")
_TIMEOUT_SECONDS = 120


def tools_for(trial: Compiles, toolchain: Toolchain) -> list[str | None]:
    """The programs that the test runs. None means a compiler that the build itself provides."""
    compiler = toolchain.program(COMPILERS[trial.language])
    return [compiler, toolchain.emulator] if trial.run and toolchain.is_cross else [compiler]


def uses(trial: Compiles, file: str) -> bool:
    """Whether the test's code or flags refer to a host file or its directory."""
    directory, name = os.path.split(file)
    return name in trial.code or any(flag.endswith(directory) or file in flag for flag in trial.flags)


def try_compile(trial: Compiles, build_env: BuildEnv, directory: Path) -> str:
    """Runs the test. Returns the failure with the relevant line of output, or "" on success."""
    code = trial.code or _DEFAULT_CODE[trial.language]
    source, compiler = f"trial.{_SUFFIXES[trial.language]}", COMPILERS[trial.language]
    (directory / source).write_text(f"{code}\n", encoding="utf-8")
    own_flags = "$CFLAGS" if compiler == "CC" else "$CXXFLAGS"
    verb, last = ("build", "$LDFLAGS") if trial.run or _MAIN.search(code) else ("compile", "-c")
    scripts = {f"it does not {verb}": f'${compiler} $CPPFLAGS {own_flags} {source} "$@" {last} -o trial'}
    if trial.run:
        scripts["it compiles, but does not run"] = "$RUNNER ./trial"
    for failure, script in scripts.items():
        command = ["bash", "-c", script, "bash", *trial.flags]
        done = process.capture(command, cwd=directory, env=build_env.env, timeout=_TIMEOUT_SECONDS)
        if done.status:
            lines = done.text.splitlines() or [f"it {process.ExitStatus(done.status)}"]
            return f"{failure}: {next(filter(_CAUSE.search, lines), lines[-1]).strip()[:400]}"
    return ""
