"""A project whose upstream is a shell script, so that a commit can break its build in any way."""

from kitbuild.commands.bisect.search import Question, bisect
from kitbuild.commands.compare.rounds import Limits
from kitbuild.core.events import Reporter
from kitbuild.engine.request import Request
from tests.support import commit, diff

RECIPE = """
    sources:
      app: {git: "UPSTREAM", ref: v1}
    prepare: []
    incremental: true
    build:
      - name: make
        in: app
        run: cat number >> "TALLY"; for part in *.sh; do . "./$part"; done
    artifacts:
      - {copy: app/*.txt, to: share}
    verify:
      - {name: answer, run: 'cat "$OUT/share/answer.txt"', expect: ^42$}
      - {name: speed, run: 'cat "$OUT/share/speed.txt"', figures: {gflops: "([0-9.]+)"}}
"""
WRONG = {"answer.txt": "41\n"}


def error(text, line=1):
    return f"echo 'src/a.c:{line}:5: error: {text}'; exit 1\n"


class BisectHarness:
    def __init__(self, project):
        self.project, self.events = project, []
        self.upstream, self.tally = project.root.parent / "upstream", project.root.parent / "tally"
        files = {"number": "0\n", "a.sh": "", "answer.txt": "42\n", "speed.txt": "100\n"}
        self.commits = [commit(self.upstream, files, "v1")]
        self.recipe()

    def recipe(self, old="", new="", address=None):
        text = RECIPE.replace(old, new).replace("TALLY", str(self.tally))
        self.project.recipe(text.replace("UPSTREAM", address or self.upstream.as_uri()))

    def history(self, count, changes):
        """Adds commits up to number `count`. `changes` has the files of some, by number."""
        for number in range(len(self.commits), count + 1):
            self.commits.append(commit(self.upstream, {"number": f"{number}\n", **changes.get(number, {})}))

    def series(self, *patches):
        """Each patch is a file's name, its old text and its new text."""
        self.recipe("prepare: []", "prepare: [{series: ours, in: app}]")
        files = {f"patches/ours/{number}.patch": diff(*each) for number, each in enumerate(patches, 1)}
        names = "".join(f"{name.rpartition('/')[2]}\n" for name in files)
        self.project.write({**files, "patches/ours/series": names})

    def bisect(self, recipe="demo", listener=None, offline=False, **keys):
        ends = {} if "series" in keys else {"source": "app", "good": "v1", "bad": "main"}
        question = Question(**{**ends, "limits": Limits(runs=3), **keys})
        request = Request(recipe, self.project.root, offline=offline)
        return bisect(request, question, Reporter(listener or self.events.append))

    def numbers(self, points):
        return [self.commits.index(each["commit"]) for each in points]

    def culprit(self, **keys):
        report = self.bisect(**keys)
        assert report["culprit"], report["problem"]
        return self.numbers([report["culprit"]])[0]

    def built(self):
        """The commits whose step has run since the last call."""
        numbers = list(map(int, self.tally.read_text().split())) if self.tally.exists() else []
        self.tally.unlink(missing_ok=True)
        return numbers
