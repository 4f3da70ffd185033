"""The `wheel` check."""

from __future__ import annotations

import fnmatch
import glob
import re
from pathlib import Path
from typing import TYPE_CHECKING

from kitbuild.checks import program, script
from kitbuild.checks.elf import check_binaries, files_matching
from kitbuild.checks.outcome import Findings, Outcome, failure
from kitbuild.checks.output import Output
from kitbuild.core.arch import ARCHES, normal_arch
from kitbuild.core.errors import BuildError, SourceError
from kitbuild.core.files import remove
from kitbuild.formats import elf, wheels
from kitbuild.recipe.model import Elf, ToolRequirement, Wheel, WheelCheck
from kitbuild.runtime import venvs
from kitbuild.runtime.context import StepContext
from kitbuild.runtime.kind import PythonEnv

if TYPE_CHECKING:
    from zipfile import ZipFile

    from packaging.tags import Tag

_MAX_SHOWN = 20


class WheelKind(program.ProgramKind[WheelCheck]):
    """Checks a wheel's tags, RECORD and libraries, then runs a script in a new virtual environment.

    Example: {wheel: {file: "*.whl", run: python -c "import demo"}}
    """

    def required_tools(self, check: WheelCheck) -> list[ToolRequirement]:
        return [venvs.requirement(check.wheel.python)] if self.python_env(check).needs_packages else []

    def python_env(self, check: WheelCheck) -> PythonEnv:
        wheel = check.wheel
        return PythonEnv(wheel.python, wheel.install, bool(wheel.run or wheel.install), wheel.file)

    def run(self, check: WheelCheck, kit: Path, context: StepContext) -> Outcome:
        wanted = check.wheel
        reads_output = check.expect or check.reject or check.calls or check.figures
        if (wanted.run or reads_output) and script.is_empty(wanted.run):
            return failure("the wheel's `run` script has no command, so it tests nothing")
        names = files_matching(kit, wanted.file)
        if len(names) != 1 or not (kit / names[0]).is_file():
            return failure(
                f"'{wanted.file}' must match one wheel in the kit; it matches {', '.join(names) or 'none'}"
            )
        path = kit / names[0]
        findings = Findings(details={"wheel": names[0]})
        try:
            _inspect(wanted, path, context, findings)
            if findings.problems:
                return findings.outcome()
            if context.kit_installed and wanted.run:
                findings.proved = []
                program.run(check, kit, context, context.script(wanted.run), findings, subject="the script")
            elif not context.kit_installed and (wanted.run or wanted.install):
                _install_and_run(check, path, kit, context, findings)
        except (BuildError, SourceError) as error:
            findings.problems += [error.message, error.hint]
        return findings.outcome()


def _inspect(wanted: Wheel, path: Path, context: StepContext, findings: Findings) -> None:
    from packaging.tags import parse_tag
    from packaging.utils import parse_wheel_filename

    arch = next((arch for arch in ARCHES if normal_arch(wanted.platform).endswith(arch)), context.env["ARCH"])
    unpacked = context.scratch / ".binaries"
    with wheels.opened(path) as wheel:
        try:
            tags = parse_wheel_filename(path.name)[3]
            declared = {tag for text in wheels.fields(wheel, "WHEEL", "Tag") for tag in parse_tag(text)}
        except ValueError as error:
            raise wheels.BadWheel(path, error) from None
        faults = wheels.record_errors(wheel)
        binaries = _unpack_binaries(wheel, unpacked)
    findings.details["tags"] = sorted(map(str, tags))
    problems = _tag_problems(wanted, tags, arch, has_binaries=bool(binaries))
    # Packagers often rename a wheel from linux to manylinux, which is harmless. Reject other renames.
    if _normalized_tags(tags) != _normalized_tags(declared):
        problems.append(
            f"was renamed: its WHEEL file says {', '.join(sorted(map(str, declared))) or 'no tag'}"
        )
    findings.problems += [f"{path.name} {problem}" for problem in problems] + faults[:_MAX_SHOWN]
    if len(faults) > _MAX_SHOWN:
        findings.problems.append(f"RECORD is wrong for {len(faults) - _MAX_SHOWN} more files")
    findings.proved.append(f"{path.name}: tags and RECORD are right")

    inside = Findings()
    for name, magic in binaries.items():
        if magic == elf.ELF_MAGIC:
            check_binaries(Elf(file=glob.escape(name)), unpacked, "the wheel", arch, inside)
    for library in wanted.elf:
        check_binaries(library, unpacked, "the wheel", arch, inside)
    findings.problems += dict.fromkeys(inside.problems)
    findings.details["binaries"] = len(binaries)
    remove(unpacked)


