"""A project with a patch series, for tests of the patch commands."""

import io
import tarfile
import zipfile

from kitbuild.commands.patch.check import check
from kitbuild.commands.patch.edit import edit
from kitbuild.commands.patch.rebase import rebase
from kitbuild.commands.patch.save import save
from kitbuild.core.events import Reporter
from kitbuild.engine.request import Request
from kitbuild.trees.disk import scan
from tests.support import commit, diff, git, write
from tests.support.patching_harness import numbered

TEXT = numbered(40)
UPSTREAM = {"f": TEXT, "g": TEXT, "h": TEXT, "run.sh": "#!/bin/sh\n"}
MAIL = (
    "From: =?UTF-8?q?=E5=BC=A0=E4=B8=89?= <zhang@example.org>\nDate: Tue, 2 Jan 2024 03:04:05 +0800\n"
    "Subject: [PATCH 1/3] Change\n line ten\n\nBecause of 鲲鹏.\n---\n f | 2 +-\n\n"
)
PATCHES = {
    "one.patch": MAIL + diff("f", TEXT, numbered(40, l10="ten")),
    "sub/two.diff": "# 第二个\r\n" + diff("g", TEXT, numbered(40, l20="twenty")).replace("\n", "\r\n"),
    "three.patch": diff("h", TEXT, numbered(40, l30="thirty")).replace("a/h", "h").replace("b/h", "h"),
}
SERIES = "# About the series\none.patch\n\n# About two\nsub/two.diff\nthree.patch -p0  # old style\n"


def files_in(directory):
    return {path: entry for path, entry in scan(directory).index().items() if not path.startswith(".git/")}


class PatchCommands:
    """A project with one git source and a series of three patches, driven in this process."""

    def __init__(self, project, root):
        self.project, self.root = project, root
        self.upstream, self.dir = root / "upstream", root / "编辑 dir"
        self.series = project.root / "patches/demo"
        self.events = []
        self.reporter = Reporter(self.events.append)
        commit(self.upstream, UPSTREAM, "v1")
        self.recipe()
        project.write({f"patches/demo/{name}": text for name, text in {**PATCHES, "series": SERIES}.items()})

    def recipe(self, prepare="[{series: demo, in: app}]", source=None, more=""):
        source = source or f'{{git: "{self.upstream}", ref: v1}}'
        self.project.recipe(
            f"sources:\n  app: {source}\n{more}prepare: {prepare}\nartifacts: [{{copy: app}}]\n"
        )

    def archive(self, name, files):
        path = self.root / name
        if name.endswith(".whl"):
            with zipfile.ZipFile(path, "w") as wheel:
                for member, text in files.items():
                    wheel.writestr(member, text)
            return path
        with tarfile.open(path, "w:gz") as tar:
            for member, text in files.items():
                info = tarfile.TarInfo(f"app-1/{member}")
                info.size = len(text)
                tar.addfile(info, io.BytesIO(text.encode()))
        return path

    def request(self, **fields):
        return Request("demo", project=self.project.root, **fields)

    def check(self, **fields):
        return check(self.request(**fields), self.reporter)

    def verdicts(self, **fields):
        return [patch["verdict"] for patch in self.check(**fields)["patches"]]

    def edit(self, series=None, within=None, **fields):
        return edit(self.request(**fields), self.reporter, self.dir, series, within)

    def record(self, files, message, *flags):
        write(self.dir, files)
        git(self.dir, "add", "-A")
        git(self.dir, "commit", "-q", "-m", message, *flags)

    def amend(self, revision, files):
        self.record(files, "fixup! " + git(self.dir, "log", "-1", "--format=%s", revision))
        git(self.dir, "-c", "sequence.editor=true", "rebase", "-qi", "--autosquash", "upstream")

    def run(self, command, *arguments, status=0):
        """What the real command prints with --json."""
        return self.project.run("patch", command, "demo", *arguments, "--json", status=status).json

    def refusal(self, command, *arguments, status=2):
        """The message and hint of a command that fails, and so must write nothing."""
        before = scan(self.project.root).index()
        error = self.run(command, *arguments, status=status)["error"]
        assert scan(self.project.root).index() == before
        return f"{error['message']} {error['hint']}"

    def built(self, recipe="demo", *flags):
        """The prepared files, with their modes."""
        self.project.build("--out", self.root / "kit", *flags, recipe=recipe)
        return files_in(self.root / "kit/app")

    def fork(self):
        git(self.root, "clone", "-q", self.upstream, "fork")
        return self.root / "fork"

    def save(self, **options):
        report = save(self.dir, self.reporter, **options)
        return {patch["name"]: patch["status"] for patch in report["patches"]}

    def rebase(self, files, **options):
        commit(self.upstream, files, "v2")
        return rebase(self.request(refs={"app": "v2"}), self.reporter, self.dir, **options)

    def saved(self):
        files = (path for path in self.series.rglob("*") if path.is_file())
        return {str(path.relative_to(self.series)): path.read_bytes() for path in files}

    @property
    def warnings(self):
        return "\n".join(event.text for event in self.events if event.kind == "warning")
