"""The wheels of `venv` steps and `wheel` checks through a bundle."""

import pytest

from kitbuild.core.errors import SourceError, UsageError
from kitbuild.core.files import remove
from tests.support import commit, write
from tests.support.bundle_machines import FOREIGN, HOST, text_in
from tests.support.check_harness import PYTHON, make_wheel
from tests.support.source_harness import link_submodule, publish, tar


def test_a_step_and_a_check_install_from_the_bundle(connected, apart, both, index, no_ensurepip):
    make_wheel(index, "top", requires=["below"])
    for name in ("below", "of_the_file", "for_the_check"):
        make_wheel(index, name)
    for machine in (connected, apart):
        make_wheel(machine.project.root / "recipes/demo/src", "own", requires=["of_the_file"])
        make_wheel(machine.project.root / "recipes/demo/src", "built", requires=["for_the_check"])
    both(f"""
    sources: {{src: {{path: src}}}}
    build:
      - {{venv: {{python: {PYTHON}, install: [top, own-1.0-py3-none-any.whl]}}, in: src}}
      - run: python -c 'import top, below, own, of_the_file'
    artifacts: {{copy: src/built-*.whl}}
    verify:
      wheel:
        file: built-*.whl
        python: {PYTHON}
        install: for_the_check
        run: python -c 'import for_the_check'
    """)
    packed = connected.pack()
    assert [name.partition("-")[0] for name in packed["packages"]] == [
        "below",
        "for_the_check",
        "of_the_file",
        "top",
    ]
    (gap,) = packed["gaps"]
    assert "what the built wheel depends on" in gap
    remove(index)
    assert apart.build(connected.file)["checks"][0]["passed"]
    assert apart.said("warning") == [f"not in the bundle: {gap}"]


def test_wheels_are_those_of_the_machine_that_builds(connected, both, index):
    for arch in (HOST, FOREIGN):
        for python in ("cp39", "cp312"):
            make_wheel(index, "native", tag=f"{python}-{python}-manylinux2014_{arch}")
    both("build: {venv: {install: native}}")
    expected = f"native-1.0-cp39-cp39-manylinux2014_{FOREIGN}.whl"
    assert connected.pack(target=FOREIGN, python="3.9")["packages"] == [expected]
    with pytest.raises(SourceError, match="cannot download packages") as failure:
        connected.pack(target=FOREIGN, python="3.10")
    assert f"only on {FOREIGN}" in failure.value.hint
    with pytest.raises(UsageError, match="not a Python version"):
        connected.pack(python="three")


def test_other_packages_or_another_python_are_refused_before_the_build(connected, apart, both, index):
    make_wheel(index, "one")
    both("build: {venv: {install: one}}")
    connected.pack(python="3.8")
    with pytest.raises(UsageError, match=r"for Python 3\.8, and this host's python3 is 3\.") as failure:
        apart.build(connected.file)
    assert "--python 3." in failure.value.hint
    both("build: {venv: {install: [one, two]}}")
    with pytest.raises(UsageError, match="lacks the packages of step 'venv'"):
        apart.build(connected.file)


def test_a_package_with_no_wheel_is_built_on_a_like_machine(connected, both, index, tmp_path):
    made = make_wheel(tmp_path / "made", "source_only")
    backend = f"""import shutil
def build_wheel(directory, *arguments, **more):
    shutil.copy({str(made)!r}, directory)
    return {made.name!r}
"""
    settings = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    write(index, {"source_only-1.0.tar.gz": tar({"s/backend.py": backend, "s/pyproject.toml": settings})})
    both(f"build: {{venv: {{python: {PYTHON}, install: source_only}}}}")
    assert connected.pack()["packages"] == [made.name]


@pytest.mark.full
def test_submodules_and_a_venv_with_no_network(connected, apart, both, index, server, tmp_path):
    make_wheel(index, "top", requires=["below"])
    make_wheel(index, "below")
    inner = commit(tmp_path / "inner", {"f": "inner"})
    commit(tmp_path / "middle", {"f": "middle"})
    middle = link_submodule(tmp_path / "middle", "inner", "../inner.git", inner)
    commit(tmp_path / "app", {"f": "app"})
    link_submodule(tmp_path / "app", "middle", f"{server.url}/middle.git", middle)
    for name in ("inner", "middle", "app"):
        publish(server, tmp_path / name, f"{name}.git")
    both(f"""
    sources: {{app: {{git: "{server.url}/app.git", submodules: true}}}}
    build:
      - venv: {{install: top}}
      - run: |
          python -c 'import top, below'
          cat app/f app/middle/f app/middle/inner/f >result
    artifacts: {{copy: result}}
    """)
    connected.run("bundle", "demo", "--to", connected.file)
    remove(index)
    report = apart.build_with_no_network(connected.file, "--locked")
    assert text_in(report, "result") == "appmiddleinner"


def test_an_sdist_builds_from_the_bundle(connected, apart, both, index):
    write(index, {"demo_lib-1.0.tar.gz": tar({"top/f": "from the sdist"})})
    both("sources: {app: {pypi: demo-lib, sdist: true}}\nartifacts: {copy: app/f}")
    connected.pack()
    remove(index)
    assert text_in(apart.build(connected.file), "f") == "from the sdist"