def _unpack_binaries(wheel: ZipFile, directory: Path) -> dict[str, bytes]:
    """Extracts ELF files and static libraries. Maps each path in `directory` to its magic number."""
    binaries = {}
    for member in wheel.infolist():
        with wheel.open(member) as file:
            start = file.read(len(elf.ARCHIVE_MAGIC))
        for magic in (elf.ELF_MAGIC, elf.ARCHIVE_MAGIC):
            if start.startswith(magic):
                binaries[str(Path(wheel.extract(member, directory)).relative_to(directory))] = magic
    return binaries


def _normalized_tags(tags: set[Tag] | frozenset[Tag]) -> set[tuple[str, str, str]]:
    return {(tag.interpreter, tag.abi, _arch_of(tag)) for tag in tags}


def _arch_of(tag: Tag) -> str:
    return re.sub(r"^(manylinux(_\d+_)?\d+|linux)_", "", tag.platform)


def _tag_problems(wanted: Wheel, tags: frozenset[Tag], arch: str, has_binaries: bool) -> list[str]:
    problems = []
    if wanted.python and not _supports_python(tags, wanted.python):
        problems.append(
            f"is for {', '.join(sorted({t.interpreter for t in tags}))}, not Python {wanted.python}"
        )
    if wanted.platform and normal_arch(wanted.platform) not in ARCHES:
        suits = any(fnmatch.fnmatch(tag.platform, wanted.platform) for tag in tags)
    else:
        anywhere = not has_binaries and not wanted.platform
        suits = any(_arch_of(tag) == arch or (anywhere and tag.platform == "any") for tag in tags)
    if not suits:
        platforms = ", ".join(sorted({tag.platform for tag in tags}))
        problems.append(f"has the platform tag {platforms}, not {wanted.platform or arch}")
    return problems


def _supports_python(tags: frozenset[Tag], python: str) -> bool:
    from packaging.tags import compatible_tags, cpython_tags

    version = [int(number) for number in re.findall(r"\d+", python)[:2]]
    if len(version) < 2:
        return any(tag.interpreter[2:].startswith(python) for tag in tags)
    name, platforms = f"cp{version[0]}{version[1]}", [tag.platform for tag in tags]
    installable = [*cpython_tags(version, [name], platforms), *compatible_tags(version, name, platforms)]
    return not tags.isdisjoint(installable)


def _install_and_run(
    check: WheelCheck, path: Path, kit: Path, context: StepContext, findings: Findings
) -> None:
    environment = venvs.Environment(context.scratch / ".venv", check.wheel.python, context)
    interpreter, arch = environment.interpreter, context.env["ARCH"]
    if interpreter.arch != arch:
        findings.problems.append(
            f"a wheel for {arch} cannot be installed or run here: this Python is for {interpreter.arch}"
        )
        return
    output = Output.from_end(context.log)
    ended = environment.create(with_pip=False)
    if ended.ok:
        of_needs = [str(each) for each in sorted(kit.glob(f"{wheels.OF_NEEDS}/*.whl")) if each != path]
        ended = environment.install([*of_needs, str(path), *check.wheel.install], kit)
    if not ended.ok:
        errors = [line for line in output.lines() if line.lower().startswith("error")]
        cause = (
            errors[-1]
            if errors and not ended.timed_out
            else f"pip {program.describe_exit(ended, check.timeout)}"
        )
        findings.problems.append(f"{path.name} does not install on Python {interpreter.version}: {cause}")
        return
    findings.details["python"] = interpreter.version
    findings.proved = [f"{path.name} installs on Python {interpreter.version}"]
    if check.wheel.run:
        env = venvs.activated(environment.directory, context.env)
        # A user who installs the wheel does not have the kit's libraries.
        directories = context.env.get("LD_LIBRARY_PATH", "").split(":")
        env["LD_LIBRARY_PATH"] = ":".join(each for each in directories if not Path(each).is_relative_to(kit))
        program.run(
            check, kit, context, context.script(check.wheel.run), findings, subject="the script", env=env
        )
