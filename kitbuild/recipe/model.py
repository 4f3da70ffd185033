"""The recipe format as types. The loader and the JSON Schema are both driven by them."""

import os
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Optional, TypeVar, Union

from msgspec import Meta, Struct, field

P = TypeVar("P", bound="Part")

FORMAT = 1
CONDITIONS = ("when", "unless")

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Name = Annotated[str, Meta(pattern=r"^\w[\w.+-]*$", description="a name of letters, digits and . _ + -")]
Identifier = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", description="a name like my_name")]
Text = Annotated[str, Meta(pattern=r"\S", description="some text")]
Sha256 = Annotated[str, Meta(pattern=r"^([0-9a-fA-F]{64})?$", description="64 hexadecimal digits")]
Commit = Annotated[str, Meta(pattern=r"^([0-9a-fA-F]{40})?$", description="a full commit id of 40 digits")]
# The loader knows these by their `extra`.
Script = Annotated[str, Meta(extra={"is": "script"})]  # no ${name} is replaced
Regex = Annotated[str, Meta(extra={"is": "regex"})]
Versions = Annotated[str, Meta(extra={"is": "versions"})]  # ">=3.22,<4"
Seconds = Annotated[float, Meta(extra={"is": "duration"})]  # 90, 90s, 15m, 2h
Inner = Annotated[str, Meta(extra={"is": "inner"})]  # relative, and never above its root
Condition = dict[str, list[str]]


