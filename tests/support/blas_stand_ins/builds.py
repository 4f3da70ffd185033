"""What the tests of the three BLAS recipes share."""

import json
import os
import platform
import shlex
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from kitbuild.recipe import loader, plan
from tests.support import ROOT, Project, write

without_vendor_parts = pytest.mark.skipif(
    any(map(os.path.exists, ["/usr/local/kml", "/opt/HPCKit"])), reason="this host has KML"
)
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="on aarch64 the native tests cover this")


class SharingProject(Project):
    """Keeps one cache across tests, so that they share downloads and compiles."""

    def __init__(self, root, home):
        super().__init__(root)
        self.home = home

    def start(self, *args, env=None, **options):
        ours = {"KITBUILD_HOME": str(self.home), "KITBUILD_CONFIG": str(self.root / "config.yaml")}
        return super().start(*args, env={**ours, **(env or {})}, **options)


def options(**values):
    return [word for name, value in values.items() for word in ("-o", f"{name}={value}")]


def resolved_options(recipe, **given):
    loaded = loader.load(ROOT / "recipes" / recipe / "recipe.yaml")
    given = {name: str(value) for name, value in given.items()}
    return plan.resolve(loaded, given, arch="aarch64", host_arch="aarch64").options


def copy_of_recipe(name, directory, old, new, part=""):
    """The path of a shipped recipe with one edit, to itself or to a part that it extends."""
    shutil.copytree(ROOT / "recipes", directory)
    file = directory / name / "recipe.yaml"
    edited = directory / f"parts/{part}.yaml" if part else file
    assert old in edited.read_text()
    edited.write_text(edited.read_text().replace(old, new))
    return file


def checks_of(report):
    return {check["name"]: check for check in report.get("error", report)["checks"]}


def failed(report):
    """Each failed check, with its problems as one text."""
    return {
        name: " ".join(each["problems"]) for name, each in checks_of(report).items() if not each["passed"]
    }


def missing(report):
    return "\n".join(f"{each['wanted']} {each['hint']}" for each in report["error"]["missing"])


def files_of(report):
    return json.loads(Path(report["kit"], "manifest.json").read_text())["files"]


def tool(name):
    """cmake comes with the test extras, whose directory need not be on PATH."""
    path = shutil.which(name, path=os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]))
    assert path, f"this test needs {name}"
    return path


def output_of(*command, cwd=None, env=None):
    clean = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    done = subprocess.run(
        list(map(str, command)), cwd=cwd, env={**clean, **(env or {})}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pkg_config(kit, package, *arguments):
    env = {"PKG_CONFIG_PATH": str(kit / "lib/pkgconfig")}
    return shlex.split(output_of(tool("pkg-config"), *arguments, package, env=env))


def consumers(kit, package, target, file, *flags):
    """Builds a source file against the kit, with pkg-config and with CMake, and returns both programs."""
    directory, is_c = file.parent, file.suffix == ".c"
    found = pkg_config(kit, package, "--cflags", "--libs")
    output_of("cc" if is_c else "c++", file, *found, *flags, "-o", "with-pkg-config", cwd=directory)
    quoted = " ".join(f'"{flag}"' for flag in flags)
    lists = f"""
        cmake_minimum_required(VERSION 3.16)
        project(outside {"C" if is_c else "CXX"})
        find_package({package} {pkg_config(kit, package, "--modversion")[0]} CONFIG REQUIRED)
        add_executable(with-cmake {file.name})
        target_compile_options(with-cmake PRIVATE {quoted})
        target_link_libraries(with-cmake {target} {quoted})
    """
    write(directory, {"CMakeLists.txt": lists})
    output_of(tool("cmake"), "-S", ".", "-B", "build", f"-DCMAKE_PREFIX_PATH={kit}", cwd=directory)
    output_of(tool("cmake"), "--build", "build", cwd=directory)
    return [directory / "with-pkg-config", directory / "build/with-cmake"]


def rebuilt_elsewhere(directory, recipe, *arguments):
    """The files of a build with another project, cache, umask and job count."""
    project = SharingProject(directory / "another project", directory / "another cache")
    process = project.start("build", recipe, "--json", "-j", 1, *arguments, umask=0o077)
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return files_of(json.loads(stdout))
