import os
import shutil
import sys

import pytest

from kitbuild.commands.repro import reproduce
from kitbuild.core.errors import VerifyError
from kitbuild.core.events import Reporter
from kitbuild.engine.request import Request

ARCHIVE = "tar -cf a.tar --sort=name --mtime=@$SOURCE_DATE_EPOCH --owner=0 --group=0 app"


def test_paths_times_and_umask_stay_out_by_default(project):
    source = 'const char *where = __FILE__, *when = __DATE__ " " __TIME__;\n'
    project.write({"app/deep/a.c": source})
    project.recipe(f"""
        sources: {{app: {{path: ../../app}}}}
        build: [{{run: '$CC -g -fPIC -shared "$WORK/app/deep/a.c" -o liba.so; {ARCHIVE}'}}]
        artifacts: [{{copy: liba.so}}, {{copy: a.tar}}]
    """)
    assert project.run("repro", "demo", "--json").json["files"] == 2
    assert os.listdir(project.root / "out") == []


def test_names_each_file_that_differs_and_shows_how(project, monkeypatch):
    which = shutil.which
    monkeypatch.setattr(
        shutil, "which", lambda name, **more: None if name == "diffoscope" else which(name, **more)
    )
    project.recipe(f"""
        build:
          - run: |
              cd "$OUT"; echo same > same; date +%s > time; echo "jobs $JOBS" > jobs
              printf '\\0built in %s\\0' "$WORK" > binary; touch "only-$JOBS"
              {sys.executable} -m zipfile -c a.whl same
    """)
    with pytest.raises(VerifyError) as caught:
        reproduce(Request("demo", project.root, jobs=4), Reporter())
    error = caught.value.details
    assert error["files"] == ["a.whl", "binary", "jobs", "only-3", "only-4", "time"]
    shown = {name: "\n".join(lines) for name, lines in error["differences"].items()}
    assert "-jobs 4" in shown["jobs"] and "+jobs 3" in shown["jobs"]
    assert "same" in shown["a.whl"] and "missing" in shown["only-3"]
    assert sorted(os.listdir(project.root / "out")) == ["demo.repro-1", "demo.repro-2"]


@pytest.mark.full
def test_diffoscope_explains_where_it_is_installed(project):
    assert shutil.which("diffoscope"), "install diffoscope"
    project.recipe('build: [{run: \'echo "jobs $JOBS" | gzip -n > "$OUT/a.gz"\'}]')
    assert "+jobs 3" in project.run("repro", "demo", "-j", "4", status=6).stderr