class Part(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A mapping in a YAML file. Wherever a field's type is a list, the file may give one item alone."""

    # The key that tells this kind of entry from its siblings; `shorthand` lets a bare text stand for it.
    kind: ClassVar[str] = ""
    shorthand: ClassVar[bool] = False
    unkeyed: ClassVar[tuple[str, ...]] = ()  # keys that cannot change a result, so no cache key holds them


class Entry(Part, frozen=True, kw_only=True):
    """An item of a recipe's section, which conditions can switch off."""

    unkeyed: ClassVar[tuple[str, ...]] = CONDITIONS

    when: Condition = {}
    unless: Condition = {}
    defined_in: str = ""  # the file that wrote it; the reader sets this, and a recipe cannot

    @property
    def base(self) -> Path:
        """The directory at which its relative paths start."""
        return Path(self.defined_in).parent

    def locate(self, path: str) -> Path:
        return self.base / os.path.expanduser(path)


def kinds_of(base: type[P]) -> list[type[P]]:
    """The kinds of a base class such as Step: its subclasses that state a `kind`, at any depth."""
    return [
        kind
        for child in base.__subclasses__()
        for kind in ([child] if "kind" in vars(child) else kinds_of(child))
    ]


class Option(Part, frozen=True, kw_only=True):
    kind = "default"
    shorthand = True

    default: Optional[str] = None
    help: str = ""
    choices: Union[list[str], dict[str, dict[Identifier, str]], None] = None
    find: list[str] = []
    hint: str = ""  # where to get what `find` looks for
    path: bool = False  # a relative value from the command line means the current directory

    @property
    def is_path(self) -> bool:
        return self.path or bool(self.find)


class PathEntry(Entry, frozen=True, kw_only=True):
    kind = "folder"
    shorthand = True

    directory: Text = field(name="folder")


class Activation(Entry, frozen=True, kw_only=True):
    kind = "script"
    shorthand = True

    script: Text
    args: list[str] = []
    hint: str = ""


class Requirement(Entry, frozen=True, kw_only=True):
    """An entry of `requires`."""

    hint: str = ""
    dnf: list[str] = []
    apt: list[str] = []
    runtime: bool = False  # the finished kit needs it too
    stage: Literal["build", "verify"] = field(default="build", name="for")


class ArchRequirement(Requirement, frozen=True, kw_only=True):
    kind = "arch"
    arch: list[str]


class Cpu(Part, frozen=True, kw_only=True):
    kind = "flags"
    shorthand = True

    flags: list[str] = []
    implementer: str = ""
    part: list[str] = []


class CpuRequirement(Requirement, frozen=True, kw_only=True):
    kind = "cpu"
    cpu: Cpu


class ToolRequirement(Requirement, frozen=True, kw_only=True):
    kind = "tool"
    tool: Text
    version: Versions = ""
    match: Regex = ""  # on what `--version` prints


class FileRequirement(Requirement, frozen=True, kw_only=True):
    kind = "file"
    file: Text


class LibraryRequirement(Requirement, frozen=True, kw_only=True):
    kind = "library"
    library: Text


class RpmRequirement(Requirement, frozen=True, kw_only=True):
    kind = "rpm"
    rpm: Text
    version: Versions = ""


class MemoryRequirement(Requirement, frozen=True, kw_only=True):
    kind = "memory_gb"
    memory_gb: float


class DiskRequirement(Requirement, frozen=True, kw_only=True):
    kind = "disk_gb"
    disk_gb: float


class OpenFilesRequirement(Requirement, frozen=True, kw_only=True):
    kind = "open_files"
    open_files: Positive


class Compiles(Part, frozen=True, kw_only=True):
    name: str = ""  # what it shows, for `doctor`
    language: Literal["c", "c++"] = "c++"
    code: str = ""  # by default, a program that uses the language's library
    flags: list[str] = []
    run: bool = False


class CompilesRequirement(Requirement, frozen=True, kw_only=True):
    kind = "compiles"
    compiles: Compiles


class Source(Entry, frozen=True, kw_only=True):
    """An entry of `sources`."""


class GitSource(Source, frozen=True, kw_only=True):
    kind = "git"
    git: Text
    ref: str = ""
    commit: Commit = ""
    submodules: bool = False


class Archived(Source, frozen=True, kw_only=True):
    sha256: Sha256 = ""
    only: list[str] = []


class UrlSource(Archived, frozen=True, kw_only=True):
    kind = "url"
    url: Text
    strip: Optional[Count] = None  # by default, a single top directory is dropped
    unpack: Optional[bool] = None  # by default, as the file's name says
    file: Inner = ""
    executable: bool = False


class PypiSource(Archived, frozen=True, kw_only=True):
    kind = "pypi"
    pypi: Text
    platform: list[str] = []
    python: str = ""


class PathSource(Source, frozen=True, kw_only=True):
    kind = "path"
    path: Text


class Preparation(Entry, frozen=True, kw_only=True):
    """An entry of `prepare` or `artifacts`."""

    unkeyed = (*Entry.unkeyed, "name")

    name: str = ""


class Patching(Preparation, frozen=True, kw_only=True):
    directory: Inner = field(default="", name="in")
    strip: Count = 1
    fuzz: Count = 0
    keep_modes: bool = False  # files that were executable stay so


class Series(Patching, frozen=True, kw_only=True):
    kind = "series"
    series: Text


class PatchFile(Patching, frozen=True, kw_only=True):
    kind = "patch"
    patch: Text


class Copy(Preparation, frozen=True, kw_only=True):
    kind = "copy"
    copy: Text
    to: Inner = ""
    exclude: list[str] = []
    rename: Inner = ""  # the new name of a single match


AnyPreparation = Union[Series, PatchFile, Copy]


class Command(Entry, frozen=True, kw_only=True):
    """What steps and checks have in common."""

    unkeyed = (*Entry.unkeyed, "name", "timeout")

    name: str = ""
    directory: Inner = field(default="", name="in")
    env: dict[Identifier, str] = {}
    timeout: Optional[Seconds] = None
    network: bool = False  # allowed under --sandbox


class Step(Command, frozen=True, kw_only=True):
    """An entry of `build`."""


class RunStep(Step, frozen=True, kw_only=True):
    kind = "run"
    run: Script


class DefineStep(Step, frozen=True, kw_only=True):
    kind = "define"
    define: dict[Identifier, str]


class CMake(Part, frozen=True, kw_only=True):
    source: Text
    build: Inner = "build"
    defines: dict[str, str] = {}
    targets: list[str] = []
    generator: Literal["ninja", "make"] = "ninja"
    install: bool = False  # into ${OUT}


class CMakeStep(Step, frozen=True, kw_only=True):
    kind = "cmake"
    cmake: CMake


class Bazel(Part, frozen=True, kw_only=True):
    unkeyed = ("memory_per_job_gb", "remote_cache", "remote_executor")

    targets: list[str]
    defines: dict[str, str] = {}
    args: list[str] = []
    program: str = "bazel"
    memory_per_job_gb: float = 2.0
    remote_cache: str = ""
    remote_executor: str = ""


class BazelStep(Step, frozen=True, kw_only=True):
    kind = "bazel"
    bazel: Bazel


class Venv(Part, frozen=True, kw_only=True):
    python: str = ""
    install: list[str] = []


class VenvStep(Step, frozen=True, kw_only=True):
    kind = "venv"
    venv: Venv


class Check(Command, frozen=True, kw_only=True):
    """An entry of `verify`."""


class Call(Part, frozen=True, kw_only=True):
    function: Text
    library: Text
    min: Positive = 1


class ProgramCheck(Check, frozen=True, kw_only=True):
    """A check that runs a program."""

    expect: list[Regex] = []
    reject: list[Regex] = []
    calls: list[Call] = []
    figures: dict[str, Regex] = {}  # name -> expression whose group is a speed; higher is better


class RunCheck(ProgramCheck, frozen=True, kw_only=True):
    kind = "run"
    run: Script


class Benchdnn(Part, frozen=True, kw_only=True):
    program: Inner
    args: list[str]
    min_passed: Positive = 1
    implementation: Regex = ""


class BenchdnnCheck(ProgramCheck, frozen=True, kw_only=True):
    kind = "benchdnn"
    benchdnn: Benchdnn


class Elf(Part, frozen=True, kw_only=True):
    file: Inner
    arch: str = ""
    exports: list[str] = []
    imports: list[str] = []
    needed: list[str] = []


class ElfCheck(Check, frozen=True, kw_only=True):
    kind = "elf"
    elf: Elf


class Wheel(Part, frozen=True, kw_only=True):
    file: Inner
    python: str = ""  # 3.9: both the tag and the interpreter
    platform: str = ""
    elf: list[Elf] = []  # by their paths in the wheel
    install: list[str] = []  # more packages for the fresh environment
    run: Script = ""


class WheelCheck(ProgramCheck, frozen=True, kw_only=True):
    kind = "wheel"
    wheel: Wheel


class Image(Part, frozen=True, kw_only=True):
    base: str = ""


class Recipe(Part, frozen=True, kw_only=True):
    format: int
    name: Name
    version: str = ""
    summary: str = ""
    options: dict[Identifier, Option] = {}
    variables: dict[Identifier, str] = {}
    requires: list[Requirement] = []
    sources: dict[Name, Source] = {}
    prepare: list[AnyPreparation] = []
    env: dict[Identifier, str] = {}
    path: list[PathEntry] = []
    activate: list[Activation] = []
    incremental: bool = False
    build: list[Step] = []
    artifacts: list[Copy] = []
    verify: list[Check] = []
    image: Image = Image()
