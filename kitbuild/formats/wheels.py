"""Reads a wheel's metadata, verifies its files against its RECORD, and changes its files or version."""

from __future__ import annotations

import hashlib
import io
import posixpath
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING

from kitbuild.core.errors import BuildError
from kitbuild.core.files import replacing

if TYPE_CHECKING:
    from zipfile import ZipFile

OF_NEEDS = "wheels/needs"  # where a kit has the wheels of its needs that its own depend on
_UNRECORDED = ("RECORD", "RECORD.jws", "RECORD.p7s")
_HASHES = ("sha256", "sha384", "sha512")


class BadWheel(BuildError):
    """A file is not a valid wheel."""

    def __init__(self, path: str | Path, cause: object) -> None:
        super().__init__(f"{Path(path).name} is not a valid wheel: {cause}", "Build it again.")


@contextmanager
def opened(path: Path) -> Iterator[ZipFile]:
    import csv
    import zipfile
    import zlib

    try:
        with zipfile.ZipFile(path) as wheel:
            yield wheel
    except (zipfile.BadZipFile, zlib.error, EOFError, csv.Error, UnicodeError) as error:
        raise BadWheel(path, error) from None


def dependencies(path: Path) -> list[str]:
    with opened(path) as wheel:
        return fields(wheel, "METADATA", "Requires-Dist")


def fields(wheel: ZipFile, file: str, name: str) -> list[str]:
    """The values of one field in a file of the .dist-info directory."""
    from email import message_from_string

    headers = message_from_string(wheel.read(_info_file(wheel, file)).decode("utf-8-sig"))
    return [" ".join(value.split()) for value in headers.get_all(name, [])]


def installed_path(member: str) -> str:
    """The path of a member below site-packages. Scripts and data, which go elsewhere, keep their names."""
    return re.sub(r"^[^/]+\.data/(purelib|platlib)/", "", member)


def replace_members(path: Path, files: Mapping[str, Path]) -> None:
    """Replaces or adds members, and updates RECORD. The other members keep their order, times and modes."""
    import copy
    import zipfile

    with opened(path) as old, replacing(path) as partial, zipfile.ZipFile(partial, "w") as new:
        record, listed = _info_file(old, "RECORD"), _record(old)
        members = {each.filename: each for each in old.infolist()}
        last = members.pop(record)
        for name, file in files.items():
            if name not in members:
                members[name] = zipfile.ZipInfo(name, last.date_time)
                members[name].compress_type, members[name].external_attr = (
                    zipfile.ZIP_DEFLATED,
                    0o100755 << 16,
                )
            with open(file, "rb") as changed:
                listed[name] = [f"sha256={_digest(changed, 'sha256')}", str(file.stat().st_size)]
        for name, member in members.items():
            content = open(files[name], "rb") if name in files else old.open(member)  # noqa: SIM115
            with content, new.open(copy.copy(member), "w") as packed:
                shutil.copyfileobj(content, packed, 1 << 20)
        new.writestr(last, _record_text(listed))


def add_local_version(path: Path, label: str) -> Path:
    """Writes a copy beside the wheel, whose version ends with the PEP 440 local version `label`."""
    import copy
    import zipfile

    from packaging.utils import parse_wheel_filename

    try:
        old_version = parse_wheel_filename(path.name)[1]
    except ValueError as error:
        raise BadWheel(path, error) from None
    version = f"{old_version}{'.' if old_version.local else '+'}{label}"
    project, _, tags = path.name.split("-", 2)
    result = path.with_name(f"{project}-{version}-{tags}")
    with opened(path) as old, zipfile.ZipFile(result, "w") as new:
        record, metadata = _info_file(old, "RECORD"), _info_file(old, "METADATA")
        stem = record.removesuffix(".dist-info/RECORD")
        own_dirs = re.compile(rf"^{re.escape(stem)}(?=\.(dist-info|data)/)")

        def renamed(member: zipfile.ZipInfo) -> zipfile.ZipInfo:
            member = copy.copy(member)
            member.filename = own_dirs.sub(f"{project}-{version}", member.filename)
            return member

        listed = {}
        for member in (each for each in old.infolist() if each.filename != record and not each.is_dir()):
            data = old.read(member)
            if member.filename == metadata:
                data = re.sub(rb"(?mi)^Version:[^\r\n]*", f"Version: {version}".encode(), data, count=1)
            packed = renamed(member)
            new.writestr(packed, data)
            listed[packed.filename] = [f"sha256={_digest(io.BytesIO(data), 'sha256')}", str(len(data))]
        last = renamed(old.getinfo(record))
        new.writestr(last, _record_text({**listed, last.filename: ["", ""]}))
    return result


def _record_text(listed: Mapping[str, list[str]]) -> str:
    import csv

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([name, *row] for name, row in listed.items())
    return text.getvalue()


def _record(wheel: ZipFile) -> dict[str, list[str]]:
    """The hash and size of each file in RECORD."""
    import csv

    rows = csv.reader(io.StringIO(wheel.read(_info_file(wheel, "RECORD")).decode("utf-8-sig"), newline=""))
    return {row[0]: [*row[1:], "", ""][:2] for row in rows if row and not row[0].endswith("/")}


def record_errors(wheel: ZipFile) -> list[str]:
    record, listed = _info_file(wheel, "RECORD"), _record(wheel)
    exempt = [posixpath.join(posixpath.dirname(record), name) for name in _UNRECORDED]
    faults, seen = [], set()
    for member in wheel.infolist():
        name = member.filename
        if name.startswith("/") or ".." in name.split("/"):
            faults.append(f"{name} would be installed outside its directory")
        elif member.is_dir() or name in exempt:
            pass
        elif name in seen:
            faults.append(f"{name} is in the wheel twice")
        elif name not in listed:
            faults.append(f"{name} is not in RECORD")
        else:
            digest, size = listed[name]
            with wheel.open(member) as file:
                if size not in ("", str(member.file_size)) or not _has_digest(file, digest):
                    faults.append(f"{name} differs from its hash or size in RECORD")
        seen.add(name)
    return faults + [f"{name} is in RECORD but not in the wheel" for name in listed if name not in seen]


def _has_digest(file: IO[bytes], recorded: str) -> bool:
    algorithm, _, expected = recorded.partition("=")
    return algorithm in _HASHES and _digest(file, algorithm) == expected.rstrip("=")


def _digest(file: IO[bytes], algorithm: str) -> str:
    import base64

    digest = hashlib.new(algorithm)
    while chunk := file.read(1 << 20):
        digest.update(chunk)
    return base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")


def _info_file(wheel: ZipFile, file: str) -> str:
    names = [name for name in wheel.namelist() if re.fullmatch(rf"[^/]+\.dist-info/{file}", name)]
    if len(names) != 1:
        raise BadWheel(wheel.filename or "", f"it has {len(names)} *.dist-info/{file} files instead of one")
    return names[0]
