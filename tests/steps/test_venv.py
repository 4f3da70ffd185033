import shutil
import subprocess

import pytest

from kitbuild.core.errors import HostError, RecipeError, SourceError
from kitbuild.recipe.model import Venv, VenvStep
from kitbuild.runtime import venvs
from kitbuild.steps.venv import VenvKind
from tests.support import write
from tests.support.check_harness import PYTHON, CheckHarness, make_wheel


@pytest.fixture
def harness(tmp_path):
    return CheckHarness(tmp_path / "my work")


def run(harness, install, python=PYTHON, **fields):
    step = VenvStep(venv=Venv(python=python, install=install))
    assert VenvKind().run(step, harness.context(**fields)).ok, harness.log.read_text()
    VenvKind().extend_env(step, harness.env)


def shell(harness, command):
    return subprocess.run(command, shell=True, env=harness.env, capture_output=True, text=True).stdout.strip()


def test_the_interpreter_is_a_required_tool():
    asked = [
        VenvKind().required_tools(VenvStep(venv=Venv(python=python)))[0] for python in ("", "3.10", "3.9.18")
    ]
    assert [(need.tool, need.version) for need in asked] == [
        ("python3", ""),
        ("python3.10", ""),
        ("python3.9", "==3.9.18"),
    ]


@pytest.mark.parametrize("own_pip_suits", [True, False])
def test_later_steps_get_the_packages_and_pip(harness, index, monkeypatch, own_pip_suits):
    monkeypatch.setattr(venvs, "own_pip_supports", lambda version: own_pip_suits)
    for version in ("1.0", "2.0"):
        make_wheel(index, "top", version=version, requires=["below"])
    make_wheel(index, "below")
    run(harness, ["top==1.0"])
    assert shell(harness, "python -c 'import top, below; print(top.VERSION)'") == "1.0"
    assert f"{harness.work}/venv/" in shell(harness, "pip --version")


def test_running_again_touches_nothing_and_needs_no_index(harness, index, no_ensurepip):
    make_wheel(index, "top")
    run(harness, ["top"])
    shutil.rmtree(index)
    (installed,) = harness.work.glob("venv/lib/*/site-packages/top/__init__.py")
    date = installed.stat().st_mtime_ns
    run(harness, ["top"])
    assert installed.stat().st_mtime_ns == date
    shutil.rmtree(harness.work / "venv")
    run(harness, ["top"], offline=True)
    assert installed.exists()


def test_a_second_step_that_failed_resumes_with_the_firsts_packages(harness, index, no_ensurepip):
    make_wheel(index, "first")
    run(harness, ["first"])
    with pytest.raises(SourceError, match="offline"):
        run(harness, ["misspelt"], offline=True)
    run(harness, [str(make_wheel(harness.work, "second"))])
    assert shell(harness, "python -c 'import first, second; print(1)'") == "1"


def test_a_package_by_its_address_is_fetched_once(harness, index, no_ensurepip):
    wheel = make_wheel(harness.root / "elsewhere", "top")
    run(harness, [f"top @ {wheel.as_uri()}"])
    wheel.unlink()
    shutil.rmtree(harness.work / "venv")
    run(harness, [f"top @ {wheel.as_uri()}"], offline=True)
    assert shell(harness, "python -c 'import top; print(1)'") == "1"


def test_bad_input(harness, index, no_ensurepip):
    with pytest.raises(HostError, match=r"python3\.99 is not on PATH"):
        run(harness, [], python="3.99")
    with pytest.raises(RecipeError, match="neither a package requirement"):
        run(harness, ["--index-url=x"])
    with pytest.raises(SourceError, match="absent"):
        run(harness, ["absent"])


def test_a_source_named_venv_is_not_deleted(harness):
    write(harness.work, {"venv/main.c": ""})
    with pytest.raises(RecipeError, match="is already in use"):
        run(harness, [])
    assert (harness.work / "venv/main.c").exists()
