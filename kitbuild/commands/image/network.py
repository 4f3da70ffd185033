"""Passes this host's network settings to the stages that download. See templates/settings.README."""

from __future__ import annotations

import ast
import json
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import quote

import msgspec

from kitbuild.core import git, process
from kitbuild.core.files import expand_user
from kitbuild.runtime.config import load_config
from kitbuild.runtime.pip import OWN_PIP
from kitbuild.sources.addresses import local_path

_CERTIFICATE_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO")
_PIP_SECTIONS = ("global", "download", "install", ":env:")  # the last one wins
_PIP_ADDRESSES = ("index-url", "extra-index-url", "find-links")
_PIP_VALUES = ("trusted-host", "proxy", "timeout", "default-timeout", "retries", "no-index")
_GIT_SETTINGS = r"^(url\.https?://.*\.insteadof|http\..+\.extraheader)$"
_IN_STAGE = "/build/settings"


def write(context: Path, credentials: Mapping[str, str], repositories: Iterable[str] = ()) -> dict[str, str]:
    """Fills the context's settings/ directory. Returns the values that must be masked in logs.

    `credentials` are more files, by name. `repositories` are the addresses that git will fetch.
    """
    import ssl

    directory, pip, config = context / "settings", _pip_settings(), load_config()
    bundles = [
        pip.get("cert"),
        ssl.get_default_verify_paths().cafile,
        *map(os.getenv, _CERTIFICATE_VARIABLES),
    ]
    found = dict.fromkeys(expand_user(each).resolve() for each in bundles if each)
    if certificates := b"\n".join(file.read_bytes() for file in found if file.is_file()):
        (directory / "ca.crt").write_bytes(certificates)
    _copy(os.getenv("NETRC", "~/.netrc"), directory / "netrc")
    portable = _portable_pip_settings(pip, directory)
    logins = _git_logins(each for address in repositories for each in config.addresses(address))
    # This host looks in the shared caches for the builder stage.
    local = msgspec.structs.replace(config, caches=[], signing_key="", allowed_signers="")
    pip_lines = [f"{name} = {value}\n" for name, value in portable.items() if value]
    texts = {
        "pip.conf": "".join(["[global]\n", *pip_lines]),
        "config.yaml": json.dumps(msgspec.to_builtins(local), ensure_ascii=False),
        "git-credentials": "".join(f"{each}\n" for each in logins),
        **credentials,
    }
    for name, text in texts.items():
        (directory / name).write_bytes(os.fsencode(text))
    _write_git_settings(directory / "gitconfig")
    return {**portable, **credentials, **{f"login {number}": each for number, each in enumerate(logins)}}


def _portable_pip_settings(pip: Mapping[str, str], directory: Path) -> dict[str, str]:
    """Copies the files that they name. A local index is left out."""
    settings = {
        **{name: " ".join(filter(_is_remote, pip.get(name, "").split())) for name in _PIP_ADDRESSES},
        **{name: " ".join(pip.get(name, "").split()) for name in _PIP_VALUES},
    }
    if _copy(pip.get("client-cert", ""), directory / "client.pem"):
        settings["client-cert"] = f"{_IN_STAGE}/client.pem"
    for path in map(expand_user, filter(None, map(local_path, pip.get("find-links", "").split()))):
        for file in [path, *(path.iterdir() if path.is_dir() else ())]:
            _copy(file, directory / "packages" / file.name)
    if (directory / "packages").exists():
        settings["find-links"] += f" {_IN_STAGE}/packages"
    return settings


def _git_logins(addresses: Iterable[str]) -> list[str]:
    """Asks git's credential helpers, which a container cannot reach."""
    logins, env = [], {"GIT_ASKPASS": os.getenv("GIT_ASKPASS", "")}  # an empty one opens no window
    for address in filter(_is_remote, dict.fromkeys(addresses) if shutil.which("git") else ()):
        done = git.run(["credential", "fill"], stdin=os.fsencode(f"url={address}\n"), env=env)
        if not done.status:
            told = dict(line.partition("=")[::2] for line in os.fsdecode(done.stdout).splitlines())
            user, password = (quote(os.fsencode(told[name]), safe="") for name in ("username", "password"))
            logins.append(f"{told['protocol']}://{user}:{password}@{told['host']}")
    return list(dict.fromkeys(logins))


def _write_git_settings(file: Path) -> None:
    """CI systems give their token in one of these settings."""
    file.write_text(f"[credential]\n\thelper = store --file={_IN_STAGE}/git-credentials\n")
    if shutil.which("git"):
        listing = git.run(["config", "--null", "--get-regexp", _GIT_SETTINGS], Path("/")).stdout
        for setting in filter(None, os.fsdecode(listing).split("\0")):
            git.run(["config", "--file", file, "--add", *setting.partition("\n")[::2]])


def _copy(file: str | Path, copy: Path) -> bool:
    if is_file := expand_user(file).is_file():
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(expand_user(file), copy)
    return is_file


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
