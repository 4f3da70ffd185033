"""A stack of two recipes: a C library, and a program that needs it."""

import subprocess
from pathlib import Path

from tests.support import commit, diff

ANSWER = "int answer(void)\n{\n    return 40 + STEP;\n}\n"
LOWER = """
    version: "1.0"
    options:
      step: {default: "1"}
    sources:
      src: {git: "UPSTREAM", ref: main}
    prepare:
      - {series: fixes, in: src}
    build:
      - name: compile
        in: src
        run: |
          echo lower >> "TALLY"
          mkdir -p "$OUT/lib" "$OUT/include"
          cc -shared -fPIC -DSTEP=${step} -Wl,-soname,libanswer.so.1 answer.c -o "$OUT/lib/libanswer.so.1"
          ln -sf libanswer.so.1 "$OUT/lib/libanswer.so"
          cp answer.h "$OUT/include"
          cp LICENSE "$OUT"
"""
UPPER = """
    needs:
      base: lower
    sources:
      app: {path: app}
    build:
      - name: link
        in: app
        run: echo NAME >> "TALLY" && mkdir -p "$OUT/bin" && cc main.c -lanswer -o "$OUT/bin/app"
    verify:
      - {name: runs, run: '"$OUT/bin/app"'}
"""
MIDDLE = """
    needs:
      base: lower
    build:
      - run: |
          echo 'int twice(void) { return 2 * answer(); }' | cc -c -include answer.h -x c - -o mid.o
          mkdir "$OUT/lib" && ar rcD "$OUT/lib/libmid.a" mid.o
"""
MAIN = '#include <answer.h>\n#include <stdio.h>\nint main(void) { printf("%d", answer()); }\n'


class Stack:
    def __init__(self, project, tally=None):
        self.project = project
        self.upstream, self.tally = project.root.parent / "upstream", tally or project.root.parent / "tally"
        files = {"answer.c": ANSWER, "answer.h": "int answer(void);\n", "LICENSE": "Any use.\n"}
        self.first = commit(self.upstream, files)
        self.recipe(LOWER.replace("UPSTREAM", self.upstream.as_uri()), "lower")
        self.patch("50")
        self.upper("upper")

    def recipe(self, text, name):
        self.project.recipe(text.replace("TALLY", str(self.tally)).replace("NAME", name), name)

    def upper(self, name, needs="base: lower"):
        self.recipe(UPPER.replace("base: lower", needs), name)
        self.project.write({f"recipes/{name}/app/main.c": MAIN})

    def put_static_library_between(self):
        """`upper` then needs only `middle`, whose static library calls the lowest one."""
        self.recipe(MIDDLE, "middle")
        self.recipe(
            UPPER.replace("base: lower", "mid: middle").replace("-lanswer", "-lmid -lanswer"), "upper"
        )
        self.project.write(
            {
                "recipes/upper/app/main.c": MAIN.replace("answer()", "twice()").replace(
                    "int main", "int twice(void);\nint main"
                )
            }
        )

    def patch(self, new, text=ANSWER):
        patch = diff("answer.c", text, text.replace("40", new))
        self.project.write({"patches/fixes/series": "more.patch\n", "patches/fixes/more.patch": patch})

    def build(self, *args, status=0):
        return self.project.build(*args, recipe="upper", status=status)

    def built(self):
        """The recipes whose step has run since the last call."""
        names = self.tally.read_text().split() if self.tally.exists() else []
        self.tally.unlink(missing_ok=True)
        return names


def answer_of(kit):
    return int(subprocess.run([Path(kit, "bin/app")], env={}, capture_output=True, check=True).stdout)
