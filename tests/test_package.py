"""The project as it is installed and as it is documented."""

import re
import subprocess
import sys
import textwrap
import zipfile

import pytest

from tests.support import ROOT
from tests.support.terminal import on_terminal

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


@pytest.mark.real
def test_an_installed_wheel_has_everything_and_builds_in_an_empty_directory(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    [wheel] = tmp_path.glob("*.whl")
    packed = set(zipfile.ZipFile(wheel).namelist())
    for directory, place in (
        ("kitbuild", ""),
        ("recipes", "kitbuild/shipped/"),
        ("patches", "kitbuild/shipped/"),
    ):
        files = (
            path
            for path in (ROOT / directory).rglob("*")
            if path.is_file() and "__pycache__" not in path.parts
        )
        assert {f"{place}{path.relative_to(ROOT)}" for path in files} <= packed

    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    subprocess.run(
        [*pip, "--python", tmp_path / "venv/bin/python", "install", "--no-compile", wheel], check=True
    )
    (tmp_path / "empty").mkdir()

    def kitbuild(*arguments):
        return subprocess.check_output(
            [tmp_path / "venv/bin/kitbuild", *arguments], cwd=tmp_path / "empty", text=True
        )

    assert str(tmp_path / "venv") in kitbuild("show", "eigen-kblas")
    assert "onednn: ok" in kitbuild("lint")
    assert "clean build" in kitbuild("build", "sgemm", "-o", "backend=openblas")


def test_the_command_reference_is_current():
    written = subprocess.check_output([sys.executable, ROOT / "scripts/command_reference.py"], text=True)
    assert written == (ROOT / "docs/reference/commands.md").read_text(), "run `make docs`"


def test_the_recipe_reference_names_every_key():
    from kitbuild.recipe.model import Recipe
    from kitbuild.recipe.schema import schema

    pages = ("recipes.md", "checks.md", "sources.md", "bazel.md", "steps.md", "wheels.md", "needs.md")
    text = "".join((ROOT / "docs/reference" / name).read_text() for name in pages)
    whole = schema(Recipe)
    parts = [whole, *(part.get("anyOf", [part])[0] for part in whole["$defs"].values())]
    keys = {key for part in parts for key in part["properties"]}
    assert {key for key in keys if not re.search(rf"`{key}[`:]|\b{key}:", text)} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_the_tutorial_works_as_typed(project):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    script = textwrap.dedent(f"""
        kitbuild() {{ "{sys.executable}" -m kitbuild "$@"; }}
        git config --global user.name test; git config --global user.email test@localhost
    """)
    done = subprocess.run(
        ["bash", "-ec", script + "".join(blocks)], cwd=project.root, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "2 checks passed" in done.stdout


def example_of(readme):
    """The recipe, its source file and the terminal session."""
    text = (ROOT / readme).read_text(encoding="utf-8")
    return [re.search(rf"```{kind}\n(.*?)```", text, re.DOTALL)[1] for kind in ("yaml", "c", "console")]


def test_the_readme_shows_the_real_output_of_its_recipe(project):
    def without_variation(lines):
        return [re.sub(r"\d+\.\d s\b|\(/\S+/libm", "VARIES", line) for line in lines]

    *files, session = example_of("README.md")
    project.write({text.split()[1]: text for text in files})  # each starts with its path, in a comment
    command, *shown = session.splitlines()
    with on_terminal(project, *command.removeprefix("$ kitbuild ").split(), columns=200) as terminal:
        printed = terminal.finish().splitlines()
    assert without_variation(printed) == without_variation(shown)


def test_both_readmes_show_the_same_example():
    assert example_of("README.zh-CN.md") == example_of("README.md")


@pytest.mark.parametrize(("readme", "language"), [("README.md", "docs"), ("README.zh-CN.md", "docs/zh-CN")])
def test_the_readme_links_to_every_page(readme, language):
    text = (ROOT / readme).read_text(encoding="utf-8")
    names = (
        page.relative_to(ROOT / "docs") for page in ROOT.glob("docs/**/*.md") if "zh-CN" not in page.parts
    )
    pages = (f"{language if (ROOT / language / name).exists() else 'docs'}/{name}" for name in names)
    assert [page for page in pages if f"]({page})" not in text] == []
