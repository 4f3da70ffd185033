"""Cross-compiles a wheel: the host's Python runs the build backend, but describes the target to it.

The host's Python headers serve the target too. On x86_64 and aarch64, pyconfig.h gives the same types.
"""

from __future__ import annotations

import json
import os
import shlex
from pathlib import Path

from kitbuild.core import process
from kitbuild.core.errors import HostError
from kitbuild.core.files import fresh_dir
from kitbuild.formats import elf, wheels
from kitbuild.runtime.context import StepContext
from kitbuild.steps import cmake, commands

_MODULE = "_sysconfigdata_kitbuild"
_PRINT_CONFIG = "import json, sysconfig; print(json.dumps(sysconfig.get_config_vars()))"
_NAME_THE_ARCH = ("EXT_SUFFIX", "SO", "SOABI", "MULTIARCH", "HOST_GNU_TYPE")


def environment(python: str, context: StepContext) -> dict[str, str]:
    """The variables with which `python` gives the target's platform, file names and compilers."""
    env = context.env
    directory = fresh_dir(Path(env["HOME"], "target-python"))  # a fixed path, since objects may record it
    config = _target_config(python, context)
    (directory / f"{_MODULE}.py").write_text(f"build_time_vars = {config!a}\n")
    # Debian's pyconfig.h only includes the one in the directory of the compiler's architecture.
    headers = Path(f"{env['ARCH']}-linux-gnu", os.path.basename(config["INCLUDEPY"]))
    (directory / headers.parent).mkdir()
    (directory / headers).symlink_to(f"/usr/include/{env['HOST_ARCH']}-linux-gnu/{headers.name}")
    defines = [f"-D{name}={value}" for name, value in cmake.cross_defines(env).items()]
    return {
        "_PYTHON_HOST_PLATFORM": f"linux-{env['ARCH']}",
        "_PYTHON_SYSCONFIGDATA_NAME": _MODULE,
        "CMAKE_ARGS": f"{shlex.join(defines)} {env.get('CMAKE_ARGS', '')}".strip(),
        **{
            name: os.pathsep.join(filter(None, [env.get(name), str(directory)]))
            for name in ("PYTHONPATH", "CPATH")
        },
    }


def _target_config(python: str, context: StepContext) -> dict[str, str]:
    env = context.env
    answer = process.capture([python, "-I", "-c", _PRINT_CONFIG], env=env, timeout=60)
    if answer.status:
        raise HostError(f"{python} does not run: {answer.text}", "Reinstall it.")
    host = json.loads(answer.stdout)
    return {
        **host,
        **{
            name: host[name].replace(env["HOST_ARCH"], env["ARCH"]) for name in _NAME_THE_ARCH if name in host
        },
        # The host's own flags and libraries may not suit the target.
        **{name: env[name] for name in ("CC", "CXX", "AR")},
        "LDSHARED": f"{env['CC']} -shared",
        "LDCXXSHARED": f"{env['CXX']} -shared",
        "CFLAGS": "",
        "Py_ENABLE_SHARED": 0,
    }


def require_target(wheel: Path, context: StepContext) -> None:
    """No check can import the wheel on this host, so a backend that ignored the target must show here."""
    host, target = context.env["HOST_ARCH"], context.env["ARCH"]
    wrong = [wheel.name] if wheel.stem.endswith(host) else []
    with wheels.opened(wheel) as archive:
        for name in (each for each in archive.namelist() if each.endswith(".so")):
            binary = elf.read_if_binary(archive.extract(name, context.scratch / "unpacked"))
            if f"-{host}-linux-" in name or (binary and host in binary.archs):
                wrong.append(name)
    if wrong:
        message = f"the build backend does not cross-compile: {wrong[0]} is for {host}, not {target}"
        hint = "Build on a host of that architecture, or with `kitbuild image --target`."
        raise commands.error(context, message, hint)
