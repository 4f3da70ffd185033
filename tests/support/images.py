"""Drives the image code in this process."""

import base64
import hashlib
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import kitbuild
from kitbuild.commands.image import ImageOptions, from_kit, from_recipe
from kitbuild.core.events import Reporter
from kitbuild.engine.request import Request
from tests.support import write
from tests.support.containers import need

# Whatever a Containerfile or a shell could take for its own.
AWKWARD = "a 'b' \"c\" $HOME ${PATH} $(echo x) `echo y` \\n \\\\ <<END #鲲鹏 ; & \\"
TAG = f"localhost/kitbuild-test:{os.getpid()}"  # tests in other processes share podman's store


def emit(project, recipe="demo", *, to="context", warnings=None, order=None, **request):
    """Returns the context's directory."""
    directory = project.root / to
    reporter = Reporter(lambda event: warnings.append(event.text) if warnings is not None else None)
    from_recipe(
        Request(recipe, project.root, **request), ImageOptions(emit=directory, **(order or {})), reporter
    )
    return directory


def containerfile(context):
    return (context / "Containerfile").read_text("utf-8")


def stage(context, name):
    text = containerfile(context)
    return text[text.index(f" AS {name}\n") :].partition("\nFROM ")[0]


def kit_of(project, recipe="demo", **flags):
    return Path(kitbuild.build(recipe, project=project.root, **flags)["kit"])


def pack(kit, base, tag=TAG, **order):
    return from_kit(kit, ImageOptions(tag=tag, base=base, pull="never", **order), Reporter())


def build(project, base, recipe="demo", tag=TAG, order=None, reporter=None, **request):
    wanted = ImageOptions(tag=tag, base=base, pull="never", **(order or {}))
    return from_recipe(Request(recipe, project.root, **request), wanted, reporter or Reporter())


def make_wheel(file, modules):
    name, version = file.name.split("-")[:2]
    info = f"{name}-{version}.dist-info"
    files = {
        **modules,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = [f"{info}/RECORD,,"]
    with zipfile.ZipFile(file, "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
            digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
            record.append(f"{path},sha256={digest},{len(text)}")
        wheel.writestr(f"{info}/RECORD", "\n".join(record))


def make_rpm(directory, name, files=None, post="", provides=()):
    """Writes NAME-1-1.ARCH.rpm into `directory`. `files` maps installed paths to content."""
    need("rpmbuild")
    top = directory.parent / f"rpmbuild-{name}"
    write(top / "payload", {path.lstrip("/"): content for path, content in (files or {}).items()})
    install = f"cp -a {top}/payload/. %{{buildroot}}/" if files else ""
    spec = [
        *(
            f"Name: {name}",
            "Version: 1",
            "Release: 1",
            "Summary: Stand-in",
            "License: none",
            "AutoReqProv: no",
        ),
        *(f"Provides: {each}" for each in provides),
        *("%description", "%install", "mkdir -p %{buildroot}", install, "%files", *(files or ())),
        *(["%post -p <lua>", post] if post else []),
    ]
    write(top, {"spec": "\n".join(spec) + "\n"})
    macros = {
        "_topdir": top,
        "_rpmdir": directory,
        "_rpmfilename": "%%{NAME}-1-1.%%{ARCH}.rpm",
        "_build_id_links": "none",
        "__os_install_post": "%{nil}",
    }
    defines = [f"--define={key} {value}" for key, value in macros.items()]
    done = subprocess.run(["rpmbuild", "-bb", *defines, top / "spec"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def build_commands(context):
    """Each `kitbuild build` of the builder stage, with its directory."""
    for line in stage(context, "builder").splitlines():
        word, _, text = line.partition(" ")
        if word == "WORKDIR":
            directory = text
        elif "kitbuild build " in text:
            yield directory, json.loads(text)[2] if text.startswith("[") else text


def build_command(context):
    return list(build_commands(context))[-1][1]


def build_from(context):
    """Runs the builder's commands here, with the context's own kitbuild, and the context as /build."""
    launcher = f'kitbuild() {{ "{sys.executable}" -m kitbuild "$@"; }}; '
    for directory, command in build_commands(context):
        done = subprocess.run(
            ["/bin/sh", "-c", launcher + command.replace("/build/", f"{context}/")],
            cwd=directory.replace("/build/", f"{context}/"),
            env={**os.environ, "PYTHONPATH": str(context), "KITBUILD_HOME": str(context / "cache")},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
    return context / "kit"
