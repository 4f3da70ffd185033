"""Whatever has happened to a project and its cache, a kit that is called exact equals a clean build's.

A long run: HISTORIES=2000 pytest -s tests/engine/test_histories.py; FIRST_SEED=N repeats one that failed.
"""

import json
import multiprocessing
import os
import random
import shutil
import subprocess
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import kitbuild
from kitbuild.commands.shell import shell
from kitbuild.core.events import Reporter
from kitbuild.engine.request import Request
from tests.support import diff, write

# Like a real compiler, it has written a part of its output when something goes wrong.
COMPILE = """\
#!/bin/sh
out=$1; shift
echo VERSION "$@" > $out
sh ROOT/fault || exit
cat "$1" >> $out
"""
APP = {
    "Makefile": "all: a.o b.o\n%.o: %.txt\n\t$(TOOL) $@ $< $(FLAG)\n",
    "CMakeLists.txt": """cmake_minimum_required(VERSION 3.15)
        project(app NONE)
        foreach(name a b)
          add_custom_command(OUTPUT c${name}.o COMMAND ${TOOL} c${name}.o ../app/${name}.txt ${FLAG}
                             DEPENDS ${name}.txt)
          install(FILES ${CMAKE_BINARY_DIR}/c${name}.o DESTINATION .)
        endforeach()
        add_custom_target(objects ALL DEPENDS ca.o cb.o)
    """,
    "b.txt": "b\n",
    "old/built.o": "",
}


def make(flag):
    return {"in": "app", "run": f'make -s TOOL=ROOT/compile FLAG="{flag}"; cp *.o $OUT'}


def cmake(**defines):
    return {"cmake": {"source": "app", "install": True, "defines": {"TOOL": "ROOT/compile", **defines}}}


def append(word):
    return {"run": f"echo {word} >> log; echo >> $OUT/{word}; sh ROOT/fault; cp log $OUT"}


# Every part of a project and its host, with the values that it can take.
PARTS = {
    "source": ["1", "2"],
    "extra source": [False, True],
    "patch": [None, "x", "y", "conflict"],
    "option": ["plain", "fancy"],
    "env": ["1", "2"],
    "incremental": [False, True],
    "tool": ["1", "2"],
    "required file": ["1", "2"],
    "copied file": ["1", "2"],
    "artifact": [None, "app/*.txt", "**/*.o"],
    "first step": [None, append("first"), {"define": {"A": 1}}, {"run": "echo generated >> app/b.txt"}],
    "compile step": [
        make(""),
        make("-O"),
        make("$word $LEVEL $CPPFLAGS"),
        cmake(),
        cmake(FLAG="${word}"),
        None,
    ],
    "last step": [None, append("last"), append("other"), {"run": "cat ROOT/required copied > $OUT/host"}],
}
FAULTS = {
    "error": "exit 1",
    "full disk": "echo No space left on device; exit 1",
    "killed step": "kill -9 0",
    "killed kitbuild": "kill -9 $(cat ROOT/pid); kill -9 0",
}
MEDDLING = [
    "echo edit >> app/a.txt",
    "rm app/b.txt",
    "echo built > app/b.o",
    "echo x > $OUT/stray",
    "rm -f app/*.o log",
    "true",
]
FLAGS = ["", "", "", "", "", "locked", "locked", "resume", "clean"]


