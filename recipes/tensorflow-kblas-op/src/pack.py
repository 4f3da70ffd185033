"""Writes the wheel, the same bytes every time: pack.py ARCH BLAS. Runs in the work folder."""

import base64
import hashlib
import os
import re
import subprocess
import sys
import time
import zipfile
from pathlib import Path

NAME, VERSION = "tensorflow_kblas_op", "2.15.0"
OP = Path("build/matmul_op.so")


def bundled_libraries():
    """What the op loads from blas/lib, by the names it asks for: a wheel cannot hold links."""
    found, waiting = {}, [OP]
    while waiting:
        dynamic = subprocess.run(["readelf", "-d", waiting.pop()], check=True, capture_output=True, text=True)
        for name in re.findall(r"\(NEEDED\).*\[(.+)\]", dynamic.stdout):
            library = Path("blas/lib", name)
            if library.exists() and name not in found:
                found[name] = library
                waiting.append(library)
    return found


def record_line(name, content):
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return f"{name},sha256={digest},{len(content)}\n"


def main(arch, blas):
    tag, info = f"py3-none-linux_{arch}", f"{NAME}-{VERSION}.dist-info"
    paths = {
        f"{NAME}/__init__.py": Path("src/package.py"),
        f"{NAME}/{OP.name}": OP,
        **{f"{NAME}/lib/{name}": path for name, path in sorted(bundled_libraries().items())},
        **{f"{info}/{path}": path for path in sorted(Path("licenses").rglob("*")) if path.is_file()},
    }
    files = {name: path.read_bytes() for name, path in paths.items()}
    # TensorFlow is not a requirement: it goes by several names, and pip would add a second one.
    files[f"{info}/METADATA"] = (
        f"Metadata-Version: 2.1\nName: {NAME.replace('_', '-')}\nVersion: {VERSION}\n"
        f"Summary: A MatMul op for TensorFlow 2.15 on lib{blas}\nRequires-Python: >=3.9,<3.12\n"
    ).encode()
    files[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nGenerator: kitbuild\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    )
    record = "".join(record_line(*file) for file in files.items())
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    date = time.gmtime(int(os.environ["SOURCE_DATE_EPOCH"]))[:6]
    Path("dist").mkdir(exist_ok=True)
    with zipfile.ZipFile(f"dist/{NAME}-{VERSION}-{tag}.whl", "w") as wheel:
        for name, content in files.items():
            member = zipfile.ZipInfo(name, date)
            member.external_attr = (0o100755 if content.startswith(b"\x7fELF") else 0o100644) << 16
            wheel.writestr(member, content, zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main(*sys.argv[1:])
