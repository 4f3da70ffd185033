"""Signs a kit's SHA256SUMS with OpenSSH, and finds out who signed one."""

from __future__ import annotations

import os
import shutil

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
        hint = "Check `signing_key`. A key with a passphrase must be in ssh-agent."
        raise UsageError(f"cannot sign with {key}: {_complaint(done)}", hint)
    return done.stdout


def signer(kit: Kit, config: Config, wanted: str = "") -> str:
    """The signer's name in allowed_signers. This proves the records; `require_intact` proves the rest."""
    if not kit.is_signed:
        raise UnknownSigner("the kit is not signed", "Only a kit from a shared cache has a signature.")
    if missing := [name for name in DOCUMENTS if not (kit.path / name).is_file()]:
        raise VerifyError(f"the kit was altered: it lacks {', '.join(missing)}", "Get the kit again.")
    data, signature = kit.checksums(), ["-s", kit.path / SIGNATURE]
    unchanged = _ssh_keygen("check-novalidate", "-n", _NAMESPACE, *signature, data=data)
    if unchanged.status:
        raise VerifyError(
            f"the kit was altered: its signature does not fit its records ({_complaint(unchanged)})",
            "Get the kit again.",
        )
    key, allowed = os.fsdecode(unchanged.stdout.split()[-1]), config.file("allowed_signers")
    if not allowed or not allowed.is_file():
        problem = f"{allowed} is not a file" if allowed else "this host has no list of allowed signers"
        raise UnknownSigner(f"the kit is signed, but {problem}", f"Set `allowed_signers` in {config_path()}.")
    found = _ssh_keygen("find-principals", "-f", allowed, *signature)
    for name in [wanted] if wanted else os.fsdecode(found.stdout).splitlines():
        found = _ssh_keygen("verify", "-f", allowed, "-I", name, "-n", _NAMESPACE, *signature, data=data)
        if not found.status:
            return name
    # Only what ssh-keygen says about the file tells more, such as "line 3: key has expired".
    details = "".join(f" ({line})" for line in found.text.splitlines()[:3] if line.startswith(str(allowed)))
    for_whom = wanted and f" for {wanted}"
    raise UnknownSigner(
        f"the kit is signed with the key {key}, which {allowed} does not allow{for_whom}{details}",
        "If you trust that key, add it to the file.",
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
