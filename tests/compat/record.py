"""Writes format1/ by running release 0.1.0. Run it after a change to inputs/ or sample.py, with its export:

git archive 8349057 | tar -x -C OLD && python -m tests.compat.record OLD
"""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import yaml

from tests.compat import sample
from tests.compat.sample import FORMAT1, INPUTS, sha256
from tests.support import Project, git, write

# The release printed only the recipe's schema, and hid some flags from its help.
INSPECT = """
import json, typer, kitbuild
from kitbuild.cli.main import application
from kitbuild.config import Config
from kitbuild.deliver.nightly.model import Nightly
from kitbuild.recipe.model import Recipe
from kitbuild.recipe.schema import schema

def commands(command, path):
    flags = [each for each in command.params if each.param_type_name == "option"]
    yield path, [n + ("" if f.is_flag else " 1") for f in flags for n in f.opts + f.secondary_opts]
    for name, each in getattr(command, "commands", {}).items():
        yield from [] if each.hidden else commands(each, f"{path} {name}")

flags = dict(commands(typer.main.get_command(application()), "kitbuild"))
print(json.dumps([kitbuild.__file__, flags, [schema(each) for each in (Recipe, Nightly, Config)]]))
"""


def keep(name, text, project):
    """Stores a text without what belongs to this machine."""
    text = re.sub(r'"host": "' + re.escape(platform.node()) + '"', '"host": "builder"', text)
    text = re.sub(r'"path": "/.*/', '"path": "/lib/', text)  # of host libraries
    text = re.sub(r'"processor": ".*?"', '"processor": "@CPU@"', text)
    text = text.replace(str(project.root.parent), "@ROOT@").replace(platform.machine(), "@ARCH@")
    write(FORMAT1, {name: text})


def keep_yaml(name, data):
    write(FORMAT1, {name: yaml.safe_dump(data, default_flow_style=None, sort_keys=False, width=100)})


def keep_kit(name, kit, project):
    """Leaves out the binaries. Each checksum of a file in the kit becomes @sha256:FILE@."""
    files = {str(file.relative_to(kit)): file.read_bytes() for file in kit.rglob("*") if file.is_file()}
    for path, data in files.items():
        if not data.startswith(b"\x7fELF"):
            text = data.decode()
            for other, content in files.items():
                text = text.replace(sha256(content), f"@sha256:{other}@")
            keep(f"{name}/{path}", text, project)


def mappings(data):
    if isinstance(data, dict):
        yield data
    for each in data.values() if isinstance(data, dict) else data if isinstance(data, list) else []:
        yield from mappings(each)


def record_interface(project, release):
    file, flags, schemas = json.loads(
        subprocess.check_output([sys.executable, "-c", INSPECT], cwd=project.root)
    )
    assert Path(file).is_relative_to(release), f"{file} is not the release"
    given = [
        set(each) for file in INPUTS.rglob("*.yaml") for each in mappings(yaml.safe_load(file.read_text()))
    ]
    for part in (each for each in mappings(schemas) if "properties" in each):
        keys = set(part["properties"])
        unused = keys.difference(*(each for each in given if set(part["required"]) <= each <= keys))
        assert not unused, f"inputs/ never uses {unused} of {keys}"
    keep_yaml("flags.yaml", flags)
    shipped = [each["name"] for each in project.run("list", "--json").json["recipes"] if each["shipped"]]
    shown = {name: project.run("show", name, "--json").json["options"] for name in shipped}
    keep_yaml("options.yaml", {name: {k: v["choices"] for k, v in shown[name].items()} for name in shipped})
    keep_yaml("answers.yaml", {key: sorted(each) for key, each in sample.answers(project).items()})


def record_lock_and_kit(project, release):
    keep_kit("kit", Path(project.build("-o", "speed=120")["kit"]), project)
    keep("kitbuild.lock", (project.root / "kitbuild.lock").read_text(), project)
    shutil.copy(release / "kitbuild/checks/probe.c", FORMAT1)


def record_bundle(project, release):
    root = write(project.root.parent, {sample.WHEEL: sample.wheel(), "local/replaced.txt": "replaced\n"})
    pip = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(root)}
    project.run("bundle", "carried", "--source", "replaced=../local", "--to", "../carried.tar", env=pip)
    with tarfile.open(root / "carried.tar") as archive:
        members = {each.name: archive.extractfile(each).read() for each in archive}
    assert sample.tar(members) == (root / "carried.tar").read_bytes()
    table = members["kitbuild-bundle.json"].decode()
    keep("bundle/kitbuild-bundle.json", re.sub(r'"python": ".*"', '"python": "@PYTHON@"', table), project)
    for name, data in members.items():
        if name.startswith("files/") and b"\0" not in data:
            write(FORMAT1, {f"bundle/{Path(name).name}": data})


def record_nightly(project, release):
    for files, status in sample.NIGHTS:
        sample.advance(project, files)
        project.run("nightly", "nightly.yaml", status=status)
    report = project.root / "out/nightly"
    for file in (report / "history.json", *report.glob("logs/*/*")):
        keep(f"nightly/{file.relative_to(report)}", file.read_text(), project)
    latest = (report / "kits/tracked/latest").resolve()
    keep_kit(f"nightly/kits/tracked/{latest.name}", latest, project)


def record_edit(project, release):
    edit = project.root.parent / "edit"
    project.run("patch", "edit", "demo", "--dir", edit)
    keep("edit/commits", git(edit, "fast-export", "--all") + "\n", project)
    for name in ("config", "info/attributes", "kitbuild/series.json"):
        keep(f"edit/{name}", (edit / ".git" / name).read_text(), project)


def main(release):
    shutil.rmtree(FORMAT1, ignore_errors=True)
    for record in (record_interface, record_lock_and_kit, record_bundle, record_nightly, record_edit):
        with tempfile.TemporaryDirectory() as root:
            os.environ.update(
                PATH=sample.PATH,
                PYTHONPATH=str(release),
                KITBUILD_HOME=f"{root}/cache",
                KITBUILD_CONFIG=f"{root}/config.yaml",
                GIT_CONFIG_GLOBAL=os.devnull,
            )
            project = Project(f"{root}/project")
            sample.lay_out(project)
            record(project, release)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
