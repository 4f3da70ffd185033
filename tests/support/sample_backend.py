"""A small PEP 517 backend, which tests copy into a project. It packs `sample.py` as the project `sample`.

Its settings: `ask` is a requirement to ask for, `run` a script to run first, `link` the flags with which
`native.c` becomes a library in the wheel, and `fail` makes it fail.
"""

import base64
import hashlib
import os
import platform
import subprocess
import zipfile
from pathlib import Path


def get_requires_for_build_wheel(config_settings):
    return config_settings.get("ask", "").split()


def build_wheel(wheel_directory, config_settings, metadata_directory=None):
    if "fail" in config_settings:
        raise RuntimeError("the backend was told to fail")
    subprocess.run(["bash", "-ec", config_settings.get("run", "")], check=True)
    tag, info = "py3-none-any", "sample-1.0.dist-info"
    files = {"sample-1.0.data/purelib/sample.py": Path("sample.py").read_bytes()}
    if "link" in config_settings:
        script = f"$CC -shared -fPIC $CPPFLAGS native.c $LDFLAGS {config_settings['link']} -o native.so"
        subprocess.run(["bash", "-ec", script], check=True)
        tag, files["native.so"] = f"py3-none-linux_{platform.machine()}", Path("native.so").read_bytes()
    files[f"{info}/METADATA"] = b"Metadata-Version: 2.1\nName: sample\nVersion: 1.0\n\nVersion: in the text\n"
    files[f"{info}/WHEEL"] = f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n".encode()
    rows = [f"{name},sha256={_digest(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*rows, f"{info}/RECORD,,\n"]).encode()
    name = f"sample-1.0-{tag}.whl"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        for member, data in files.items():
            wheel.writestr(zipfile.ZipInfo(member), data)
    return name


def _digest(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
