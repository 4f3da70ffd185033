"""The fixed environment that steps and checks start from."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from kitbuild.core import process
from kitbuild.core.errors import HostError

SYSTEM_PATH = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"]

FIXED = {
    "LANG": "C.UTF-8",
    "LC_ALL": "C.UTF-8",
    "TZ": "UTC",
    "TERM": "dumb",
    "SHELL": "/bin/bash",
    "USER": "kitbuild",
    # 1980-01-01, the earliest time that a wheel can hold. A constant keeps compiler caches valid
    # when upstream moves.
    "SOURCE_DATE_EPOCH": "315532800",
    "PYTHONHASHSEED": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONUNBUFFERED": "1",
    "GIT_TERMINAL_PROMPT": "0",
    "CPPFLAGS": "",
    "CFLAGS": "-O2",
    "CXXFLAGS": "-O2",
    "LDFLAGS": "",
}

_PROXIES = ("http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy")
# Network and device settings. They do not affect the result, so they are not in cache keys or manifests.
PASSED_THROUGH = (
    *_PROXIES,
    *(name.upper() for name in _PROXIES),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO"),
    *("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", "PIP_NO_INDEX", "PIP_TRUSTED_HOST"),
    *("PIP_CERT", "PIP_CLIENT_CERT", "PIP_PROXY", "PIP_CONFIG_FILE", "PIP_TIMEOUT", "PIP_DEFAULT_TIMEOUT"),
    *(
        "CUDA_VISIBLE_DEVICES",
        "NVIDIA_VISIBLE_DEVICES",
        "ASCEND_VISIBLE_DEVICES",
        "ASCEND_RT_VISIBLE_DEVICES",
    ),
)
_SET_BY_BASH = ("_", "PWD", "OLDPWD", "SHLVL")


def passed_through() -> dict[str, str]:
    env = {name: os.environ[name] for name in PASSED_THROUGH if name in os.environ}
    # Steps have a private HOME, where pip would not find the user's settings.
    for settings in ("~/.config/pip/pip.conf", "~/.pip/pip.conf"):
        if os.path.isfile(os.path.expanduser(settings)):
            env.setdefault("PIP_CONFIG_FILE", os.path.expanduser(settings))
    return env


def activate(script: Path, args: list[str], env: Mapping[str, str]) -> dict[str, str]:
    """The variables that a vendor's setup script adds to `env` or changes."""
    start = {**env, "HOME": os.path.expanduser("~")}
    # Keep the script's path out of $0: many scripts would conclude that they are not sourced, and exit.
    source = 'script=$1; shift; . "$script" "$@" >&2 && exec /usr/bin/env -0'
    done = process.capture(
        ["bash", "-c", source, "bash", script, *args], cwd=script.parent, env=start, timeout=120
    )
    if done.status or not done.stdout:
        stderr_tail = done.stderr.decode(errors="replace").strip()[-1000:]
        raise HostError(
            f"sourcing {script} failed: {stderr_tail or 'it called exit'}",
            "Source it in bash to find the cause.",
        )
    after = dict(os.fsdecode(entry).partition("=")[::2] for entry in done.stdout.split(b"\0") if entry)
    return {
        name: value for name, value in after.items() if start.get(name) != value and name not in _SET_BY_BASH
    }
