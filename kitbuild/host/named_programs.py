"""Finds the compilers and other host programs that a step names, in its script, settings or variables."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from string import Template
from typing import Any

from kitbuild.host.toolchain import Toolchain
from kitbuild.host.tools import Tool

_COMPILER = re.compile(
    r"([\w.]+-)*(g?cc|[cg]\+\+|clang(\+\+)?|gfortran|flang(-new)?|nvcc|hipcc|ic[cx]|icp[cx]|ifx|ccec|bisheng|rustc"
    r"|mpi(cc|cxx|c\+\+|fort|f90)|arm(clang(\+\+)?|flang)|[ny]asm)(-[\d.]+)?"
)
_CHOICE = re.compile(r"""(?:CC|CXX|FC|F77|F90|NVCC|COMPILER)(?::\w+)?=["']?(?:ccache )?([^\s"';]+)""")
_WORD = re.compile(r"""[^\s"'`;:,=()<>|&]+""")


def texts_of(data: Any) -> Iterator[str]:
    """The texts in JSON-like data. A mapping's text is given as `KEY=TEXT`."""
    if isinstance(data, Mapping):
        yield from (f"{key}={text}" for key, value in data.items() for text in texts_of(value))
    elif isinstance(data, (list, tuple)):
        yield from (text for item in data for text in texts_of(item))
    else:
        yield str(data)


def named_programs(settings: Any, variables: Mapping[str, str], toolchain: Toolchain) -> dict[str, Tool]:
    """Compilers that are named anywhere, and programs with an absolute path or on the recipe's own PATH."""
    known = {**toolchain.env, **toolchain.plan.recipe.env, **variables}
    text = Template("\n".join(texts_of([settings, variables]))).safe_substitute(known)
    text = re.sub(r"\$\{\w+:?[-=]([^}]*)\}", r"\1", text)  # the default in ${TOOL:-tool}
    words = _WORD.findall(re.sub(r"""(?<=\w)["'](?=/)""", "", text))  # as in "$toolkit"/bin/nvcc
    names = [*_CHOICE.findall(text), *(word for word in words if word[0] == "/" or is_compiler(word))]
    added = toolchain.added_to(path := toolchain.step_path(variables))
    names += (word for word in words if any(os.path.isfile(f"{each}/{word}") for each in added))
    on_host = (name for name in names if "\0" not in name and (name[0] == "/" or "/" not in name))
    found = {name: toolchain.find_for_step(name, path) for name in on_host}
    return {name: tool for name, tool in found.items() if tool}


def is_compiler(name: str) -> bool:
    return _COMPILER.fullmatch(os.path.basename(name)) is not None
