"""A project with one small recipe on a real git upstream, and a nightly to run in it."""

import json
import shutil
import textwrap
import time

from kitbuild.commands.nightly import matrix, night
from kitbuild.core.events import Reporter
from kitbuild.core.report import finished
from tests.support import commit, diff

TEXT = "one\ntwo\nthree\n"
RECIPE = """
    options:
      flavour: {default: plain, choices: [plain, sweet, sour]}
    sources:
      app: {git: "UPSTREAM", ref: v1}
    prepare:
      - {series: fixes, in: app}
    build:
      - name: make
        in: app
        run: bash -eu make.sh "$flavour"
    artifacts:
      - {copy: app/*.txt, to: share}
    verify:
      - name: speed
        run: cat "$OUT/share/speed.txt"
"""
TRACKED = "builds: [{recipe: demo, track: {app: main}}]\n"
FLAVOURS = "builds: [{recipe: demo, matrix: {flavour: [plain, sweet]}, track: {app: main}}]\n"


class NightlyHarness:
    def __init__(self, project):
        self.project = project
        self.upstream = project.root.parent / "upstream"
        self.report = project.root.parent / "夜间 report"
        self.file = project.root / "nightly.yaml"
        self.tally = project.root.parent / "tally"
        self.events, self.started = [], []
        self.first = self.commit(
            {"text.txt": TEXT, "speed.txt": "100 GFLOPS\n", "make.sh": self.script("")}, "v1"
        )
        project.recipe(RECIPE.replace("UPSTREAM", self.upstream.as_uri()))
        self.patch("two", "TWO")
        self.configure(TRACKED)

    def add_figure(self):
        """Each night with a new kit then compares speeds, which takes time."""
        recipe = self.project.root / "recipes/demo/recipe.yaml"
        recipe.write_text(recipe.read_text() + '    figures: {gflops: "([0-9.]+) GFLOPS"}\n')

    def script(self, more):
        return f'echo "$1" >> "{self.tally}"\necho "$1" > flavour.txt\n{more}\n'

    def commit(self, files, tag=None):
        return commit(self.upstream, files, tag)

    def make(self, more):
        """Upstream's build script gains these lines."""
        return self.commit({"make.sh": self.script(more)})

    def patch(self, old, new):
        patch = diff("text.txt", TEXT, TEXT.replace(old, new))
        self.project.write({"patches/fixes/series": "upper.patch\n", "patches/fixes/upper.patch": patch})

    def configure(self, body):
        self.project.write({"nightly.yaml": f"format: 1\n{textwrap.dedent(body)}"})

    def load(self):
        return matrix.load(self.file, self.project.root)

    def night(self, status=0, listener=None):
        self.events = []
        report = finished(night.run(self.load(), self.report, Reporter(listener or self.events.append)))
        assert report["exit_code"] == status, [build["failure"] for build in report["builds"]]
        return report

    def build(self, status=0):
        """Runs a night of one build."""
        (build,) = self.night(status)["builds"]
        return build

    def arguments(self, *more):
        return ["nightly", self.file, "--report", self.report, *more]

    def start(self, *more):
        self.started.append(self.project.start(*self.arguments(*more)))
        return self.started[-1]

    def json(self, name):
        return json.loads((self.report / name).read_text(encoding="utf-8"))

    @property
    def steps_run(self):
        return self.tally.read_text().split() if self.tally.exists() else []

    @property
    def warnings(self):
        return [event.text for event in self.events if event.kind == "warning"]

    def kits(self, build="demo"):
        directory = self.report / "kits" / build
        return sorted(f"kits/{build}/{path.name}" for path in directory.iterdir() if path.name != "latest")

    def all_text(self):
        return b"".join(path.read_bytes() for path in self.report.rglob("*") if path.is_file()).decode()


def statuses(report):
    return {build["name"]: build["status"] for build in report["builds"]}


def texts(build):
    return [change["text"] for change in build["changes"]]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen"
        time.sleep(0.05)
    return found


def tool(name, *more_places):
    found = shutil.which(name) or next(
        filter(None, (shutil.which(name, path=each) for each in more_places)), None
    )
    assert found, f"this test needs {name}"
    return found
