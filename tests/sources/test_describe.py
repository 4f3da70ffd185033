"""Builds that ask git for their version get the answer that a full clone gives."""

import subprocess
import sys

import pytest

from kitbuild.core.files import remove
from kitbuild.recipe.model import GitSource
from tests.support import commit, git, write
from tests.support.source_harness import link_submodule

MAKEFILE = {"Makefile": "all:\n\techo $(shell git describe --tags) > version\n"}
QUESTIONS = ["describe", "describe --tags --long", "describe --tags --match=v*", "rev-parse HEAD", "log -1"]


@pytest.fixture
def upstream(tmp_path):
    """The annotated tag v1.4, a merge, the lightweight tag nightly, and one more commit."""
    repo = tmp_path / "repo"
    commit(repo, MAKEFILE)
    commit(repo, {"f": "release"})
    git(repo, "tag", "-am", "release", "v1.4")
    git(repo, "checkout", "-qb", "side", "HEAD~")
    commit(repo, {"side": "work"})
    git(repo, "checkout", "-q", "main")
    git(repo, "merge", "-q", "--no-edit", "side")
    commit(repo, {"f": "night"}, tag="nightly")
    commit(repo, {"f": "latest"})
    return repo


@pytest.mark.parametrize("ref", ["v1.4", "nightly", "main"])
def test_the_answers_are_a_full_clones_also_from_the_lock_alone(harness, upstream, ref):
    app = GitSource(git=upstream.as_uri(), ref=ref)
    git(upstream, "checkout", "-q", ref)
    questions = [each.replace("-1", "-1 --format=%H%an%ad%s").split() for each in QUESTIONS]
    expected, ids = [git(upstream, *each) for each in questions], harness.set(app).ids()
    git(upstream, "tag", "-am", "later", "v2")
    harness.empty_cache()
    directory = write(harness.export(app, locked=True), {"f": "patched"})
    assert [git(directory, *each) for each in questions] == expected
    assert git(directory, "describe", "--dirty") == expected[0]
    assert harness.set(app).update()[0]["changed"] and harness.set(app).ids() != ids


def test_a_release_needs_no_history(harness, upstream):
    harness.set(GitSource(git=upstream.as_uri(), ref="v1.4")).ids()
    assert harness.pins()[0]["describe"] == {".": [{"name": "v1.4", "annotated": True}]}
    [cached] = harness.cache.area("git").iterdir()
    assert git(cached, "rev-list", "--all", "--count") == "1"


@pytest.mark.parametrize("ref", ["v1.4", "main"])
def test_setuptools_scm(harness, upstream, ref):
    commit(upstream, {"Makefile": None, "pyproject.toml": "[tool.setuptools_scm]\n"})
    git(upstream, "tag", "-fam", "release", "v1.4")
    commit(upstream, {"f": "after"})
    git(upstream, "checkout", "-q", ref)
    command = [sys.executable, "-m", "setuptools_scm"]
    exported = harness.export(GitSource(git=upstream.as_uri(), ref=ref))
    ours, real = (subprocess.check_output(command, cwd=each, text=True) for each in (exported, upstream))
    assert ours == real and real.startswith("1.4" if ref == "v1.4" else "1.5.dev1+g")


def test_only_a_build_that_asks_gets_a_git_directory_unless_the_recipe_decides(harness, upstream):
    def has_git(**fields):
        return (harness.export(GitSource(git=str(upstream), **fields), write_lock=False) / ".git").exists()

    assert has_git() and not has_git(describe=False)
    commit(upstream, {"Makefile": "# not git describe\n", "README": "git describe"})
    assert has_git(describe=True) and not has_git()


def test_a_pin_without_tags_builds_as_before_and_says_so(harness, upstream):
    harness.set(GitSource(git=str(upstream), describe=False)).ids()
    assert not (harness.export(GitSource(git=str(upstream))) / ".git").exists()
    assert "git describe" in harness.warnings() and "lock --update" in harness.warnings()


def test_a_submodule_has_its_own_version(harness, upstream, tmp_path):
    commit(tmp_path / "top", MAKEFILE)
    link_submodule(tmp_path / "top", "lib", "../repo", git(upstream, "rev-parse", "v1.4^{}"))
    directory = harness.export(GitSource(git=str(tmp_path / "top"), submodules=True))
    assert git(directory / "lib", "describe") == "v1.4"
    assert git(directory, "describe", "--always", "--dirty") == git(tmp_path / "top", "describe", "--always")


def test_a_build_offline_and_a_patch(project, upstream):
    project.recipe(f"""
    sources: {{app: {{git: '{upstream}', ref: v1.4}}}}
    prepare: {{patch: one.patch, in: app}}
    build: {{in: app, run: 'make && cp version "$OUT"'}}
    """)
    project.write(
        {"one.patch": "--- a/f\n+++ b/f\n@@ -1 +1,2 @@\n+patched\n release\n\\ No newline at end of file\n"}
    )
    project.run("lock", "demo")
    remove(upstream)
    project.build("--offline", "--locked")
    assert (project.root / "out/demo/version").read_text() == "v1.4\n"
    assert project.build()["action"] == "nothing"
