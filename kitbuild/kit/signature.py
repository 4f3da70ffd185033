"""Signs a kit's SHA256SUMS with OpenSSH, and finds out who signed one."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from pathlib import Path

from kitbuild.core import process
from kitbuild.core.errors import HostError, UsageError, VerifyError
from kitbuild.kit.kit import Kit
from kitbuild.kit.manifest import DOCUMENTS, SIGNATURE
from kitbuild.runtime.config import Config, config_path

_NAMESPACE = "kitbuild"  # so that a key's signature for git or mail is none for a kit


class UnknownSigner(VerifyError):
    """Nothing says that the kit was altered, but it has no signature that this host trusts."""


def sign(data: bytes, config: Config) -> bytes:
    key = config.file("signing_key")
    if not key:
        raise UsageError("there is no key to sign kits with", f"Set `signing_key` in {config_path()}.")
    done = _ssh_keygen("sign", "-f", key, "-n", _NAMESPACE, data=data)
    if done.status or not done.stdout:
        hint = "Check `signing_key`. It needs mode 600 and Unix line ends, or else to be in ssh-agent."
        raise UsageError(f"cannot sign with {key}: {_complaint(done)}", hint)
    return done.stdout


def signer(kit: Kit, config: Config, wanted: str = "") -> str:
    """The signer's name in allowed_signers. This proves the records; `require_intact` proves the rest."""
    if not kit.is_signed:
        raise UnknownSigner("the kit is not signed", "Only a kit from a shared cache has a signature.")
    if missing := [name for name in DOCUMENTS if not (kit.path / name).is_file()]:
        raise VerifyError(f"the kit was altered: it lacks {', '.join(missing)}", "Get the kit again.")
    return _signer(kit.checksums(), kit.path / SIGNATURE, config, wanted)


def try_key(config: Config) -> str:
    """Raises unless this host can sign. Returns why its own allowed_signers refuses that, or nothing."""
    with tempfile.NamedTemporaryFile(buffering=0) as signature:
        signature.write(sign(b"", config))
        try:
            if config.allowed_signers:
                _signer(b"", Path(signature.name), config, "")
        except UnknownSigner as error:
            return error.message
    return ""


def _signer(data: bytes, signature: Path, config: Config, wanted: str) -> str:
    signed = ["-n", _NAMESPACE, "-s", signature]
    unchanged = _ssh_keygen("check-novalidate", *signed, data=data)
    if unchanged.status:
        message = f"the kit was altered: its signature does not fit its records ({_complaint(unchanged)})"
        raise VerifyError(message, "Get the kit again.")
    key, allowed = os.fsdecode(unchanged.stdout.split()[-1]), config.file("allowed_signers")
    if not allowed or not allowed.is_file():
        problem = f"{allowed} is not a file" if allowed else "this host has no list of allowed signers"
        raise UnknownSigner(f"the kit is signed, but {problem}", f"Set `allowed_signers` in {config_path()}.")
    text, remarks = allowed.read_text("utf-8-sig", "replace"), []
    with tempfile.NamedTemporaryFile(buffering=0) as without_bom:
        without_bom.write(text.encode())
        for name in [wanted] if wanted else _names(text):
            done = _ssh_keygen("verify", "-f", without_bom.name, "-I", name, *signed, data=data)
            if not done.status:
                return name
            # Only what it says about the file tells more, such as "key has expired".
            remarks += re.findall(rf"(?m)^{re.escape(without_bom.name)}:(.*\S)", done.text)
    detail = (wanted and f" for {wanted}") + "".join(f" (line {each})" for each in dict.fromkeys(remarks))
    raise UnknownSigner(
        f"the kit is signed with the key {key}, which {allowed} does not allow{detail}",
        "If you trust that key, add it to the file. Otherwise, get a kit with another signature.",
    )


def _names(allowed_signers: str) -> list[str]:
    """`ssh-keygen -Y find-principals` would stop at a key's first line, which may be for git only."""
    fields = re.findall(r'(?m)^[ \t]*("[^"\n]*"|[^#\s]\S*)', allowed_signers)
    return list(
        dict.fromkeys(name for each in fields for name in each.strip('"').split(",") if name[:1] not in "!")
    )


def _ssh_keygen(*arguments: object, data: bytes = b"") -> process.CommandResult:
    if not shutil.which("ssh-keygen"):
        raise HostError("this host has no ssh-keygen", "Install OpenSSH's client, version 8.2 or later.")
    done = process.capture(["ssh-keygen", "-Y", *map(str, arguments)], stdin=data)
    if "usage:" in done.text or "Unsupported operation" in done.text:
        raise HostError("this host's ssh-keygen is too old", "Install OpenSSH 8.2 or later.")
    return done


def _complaint(done: process.CommandResult) -> str:
    return "".join(done.stderr.decode(errors="replace").strip().splitlines()[-1:])
