"""The blobs of an image in the `dir:` layout of podman and skopeo, where checksums name the files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from kitbuild.core.files import sha256_file


def blob(directory: Path, descriptor: dict[str, Any]) -> Path:
    return directory / str(descriptor["digest"]).rpartition(":")[2]


def store(file: Path) -> dict[str, Any]:
    """Renames a file in the directory to a blob, and returns its descriptor."""
    file = file.replace(file.with_name(sha256_file(file)))
    return {"digest": f"sha256:{file.name}", "size": file.stat().st_size}
