"""Lets a build ask git for its version. It gets a .git that is made from the commit and the pinned tags."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from kitbuild.core import git
from kitbuild.core.files import sha256_file, write_atomically
from kitbuild.sources import downloads
from kitbuild.sources.fetching import Fetch
from kitbuild.sources.lock import Tag
from kitbuild.sources.repository import init_repository
from kitbuild.trees.index import EXECUTABLE, FILE

if TYPE_CHECKING:
    from kitbuild.sources.commits import Module

_BUILD_FILE = re.compile(
    r"(?!\.|docs?/|tests?/)([^/]+/){0,2}"
    r"((GNU)?[Mm]akefile(\.am|\.in|\.inc)?|CMakeLists\.txt|meson\.build|configure(\.ac)?|build\.(rs|sh)"
    r"|pyproject\.toml|setup\.(py|cfg)|[^/]*\.(mk|cmake)|[^/]*(?i:version)[\w-]*(\.sh|\.py)?)"
)
_ASKS_GIT = re.compile(
    rb"(?:git|GIT)\S*(?: +-\S+(?: +\S+)?)*[\s\"',]+describe|git_describe|vcs_tag|versioneer"
    rb"|setuptools[-_]scm|use_scm_version|hatch-vcs|dynamic-versioning|setuptools-git-versioning"
)
_COMMENT = re.compile(rb"^\s*#.*", re.MULTILINE)
# The ways in which builds commonly call `git describe`. Each may choose another tag.
_QUESTIONS = ("", "--tags", "--tags --match=*[0-9]*", "--tags --match=v[0-9]*")


def asks_for_version(module: Module) -> bool:
    """Whether a build file near the top uses `git describe`, or a tool that calls it."""
    ids = [
        entry.digest
        for path, entry in module.entries.items()
        if path.count("/") <= 2 and entry.mode in (FILE, EXECUTABLE) and _BUILD_FILE.fullmatch(path)
    ]
    return any(_ASKS_GIT.search(_COMMENT.sub(b"", text)) for text in module.blobs(ids))


def nearest_tags(module: Module) -> list[Tag]:
    """The tags that describe the commit. Of two that are equally near, git must choose the first."""
    repository = module.repository
    listed = repository.remote_tags()
    here = sorted((name for name, (commit, _) in listed.items() if commit == module.commit), reverse=True)
    tags = [Tag(name, 0, listed[name][1]) for name in sorted(here, key=lambda name: name != module.ref)]
    # The history can be large, and matters only if no tag of the commit answers every question.
    wants_annotated = any(annotated for _, annotated in listed.values())
    versions = [tag for tag in tags if re.search(r"\d", tag.name)]
    if len(tags) == len(listed) or any(tag.annotated or not wants_annotated for tag in versions):
        return tags
    repository.fetch_tagged_history()
    for question in _QUESTIONS:
        done = git.run(repository.command("describe", "--long", *question.split(), module.commit))
        if not done.status:
            name, distance, _ = os.fsdecode(done.stdout).rsplit("-", 2)
            if name in listed and (tag := Tag(name, int(distance), listed[name][1])) not in tags:
                tags.append(tag)
    return tags


def git_directory(module: Module, tags: list[Tag], fetch: Fetch) -> dict[str, Path]:
    """The files of the .git, in the cache's downloads, by their path in the source."""
    with fetch.cache.scratch() as scratch:
        directory = init_repository(scratch, module.commit)
        module.repository.write_pack(module.commit, module.ref, directory / "objects/pack/pack-commit.pack")
        write_atomically(directory / "shallow", f"{module.commit}\n".encode())
        git.check(["read-tree", module.commit], scratch)
        # Patches and build products must not make the version "dirty", which would put the date into it.
        paths = git.check(["ls-files", "-z"], scratch)
        git.check(["update-index", "--assume-unchanged", "-z", "--stdin"], scratch, paths)
        git.check(["-c", "fastimport.unpackLimit=0", "fast-import"], scratch, _history(module.commit, tags))
        if any(tag.distance for tag in tags):
            oldest = git.check(["rev-list", "--max-parents=0", "placeholders"], scratch)
            write_atomically(directory / "shallow", oldest)
            git.check(["replace", "--graft", module.commit, "placeholders"], scratch)
        return {
            str(file.relative_to(scratch)): downloads.store(file, sha256_file(file), fetch)
            for file in sorted(directory.rglob("*"))
            if file.is_file()
        }


def _history(commit: str, tags: list[Tag]) -> bytes:
    """A fast-import stream. Empty commits stand for the ancestors, so that each tag is at its distance."""
    lines = ["reset refs/heads/pinned", f"from {commit}"]
    for distance in range(max((tag.distance for tag in tags), default=0), 0, -1):
        lines += ["commit refs/heads/placeholders", f"mark :{distance}", "committer kitbuild <> 1 +0000"]
        lines += ["data 11", "placeholder"]
    for number, tag in enumerate(tags):
        target = f"from :{tag.distance}" if tag.distance else f"from {commit}"
        if tag.annotated:  # git prefers the newest
            lines += [f"tag {tag.name}", target, f"tagger kitbuild <> {len(tags) - number} +0000", "data 0"]
        elif all(each.annotated or each.distance != tag.distance for each in tags[:number]):
            lines += [f"reset refs/tags/{tag.name}", target]
    return os.fsencode("\n".join(lines) + "\n")
