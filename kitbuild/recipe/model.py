"""The recipe format as types. The loader and the JSON Schema are both driven by them."""

import os
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Optional, TypeVar, Union

from msgspec import Meta, Struct, field

P = TypeVar("P", bound="Part")

FORMAT = 1
CONDITIONS = ("when", "unless")

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Name = Annotated[str, Meta(pattern=r"^\w[\w.+-]*$", description="a name of letters, digits and . _ + -")]
Identifier = Annotated[str, Meta(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$", description="a name like my_name")]
NeedName = Annotated[str, Meta(pattern=r"^\w[\w+-]*$", description="a name of letters, digits and _ + -")]
OptionPath = Annotated[str, Meta(pattern=r"^(\w[\w+-]*\.)*\w+$", description="an option, or NEED.OPTION")]
Text = Annotated[str, Meta(pattern=r"\S", description="some text")]
Sha256 = Annotated[str, Meta(pattern=r"^([0-9a-fA-F]{64})?$", description="64 hexadecimal digits")]
Commit = Annotated[str, Meta(pattern=r"^([0-9a-fA-F]{40})?$", description="a full commit id of 40 digits")]
# The reader recognizes these types by their `extra`.
Script = Annotated[str, Meta(extra={"is": "script"})]  # no ${name} is replaced
Regex = Annotated[str, Meta(extra={"is": "regex"})]
Versions = Annotated[str, Meta(extra={"is": "versions"})]  # ">=3.22,<4"
Seconds = Annotated[float, Meta(extra={"is": "duration"})]  # 90, 90s, 15m, 2h
RelativePath = Annotated[str, Meta(extra={"is": "inner"})]  # must stay inside its root directory
Conditional = Annotated[str, Meta(extra={"is": "conditional"})]  # text, or a `Value` with conditions
Condition = dict[str, list[str]]


class Part(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A mapping in a YAML file. Wherever a field's type is a list, the file may give one item alone."""

    # The key that identifies this kind of entry. With `shorthand`, a file may give only that key's value.
    kind: ClassVar[str] = ""
    shorthand: ClassVar[bool] = False
    unkeyed: ClassVar[tuple[str, ...]] = ()  # keys that cannot change a result; left out of cache keys


class Entry(Part, frozen=True, kw_only=True):
    """An item in a section of a recipe. `when` and `unless` can disable it."""

    unkeyed: ClassVar[tuple[str, ...]] = CONDITIONS

    when: Condition = {}
    unless: Condition = {}
    defined_in: str = ""  # the file that defines it; set by the reader, never by a recipe

    @property
    def base(self) -> Path:
        """The directory against which its relative paths are resolved."""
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
    """An entry of `options`: a value that the user can set with `-o NAME=VALUE`."""

    kind = "default"
    shorthand = True

    default: Optional[str] = None
    help: str = ""
    choices: Union[list[str], dict[str, dict[Identifier, str]], None] = None
    find: list[str] = []
    hint: str = ""  # where to get what `find` looks for
    path: bool = False  # a value from the command line is relative to the current directory

    @property
    def is_path(self) -> bool:
        return self.path or bool(self.find)


class Table(Part, frozen=True, kw_only=True):
    """An entry of `variables` that picks its value by that of another variable."""

    kind = "by"

    by: Identifier
    values: dict[str, str]
    default: Optional[str] = None
    former_option: Optional[Identifier] = None  # an option that it replaced, and that still picks the row

    @property
    def selector(self) -> str:
        return self.former_option or self.by


class Value(Entry, frozen=True, kw_only=True):
    """An argument or setting of a step that has its own conditions."""

    kind = "value"
    shorthand = True

    value: str


class PathEntry(Entry, frozen=True, kw_only=True):
    """An entry of `path`: a directory to add to PATH."""

    kind = "folder"
    shorthand = True

    directory: Text = field(name="folder")


class Activation(Entry, frozen=True, kw_only=True):
    """An entry of `activate`: a setup script that is sourced for its environment variables."""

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
    """Requires one of these target architectures."""

    kind = "arch"
    arch: list[str]


class Cpu(Part, frozen=True, kw_only=True):
    """The processor model and features of a `cpu` requirement."""

    kind = "flags"
    shorthand = True

    flags: list[str] = []
    implementer: str = ""
    part: list[str] = []


class CpuRequirement(Requirement, frozen=True, kw_only=True):
    """Requires a processor model or processor features."""

    kind = "cpu"
    cpu: Cpu


class ToolRequirement(Requirement, frozen=True, kw_only=True):
    """Requires a program on PATH."""

    kind = "tool"
    tool: Text
    version: Versions = ""
    match: Regex = ""  # must match the output of `--version`


class FileRequirement(Requirement, frozen=True, kw_only=True):
    """Requires a file or directory on the host."""

    kind = "file"
    file: Text


class LibraryRequirement(Requirement, frozen=True, kw_only=True):
    """Requires a library for the target architecture."""

    kind = "library"
    library: Text


class RpmRequirement(Requirement, frozen=True, kw_only=True):
    """Requires an installed RPM package."""

    kind = "rpm"
    rpm: Text
    version: Versions = ""


class MemoryRequirement(Requirement, frozen=True, kw_only=True):
    """Requires a minimum amount of memory."""

    kind = "memory_gb"
    memory_gb: float


class DiskRequirement(Requirement, frozen=True, kw_only=True):
    """Requires free disk space in the cache directory."""

    kind = "disk_gb"
    disk_gb: float


class OpenFilesRequirement(Requirement, frozen=True, kw_only=True):
    """Requires a minimum hard limit on open files."""

    kind = "open_files"
    open_files: Positive


class Compiles(Part, frozen=True, kw_only=True):
    """The test program of a `compiles` requirement."""

    name: str = ""  # what it tests, as `doctor` prints it
    language: Literal["c", "c++"] = "c++"
    code: str = ""  # by default, a program that uses the language's standard library
    flags: list[str] = []
    run: bool = False


class CompilesRequirement(Requirement, frozen=True, kw_only=True):
    """Requires that a test program compiles and, optionally, runs."""

    kind = "compiles"
    compiles: Compiles


class Source(Entry, frozen=True, kw_only=True):
    """An entry of `sources`."""

    unkeyed: ClassVar[tuple[str, ...]] = (*Entry.unkeyed, "license")

    license: str = ""


class GitSource(Source, frozen=True, kw_only=True):
    """A source from a git repository."""

    kind = "git"
    git: Text
    ref: str = ""
    commit: Commit = ""
    submodules: Optional[bool] = None  # by default they are left empty, with a warning
    lfs: Optional[bool] = None  # by default, fetched if the commit has Git LFS files
    describe: Optional[bool] = None  # by default, there is a .git if a build file asks git for the version


class DownloadedSource(Source, frozen=True, kw_only=True):
    """The base class of downloaded sources, which have a checksum."""

    sha256: Sha256 = ""
    only: list[str] = []


class UrlSource(DownloadedSource, frozen=True, kw_only=True):
    """An archive or single file that is downloaded from a URL."""

    kind = "url"
    url: Text
    strip: Optional[Count] = None  # by default, a single top-level directory is stripped
    unpack: Optional[bool] = None  # by default, decided by the file name
    inner: str = ""  # the archive to unpack, if the download only wraps it
    encoding: str = ""  # of the names in an archive that does not use UTF-8
    file: RelativePath = ""
    executable: bool = False


class PypiSource(DownloadedSource, frozen=True, kw_only=True):
    """A wheel or a source distribution from a Python package index."""

    kind = "pypi"
    pypi: Text
    sdist: bool = False
    platform: list[str] = []
    python: str = ""


class PathSource(Source, frozen=True, kw_only=True):
    """A local file or directory."""

    kind = "path"
    path: Text


class Need(Entry, frozen=True, kw_only=True):
    """An entry of `needs`: another recipe, whose kit is built first."""

    kind = "recipe"
    shorthand = True

    recipe: Text
    options: dict[OptionPath, str] = {}


class NamedEntry(Entry, frozen=True, kw_only=True):
    """An entry that an extending recipe can replace, remove, or put its own entries next to."""

    unkeyed = (*Entry.unkeyed, "name")

    name: str = ""
    before: str = ""
    after: str = ""


class Preparation(NamedEntry, frozen=True, kw_only=True):
    """An entry of `prepare` or `artifacts`."""


PATCH_OPTIONS = ("strip", "fuzz", "keep_modes", "exclude")


class PatchEntry(Preparation, frozen=True, kw_only=True):
    """The base class of the `prepare` entries that apply patches."""

    directory: RelativePath = field(default="", name="in")
    strip: Count = 1
    fuzz: Count = 0
    keep_modes: bool = False  # executable files stay executable
    exclude: list[str] = []

    def patch_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in PATCH_OPTIONS}


class Series(PatchEntry, frozen=True, kw_only=True):
    """Applies a patch series."""

    kind = "series"
    series: Text


class PatchFile(PatchEntry, frozen=True, kw_only=True):
    """Applies one patch file."""

    kind = "patch"
    patch: Text


class Copy(Preparation, frozen=True, kw_only=True):
    """Copies files into the prepared tree or into the kit."""

    kind = "copy"
    copy: Text
    to: RelativePath = ""
    exclude: list[str] = []
    rename: RelativePath = ""  # the new name of a single match


AnyPreparation = Union[Series, PatchFile, Copy]


class Command(NamedEntry, frozen=True, kw_only=True):
    """The base class of steps and checks."""

    unkeyed = (*NamedEntry.unkeyed, "timeout")

    directory: RelativePath = field(default="", name="in")
    env: dict[Identifier, str] = {}
    timeout: Optional[Seconds] = None
    network: bool = False  # allowed under --sandbox


class Step(Command, frozen=True, kw_only=True):
    """An entry of `build`."""


class RunStep(Step, frozen=True, kw_only=True):
    """A step that runs a bash script."""

    kind = "run"
    run: Script


class DefineStep(Step, frozen=True, kw_only=True):
    """A step that defines preprocessor macros for later steps."""

    kind = "define"
    define: dict[Identifier, str]


class CMake(Part, frozen=True, kw_only=True):
    """The settings of a `cmake` step."""

    source: Text
    build: RelativePath = "build"
    defines: dict[str, Conditional] = {}
    targets: list[str] = []
    generator: Literal["ninja", "make"] = "ninja"
    install: bool = False  # into ${OUT}


class CMakeStep(Step, frozen=True, kw_only=True):
    """A step that builds a CMake project."""

    kind = "cmake"
    cmake: CMake


class Make(Part, frozen=True, kw_only=True):
    """The settings of a `make` step. The step's `in` is the makefile's directory."""

    targets: list[str] = []
    variables: dict[str, Conditional] = {}
    install: bool = False  # into ${OUT}


class MakeStep(Step, frozen=True, kw_only=True):
    """A step that builds a project with a plain makefile."""

    kind = "make"
    make: Make


class Autotools(Part, frozen=True, kw_only=True):
    """The settings of an `autotools` step."""

    source: Text
    build: RelativePath = ""  # by default, the source directory
    args: list[Conditional] = []
    reconf: bool = False  # generate `configure` first
    install: bool = False  # into ${OUT}


class AutotoolsStep(Step, frozen=True, kw_only=True):
    """A step that builds a project with `configure` and make."""

    kind = "autotools"
    autotools: Autotools


class Meson(Part, frozen=True, kw_only=True):
    """The settings of a `meson` step."""

    source: Text
    build: RelativePath = "build"
    defines: dict[str, Conditional] = {}
    targets: list[str] = []
    install: bool = False  # into ${OUT}


class MesonStep(Step, frozen=True, kw_only=True):
    """A step that builds a Meson project."""

    kind = "meson"
    meson: Meson


class Bazel(Part, frozen=True, kw_only=True):
    """The settings of a `bazel` step."""

    unkeyed = ("memory_per_job_gb", "remote_cache", "remote_executor")

    targets: list[str]
    defines: dict[str, Conditional] = {}
    args: list[Conditional] = []
    program: str = "bazel"
    memory_per_job_gb: float = 2.0
    remote_cache: str = ""
    remote_executor: str = ""


class BazelStep(Step, frozen=True, kw_only=True):
    """A step that builds Bazel targets."""

    kind = "bazel"
    bazel: Bazel


class Venv(Part, frozen=True, kw_only=True):
    """The settings of a `venv` step."""

    python: str = ""
    install: list[str] = []


class VenvStep(Step, frozen=True, kw_only=True):
    """A step that creates a Python virtual environment."""

    kind = "venv"
    venv: Venv


class WheelBuild(Part, frozen=True, kw_only=True):
    """The settings of a `wheel` step."""

    source: Text
    python: str = ""
    settings: dict[str, list[str]] = {}  # for the build backend
    requires: list[str] = []  # added to the project's build requirements
    repair: bool = False
    revision: Count = 0  # the first number of the wheel's local version


class WheelStep(Step, frozen=True, kw_only=True):
    """A step that builds a Python project's wheel."""

    kind = "wheel"
    wheel: WheelBuild


class PackageFiles(Part, frozen=True, kw_only=True):
    """The settings of a `package_files` step."""

    name: Name
    version: Annotated[str, Meta(pattern=r"^[0-9]+(\.[0-9]+)*$", description="a version such as 1.2.3")]
    libraries: list[Name] = []  # by default, `name`
    description: str = ""
    include: list[RelativePath] = field(default_factory=lambda: ["include"])
    defines: list[Conditional] = []
    flags: list[Conditional] = []  # for both the compiler and the linker
    static_flags: str = ""
    static_dirs: list[Conditional] = []
    cmake: bool = True
    target: Annotated[str, Meta(pattern=r"^[\w.:+-]*$", description="a name like my::target")] = ""
    cxx_standard: Count = 0


class PackageFilesStep(Step, frozen=True, kw_only=True):
    """A step that writes pkg-config and CMake files for the kit's library."""

    kind = "package_files"
    package_files: PackageFiles


class Check(Command, frozen=True, kw_only=True):
    """An entry of `verify`."""


class Call(Entry, frozen=True, kw_only=True):
    """An entry of `calls`: a library function that the program must call."""

    kind = "function"
    function: Text
    library: Text
    min: Positive = 1
    origin: Literal["anywhere", "kit"] = field(default="anywhere", name="from")


class Figure(Part, frozen=True, kw_only=True):
    """An entry of `figures` in its long form."""

    match: Regex
    better: Literal["higher", "lower"] = "higher"


class ProgramCheck(Check, frozen=True, kw_only=True):
    """A check that runs a program."""

    expect: list[Regex] = []
    reject: list[Regex] = []
    calls: list[Call] = []
    figures: dict[str, Union[Regex, Figure]] = {}

    def figure(self, name: str) -> Figure:
        written = self.figures[name]
        return written if isinstance(written, Figure) else Figure(match=written)


class RunCheck(ProgramCheck, frozen=True, kw_only=True):
    """A check that runs a bash script."""

    kind = "run"
    run: Script


class Benchdnn(Part, frozen=True, kw_only=True):
    """The settings of a `benchdnn` check."""

    program: RelativePath
    args: list[Conditional]
    min_passed: Positive = 1
    implementation: Regex = ""
    perf: list[Conditional] = []  # the arguments of a second run, which times its problems


class BenchdnnCheck(ProgramCheck, frozen=True, kw_only=True):
    """A check that runs benchdnn, oneDNN's test program."""

    kind = "benchdnn"
    benchdnn: Benchdnn


class Elf(Part, frozen=True, kw_only=True):
    """The expected architecture, symbols and libraries of an ELF file."""

    file: RelativePath
    arch: str = ""
    exports: list[str] = []
    imports: list[str] = []
    needed: list[str] = []


class ElfCheck(Check, frozen=True, kw_only=True):
    """A check that inspects ELF files."""

    kind = "elf"
    elf: Elf


class Wheel(Part, frozen=True, kw_only=True):
    """The settings of a `wheel` check."""

    file: RelativePath
    python: str = ""  # 3.9: both the tag and the interpreter
    platform: str = ""
    elf: list[Elf] = []  # by their paths in the wheel
    install: list[str] = []  # extra packages for the new virtual environment
    run: Script = ""


class WheelCheck(ProgramCheck, frozen=True, kw_only=True):
    """A check that inspects a wheel and, optionally, installs and tests it."""

    kind = "wheel"
    wheel: Wheel


class Image(Part, frozen=True, kw_only=True):
    """The `image` section: settings for container images."""

    base: str = ""


class Audit(Part, frozen=True, kw_only=True):
    """The `audit` section."""

    allow: list[str] = []  # the rules to turn off


class Recipe(Part, frozen=True, kw_only=True):
    """A whole recipe file."""

    format: int
    name: Name
    extends: list[Text] = []
    remove: dict[str, list[Text]] = {}  # section -> names of inherited entries
    version: str = ""
    summary: str = ""
    license: str = ""  # of the kit's files, as an SPDX expression
    options: dict[Identifier, Option] = {}
    variables: dict[Identifier, Union[str, Table]] = {}
    requires: list[Requirement] = []
    needs: dict[NeedName, Need] = {}
    sources: dict[Name, Source] = {}
    prepare: list[AnyPreparation] = []
    env: dict[Identifier, str] = {}
    path: list[PathEntry] = []
    activate: list[Activation] = []
    incremental: bool = False
    build: list[Step] = []
    artifacts: list[Copy] = []
    verify: list[Check] = []
    audit: Audit = Audit()
    image: Image = Image()

    @property
    def former_options(self) -> set[str]:
        tables = (each for each in self.variables.values() if isinstance(each, Table))
        return {table.former_option for table in tables if table.former_option}
