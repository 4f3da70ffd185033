"""Whatever has happened to a project and its cache, a kit that is called exact equals a clean build's.

A long run: HISTORIES=2000 SEED=1 pytest -s tests/engine/test_histories.py
"""

import json
import multiprocessing
import os
import shutil
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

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
sh ROOT/fault ${out##*/} || exit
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
}


def make(flag):
    return {"in": "app", "run": f'make -s TOOL=ROOT/compile FLAG="{flag}"; cp *.o $OUT'}


def cmake(**defines):
    return {"cmake": {"source": "app", "install": True, "defines": {"TOOL": "ROOT/compile", **defines}}}


def append(word):
    return {"run": f"echo {word} >> log; echo >> $OUT/{word}; sh ROOT/fault {word}; cp log $OUT"}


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
    "artifact": [None, "app/*.txt", "app/*.o"],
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
    "ls",
]

edits = st.lists(
    st.sampled_from([(name, at) for name in PARTS for at in range(len(PARTS[name]))]), max_size=3
)
faults = st.tuples(st.sampled_from(["first", "b.o", "cb.o", "last"]), st.sampled_from(list(FAULTS)))
flags = st.sampled_from(["", "", "", "locked", "locked", "resume", "clean"])


class Histories(RuleBasedStateMachine):
    """Each rule ends with a build."""

    root: Path
    clean_builds: dict
    counts: Counter

    @initialize(chosen=st.fixed_dictionaries({name: st.integers(0, len(PARTS[name]) - 1) for name in PARTS}))
    def start(self, chosen):
        self.counts["histories"] += 1
        self.directory = Path(tempfile.mkdtemp(dir=self.root))
        self.project, self.cache = self.directory / "project", self.directory / "cache"
        self.chosen = {**chosen, "patch": chosen["patch"] % 3}
        write(self.root, {"fault": ""})
        self.save()

    def teardown(self):
        with suppress(AttributeError):
            shutil.rmtree(self.directory)

    @rule(changes=edits, flag=flags)
    def edit(self, changes, flag):
        self.chosen.update(changes)
        self.save()
        self.build(flag)

    @rule(before=edits, fault=faults, after=edits, flag=flags)
    def fail(self, before, fault, after, flag):
        self.chosen.update(before)
        self.save()
        write(self.root, {"fault": self.bound(f'[ "$1" = {fault[0]} ] || exit 0\n{FAULTS[fault[1]]}\n')})
        child = multiprocessing.get_context("fork").Process(target=self.build_and_maybe_die)
        child.start()
        child.join()
        self.counts[fault[1]] += bool(child.exitcode)
        write(self.root, {"fault": ""})
        self.edit(after, flag)

    @rule(command=st.sampled_from(MEDDLING), in_shell=st.booleans(), after=edits, flag=flags)
    def meddle(self, command, in_shell, after, flag):
        os.environ["KITBUILD_HOME"] = str(self.cache)
        if in_shell:
            with suppress(kitbuild.KitbuildError):  # there is no build yet
                shell(Request("demo", self.project, self.options), Reporter(), None, f"cd $WORK; {command}")
                self.counts["shells"] += 1
        else:
            for work in self.cache.glob("work/*/live/work"):
                os.system(f"cd {work}; OUT=../out; ({command}) >/dev/null 2>&1")
                self.counts["hand edits"] += 1
        self.edit(after, flag)

    @rule(lost=st.sampled_from(["project/out", "cache/kits", "cache/work", ""]), after=edits, flag=flags)
    def lose_or_move(self, lost, after, flag):
        if lost:
            shutil.rmtree(self.project / "out" if lost == "project/out" else self.directory / lost, True)
        else:
            self.project = self.project.rename(f"{self.project}-moved")
            shutil.rmtree(self.project / "out", True)
        self.edit(after, flag)

    def build(self, flag):
        try:
            report = self.run(self.cache, **({flag: True} if flag else {}))
        except kitbuild.KitbuildError as error:
            self.counts[f"exit {error.exit_code}"] += 1
            # Only edits by hand may stop a build that must be exact, if a clean one passes.
            assert flag not in ("locked", "clean") or "by hand" in error.message or not self.clean_build()
            return
        self.counts[f"{report['action']}, {'exact' if report['exact'] else 'inexact'}"] += 1
        assert report["exact"] or flag not in ("locked", "clean")
        if report["exact"]:
            assert contents(report) == self.clean_build()

    def build_and_maybe_die(self):
        write(self.root, {"pid": str(os.getpid())})
        try:
            self.run(self.cache)
        except kitbuild.KitbuildError:
            os._exit(1)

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
    machine = type("Machine", (Histories,), {"root": tmp_path, "clean_builds": {}, "counts": Counter()})
    limits = settings(
        max_examples=int(os.environ.get("HISTORIES", 15)),
        stateful_step_count=5,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(int(os.environ.get("SEED", 0)))(machine), settings=limits)
    print(dict(sorted(machine.counts.items())))
    assert machine.counts["clean, exact"]
