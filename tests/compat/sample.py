"""The sample project, its binary parts and a session of commands. record.py and the tests share them."""

import gzip
import hashlib
import io
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from unittest import mock

from tests.support import commit, git, write

INPUTS = Path(__file__).with_name("inputs")
FORMAT1 = Path(__file__).with_name("format1")
ANSWER = "int answer(void) { return 40; }\n"
WHEEL = "tiny-1-py3-none-any.whl"
PATH = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"  # python3 is then @PYTHON@

# In this order, in one project.
SESSION = [
    (0, "list"),
    (0, "lint demo every-key"),
    (0, "show every-key"),
    (0, "doctor demo"),
    (0, "lock demo night"),
    (0, "why demo"),
    (0, "build demo"),
    (0, "logs demo compile"),
    (0, "verify out/demo"),
    (0, "repro night"),
    (0, "image demo --emit ../context"),
    (0, "bundle demo --to ../demo.tar"),
    (0, "nightly nightly.yaml"),
    (0, "nightly every-key-nightly.yaml --dry-run"),
    (0, "nightly webhook-nightly.yaml --emit systemd"),
    (0, "patch edit demo --dir ../edit"),
    (0, "patch save ../edit"),
    (0, "patch rebase demo --ref app=main --dir ../rebase"),
    (0, "new fresh --from night"),
    (0, "cache info"),
    (0, "cache prune --all --dry-run"),
    (1, "build faults -o fault=step"),
    (2, "build faults -o fault=unknown"),
    (2, "build nightly.yaml"),
    (3, "build faults -o fault=host"),
    (4, "build faults -o fault=source"),
    (5, "build faults -o fault=patch"),
    (5, "patch check demo --ref app=v2"),
    (6, "build faults -o fault=check"),
]
# What upstream commits before each recorded night, and that night's exit code.
NIGHTS = [({}, 0), ({"answer.c": "broken\n"}, 1), ({"answer.c": ANSWER, "NEWS": ""}, 0)]


def answers(project):
    """For each command of the session, the type at each place in its JSON."""
    return {
        command: set(types(project.run(*shlex.split(command), "--json", status=status).json))
        for status, command in SESSION
    }


def types(value, place="$"):
    """Yields texts such as `$.checks.*.passed=boolean`, or the value itself where programs branch on it."""
    names = {dict: "object", list: "list", str: "text", bool: "boolean", int: "number", float: "number"}
    is_word = place.endswith((".kind", ".action", ".status", ".verdict", ".cause", ".format", ".exit_code"))
    yield f"{place}={value if is_word else names.get(type(value), 'null')}"
    if isinstance(value, dict):
        for key, each in value.items():
            yield from types(each, f"{place}.{key}")
    elif isinstance(value, list):
        for each in value:
            yield from types(each, f"{place}.*")


def lay_out(project):
    """Writes the project, and beside it the configuration and upstreams."""
    root = project.root.parent
    shutil.copytree(INPUTS, project.root, dirs_exist_ok=True)
    config = (INPUTS / "config.yaml").read_text().replace("@ROOT@", str(root))
    write(root, {"config.yaml": config, "upstream/data.tar": tar({"data/data.txt": b"data\n"})})
    project.write({"rpms/vendor.rpm": ""})
    advance(project, {"answer.c": ANSWER}, "v1")
    advance(project, {"answer.c": "int answer(void);\n"}, "v2")  # the series does not fit it
    git(root / "upstream/app", "reset", "--hard", "v1")


@mock.patch.dict(os.environ, GIT_AUTHOR_DATE="1700000000 +0000", GIT_COMMITTER_DATE="1700000000 +0000")
def advance(project, files, tag=None):
    """Commits upstream at a fixed time, so that the id is the recorded one."""
    return commit(project.root.parent / "upstream/app", files, tag)


def tar(files):
    """With the release's headers and no padding at the end, which a bundle may not have."""
    data = b""
    for name, content in files.items():
        header = tarfile.TarInfo(name)
        header.size = len(content)
        data += header.tobuf(tarfile.GNU_FORMAT) + content + bytes(-len(content) % 512)
    return data + bytes(1024)


def wheel():
    files = {
        "tiny.py": "NAME = 'tiny'\n",
        "tiny-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n",
        "tiny-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "tiny-1.dist-info/RECORD": "",
    }
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return data.getvalue()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def restore(name, target, **values):
    """Copies a recorded folder and fills in its placeholders. @sha256:FILE@ names a file beside its own."""
    values = {"ARCH": platform.machine(), "PYTHON": "{}.{}".format(*sys.version_info), **values}
    shutil.copytree(FORMAT1 / name, target, dirs_exist_ok=True)

    def filled(file):
        def value(found):
            key = found[1].decode()
            return (sha256(filled(file.parent / key[7:])) if ":" in key else str(values[key])).encode()

        return re.sub(rb"@(ROOT|ARCH|CPU|PYTHON|sha256:[\w./]+)@", value, file.read_bytes())

    for file in target.rglob("*"):
        if file.is_file():
            file.write_bytes(filled(file))
    return target


def restore_kit(kit):
    """The probe is the release's own: today's `calls` has to understand the one that a kit carries."""
    write(kit, {"lib/libanswer.so": "", "tests/kitbuild/probe.so": ""})
    for arguments in (
        ["-shared", "-fPIC", "-xc", "-", "-o", "lib/libanswer.so"],
        [INPUTS / "recipes/demo/src/check.c", "-Llib", "-lanswer", "-o", "tests/check"],
        ["-O1", "-shared", "-fPIC", "-Wl,-z,now", FORMAT1 / "probe.c", "-o", "tests/kitbuild/probe.so"],
    ):
        subprocess.run(["cc", *arguments], cwd=kit, input=ANSWER.replace("40", "42").encode(), check=True)
    return restore("kit", kit)


def restore_bundle(root):
    """Needs the upstreams. Packs and gzip differ between versions, so their checksums are filled in."""
    files = {file.name: file.read_bytes() for file in restore("bundle", root / "table", ROOT=root).iterdir()}
    table = json.loads(files.pop("kitbuild-bundle.json"))
    packing = ["git", "-C", root / "upstream/app", "pack-objects", "--revs", "--stdout", "--quiet"]
    pack = subprocess.check_output(packing, input=b"v1\n")
    tree = gzip.compress(tar({"tree/replaced.txt": b"replaced\n"}))
    table["pinned"]["app"]["commits"][0]["pack"] = {"sha256": sha256(pack), "size": len(pack)}
    table["replaced"]["replaced"]["tree"] = {"sha256": sha256(tree), "size": len(tree)}
    return bundle(
        root, table, [*files.values(), pack, tree, wheel(), (root / "upstream/data.tar").read_bytes()]
    )


def bundle(root, table, blobs):
    text = json.dumps(table, indent=1).encode() + b"\n"
    members = {
        "kitbuild-bundle.json": text,
        "kitbuild-bundle.sha256": f"{sha256(text)}  kitbuild-bundle.json\n".encode(),
        **{f"files/{sha256(blob)}": blob for blob in sorted(blobs, key=sha256)},
    }
    return write(root, {"bundle.tar": tar(members)}) / "bundle.tar"