class History:
    """Random events, each followed by edits and a build. The host's files are in `root`."""

    def __init__(self, root, seed, clean_builds, counts):
        self.root, self.clean_builds, self.counts = root, clean_builds, counts
        self.random, self.events = random.Random(seed), [f"seed {seed}"]
        self.project, self.cache = root / "history/project", root / "history/cache"
        shutil.rmtree(root / "history", True)
        self.chosen = {name: self.random.randrange(len(PARTS[name])) for name in PARTS} | {"patch": 1}
        write(root, {"fault": ""})
        self.save()

    def play(self):
        self.random.choice([self.fail, self.build])()
        for _ in range(3):
            self.random.choice([self.fail, self.fail, self.meddle, self.lose, self.edit])()
            for _ in range(self.random.choice([0, 0, 1, 1, 2])):
                self.edit()
            self.build(self.pick("flag", FLAGS))
            self.chosen["patch"] %= 3  # a conflict is mended at once
            self.save()

    def pick(self, what, choices):
        choice = self.random.choice(choices)
        self.events.append(f"{what}: {choice}")
        return choice

    def edit(self):
        name = self.random.choice([*PARTS, *["patch", "source", "compile step", "last step"] * 3])
        others = [each for at, each in enumerate(PARTS[name]) if at != self.chosen[name]]
        self.chosen[name] = PARTS[name].index(self.pick(name, others))
        self.save()

    def fail(self):
        """Runs a build in which the fault strikes at the Nth file that a step writes."""
        self.edit()
        fault, at = self.pick("fault", [*FAULTS, "error", "error"]), self.pick("at", [1, 2, 2, 3])
        strike = f"echo >> ROOT/calls; [ $(wc -l < ROOT/calls) = {at} ] || exit 0\n{FAULTS[fault]}\n"
        write(self.root, {"fault": self.bound(strike), "calls": ""})
        child = multiprocessing.get_context("fork").Process(target=self.build_and_maybe_die)
        child.start()
        child.join()
        self.counts[fault] += len((self.root / "calls").read_text()) >= at
        write(self.root, {"fault": ""})

    def meddle(self):
        command, os.environ["KITBUILD_HOME"] = self.pick("command", MEDDLING), str(self.cache)
        if self.pick("in a shell", [True, False]):
            with suppress(kitbuild.KitbuildError):  # there is no build yet
                shell(Request("demo", self.project, self.options), Reporter(), None, f"cd $WORK; {command}")
                self.counts["shells"] += 1
        else:
            for work in self.cache.glob("work/*/live/work"):
                subprocess.run(f"OUT=../out; {command}", shell=True, cwd=work, capture_output=True)
                self.counts["edits by hand"] += 1

    def lose(self):
        shutil.rmtree(self.project / "out", True)
        if (area := self.pick("lost", ["kits", "work", "kit", "project"])) == "project":
            self.project = self.project.rename(f"{self.project}-moved")
        shutil.rmtree(self.cache / area, True)

    def build(self, flag=""):
        try:
            report = self.run(self.cache, **({flag: True} if flag else {}))
        except kitbuild.KitbuildError as error:
            self.counts[f"exit {error.exit_code}"] += 1
            # Only edits by hand may stop a build that must be exact, if a clean one passes.
            may_fail = flag not in ("locked", "clean") or "by hand" in error.message
            assert may_fail or not self.clean_build(), self.events
            return
        self.counts[f"{report['action']}, {'exact' if report['exact'] else 'inexact'}"] += 1
        assert report["exact"] or flag not in ("locked", "clean"), self.events
        if report["exact"]:
            assert contents(report) == self.clean_build(), self.events

    def build_and_maybe_die(self):
        write(self.root, {"pid": str(os.getpid())})
        with suppress(kitbuild.KitbuildError):
            self.run(self.cache)

    def clean_build(self):
        key = tuple(sorted(self.chosen.items()))
        if key not in self.clean_builds:
            self.clean_builds[key] = None
            with suppress(kitbuild.KitbuildError), tempfile.TemporaryDirectory(dir=self.root) as fresh:
                self.clean_builds[key] = contents(self.run(Path(fresh, "cache"), out=Path(fresh, "kit")))
        return self.clean_builds[key]

    def run(self, cache, **flags):
        os.environ["KITBUILD_HOME"] = str(cache)
        return kitbuild.build("demo", project=self.project, options=self.options, jobs=1, **flags)

    def save(self):
        now = {name: PARTS[name][at] for name, at in self.chosen.items()}
        self.options = {"word": now["option"]}
        steps = [now[f"{name} step"] for name in ("first", "compile", "last")]
        recipe = {
            "format": 1,
            "name": "demo",
            "options": {"word": "plain"},
            "requires": [{"file": "ROOT/required"}],
            "sources": {"app": {"path": "app"}},
            "prepare": [{"series": "demo", "in": "app"}, {"copy": "ROOT/copied"}],
            "env": {"LEVEL": now["env"]},
            "incremental": now["incremental"],
            "build": list(filter(None, steps)),
            "artifacts": [
                {"copy": "copied"},
                *([{"copy": now["artifact"], "to": "more"}] * bool(now["artifact"])),
            ],
        }
        app = {**APP, "a.txt": f"a{now['source']}\n", **({"c.txt": "c\n"} if now["extra source"] else {})}
        shutil.rmtree(self.project / "recipes", True)
        write(self.project / "recipes/demo", {"recipe.yaml": self.bound(json.dumps(recipe))})
        write(self.project / "recipes/demo/app", app)
        patch = diff("b.txt", "z\n" if now["patch"] == "conflict" else "b\n", f"{now['patch']}\n")
        write(self.project / "patches/demo", {"p.patch": patch, "series": "p.patch\n" * bool(now["patch"])})
        tool = self.bound(COMPILE.replace("VERSION", now["tool"]))
        write(self.root, {"compile": tool, "required": now["required file"], "copied": now["copied file"]})

    def bound(self, text):
        return text.replace("ROOT", str(self.root))


def contents(report):
    return {name: Path(report["kit"], name).read_text() for name in report["artifacts"]}


def test_an_exact_kit_equals_a_clean_builds(tmp_path):
    first, clean_builds, counts = int(os.environ.get("FIRST_SEED", 0)), {}, Counter()
    for seed in range(first, first + int(os.environ.get("HISTORIES", 20))):
        History(tmp_path, seed, clean_builds, counts).play()
    print(dict(sorted(counts.items())))
    assert any(name.endswith(", exact") for name in counts)
