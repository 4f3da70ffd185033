"""Passes this host's network settings to the stages that download. See templates/settings.README."""

from __future__ import annotations

import ast
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from kitbuild.core import process
from kitbuild.core.files import expand_user
from kitbuild.runtime.config import config_path
from kitbuild.runtime.pip import OWN_PIP

_CERTIFICATE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO")
_PIP_SECTIONS = ("global", "download", "install", ":env:")  # the last one wins
_PIP_ADDRESSES = ("index-url", "extra-index-url", "find-links")
_PIP_VALUES = ("trusted-host", "proxy", "timeout", "default-timeout", "retries")


def write(context: Path, credentials: Mapping[str, str]) -> dict[str, str]:
    """Fills the context's settings/ directory. Returns the values that must be masked in logs.

    `credentials` are more files, by name.
    """
    import ssl

    directory, pip = context / "settings", _pip_settings()
    bundles = [
        pip.get("cert"),
        ssl.get_default_verify_paths().cafile,
        *map(os.getenv, _CERTIFICATE_VARIABLES),
    ]
    found = dict.fromkeys(expand_user(each).resolve() for each in bundles if each)
    if certificates := b"\n".join(file.read_bytes() for file in found if file.is_file()):
        (directory / "ca.crt").write_bytes(certificates)
    # Local index directories are dropped, because they do not exist in a container.
    portable = {
        **{name: " ".join(filter(_is_remote, pip.get(name, "").split())) for name in _PIP_ADDRESSES},
        **{name: " ".join(pip.get(name, "").split()) for name in _PIP_VALUES},
    }
    lines = [f"{name} = {value}\n" for name, value in portable.items() if value]
    (directory / "pip.conf").write_bytes(os.fsencode("".join(["[global]\n", *lines])))
    if config_path().is_file():
        shutil.copyfile(config_path(), directory / "config.yaml")
    for name, value in credentials.items():
        (directory / name).write_bytes(os.fsencode(value))
    return {**portable, **credentials}


def _pip_settings() -> dict[str, str]:
    listing = process.capture([*OWN_PIP, "config", "list"], env=os.environ).stdout
    found = dict(line.partition("=")[::2] for line in os.fsdecode(listing).splitlines())
    return {
        key.removeprefix(f"{section}."): ast.literal_eval(value)
        for section in _PIP_SECTIONS
        for key, value in found.items()
        if key.startswith(f"{section}.")
    }


def _is_remote(address: str) -> bool:
    return address.startswith(("http://", "https://"))
