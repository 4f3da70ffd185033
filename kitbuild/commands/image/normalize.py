"""Removes from an image what tells who built it, so that rootless podman gives the same digest as root."""

from __future__ import annotations

import json
import re
import shutil
import tarfile
from pathlib import Path
from tarfile import BLOCKSIZE
from typing import IO

from kitbuild.formats import oci
from kitbuild.trees.disk import CHUNK

_MARK = "SCHILY.xattr.user.overlay."  # the kernel's notes on a rootless overlay mount
_MARK_RECORD = re.compile(rb"\d+ " + re.escape(_MARK.encode()))


def normalize(directory: Path, base_layers: int) -> None:
    """Changes an image that has the `dir:` layout, with layers that are not compressed."""
    manifest = json.loads((directory / "manifest.json").read_bytes())
    config = json.loads(oci.blob(directory, manifest["config"]).read_bytes())
    for number, layer in list(enumerate(manifest["layers"]))[base_layers:]:
        _copy_without_marks(oci.blob(directory, layer), directory / "new")
        layer.update(oci.store(directory / "new"))
        config["rootfs"]["diff_ids"][number] = layer["digest"]
    # These name the images of earlier steps, whose ids depend on the marks.
    for step in config.get("history", ()):
        if re.fullmatch(r"FROM [0-9a-f]{12}", step.get("comment", "")):
            del step["comment"]
    manifest.get("annotations", {}).pop("org.opencontainers.image.base.digest", None)
    (directory / "new").write_text(json.dumps(config))
    manifest["config"].update(oci.store(directory / "new"))
    (directory / "manifest.json").write_text(json.dumps(manifest))


def _copy_without_marks(layer: Path, copy: Path) -> None:
    """Every other byte stays, because tarfile would write the headers in another way than podman."""
    with tarfile.open(layer) as archive:
        marked = [each for each in archive if any(name.startswith(_MARK) for name in each.pax_headers)]
    with open(layer, "rb") as old, open(copy, "wb") as new:
        for member in marked:
            while left := member.offset - old.tell():
                new.write(old.read(min(left, CHUNK)))
            new.write(_extended_header(old))
        shutil.copyfileobj(old, new, CHUNK)


def _extended_header(file: IO[bytes]) -> bytes:
    """Reads a member's pax header, and returns it without the marks."""
    header = bytearray(file.read(BLOCKSIZE))
    size, kept = int(header[124:135], 8), b""
    records = file.read(size + -size % BLOCKSIZE)[:size]
    while records:
        length = int(records.partition(b" ")[0])
        kept, records = kept + (b"" if _MARK_RECORD.match(records) else records[:length]), records[length:]
    header[124:135], header[148:156] = b"%011o" % len(kept), b" " * 8
    header[148:155] = b"%06o\0" % sum(header)
    return bytes(header) + kept + bytes(-len(kept) % BLOCKSIZE) if kept else b""
