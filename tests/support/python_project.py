"""A Python project that builds with no package from an index, unless it is told to."""

import json
import zipfile
from pathlib import Path


def files(requires=()):
    return {
        "pyproject.toml": f"[build-system]\nrequires = {json.dumps(list(requires))}\n"
        'build-backend = "backend"\nbackend-path = ["."]\n',
        "backend.py": Path(__file__).with_name("sample_backend.py").read_text(),
        "sample.py": "LEVEL = 0\n",
    }


def write(project, requires=()):
    project.write({f"recipes/demo/src/{name}": text for name, text in files(requires).items()})


def wheel_of(report):
    [wheel] = Path(report["kit"]).glob("wheels/*")
    return wheel


def module_in(report):
    """The text of sample.py in a kit's wheel."""
    with zipfile.ZipFile(wheel_of(report)) as wheel:
        return wheel.read(next(name for name in wheel.namelist() if name.endswith("/sample.py"))).decode()
