"""Creates the prepared tree: sources, then patches and copies in order. Runs no recipe commands."""

from __future__ import annotations

import copy
import fnmatch
import hashlib
import itertools
import os
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeVar

from kitbuild import patching
from kitbuild.core.errors import KitbuildError, PatchError, RecipeError, spelling_hint
from kitbuild.core.events import Reporter
from kitbuild.core.files import key_of
from kitbuild.engine.job import Job
from kitbuild.engine.keys import Input, key_fields
from kitbuild.kit.manifest import PatchRecord
from kitbuild.patching import Patch
from kitbuild.recipe import catalog
from kitbuild.recipe.model import AnyPreparation, Copy, PatchFile, Recipe, Series
from kitbuild.recipe.variables import for_display, strip_work_prefix
from kitbuild.trees import disk
from kitbuild.trees.copying import select_nodes
from kitbuild.trees.hashing import hash_cache
from kitbuild.trees.index import file_blob_id, inside, join, parents
from kitbuild.trees.patterns import Pattern, unmatched
from kitbuild.trees.tree import Node, Tree

T = TypeVar("T")


class Operation(NamedTuple):
    """One patch or one copy. Inputs from outside the tree are already read, so they match the cache key."""

    entry: AnyPreparation
    input: Input
    patch: Patch | None = None  # of a series or from a host file; None when it is in the tree
    host_files: disk.DirSnapshot | None = None


class Preparer:
    """Applies a job's `prepare` section to its sources. The constructor reads the patches and host files."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.patched: dict[str, str] = {}  # the files that `apply` has patched, each with its last patch
        self.operations = [each for entry in job.plan.recipe.prepare for each in self._operations(entry)]

    def series_dir(self, entry: Series) -> Path:
        return catalog.find_series(entry.series, self.job.project, entry.base)

    def host_files(self, entry: Copy) -> disk.DirSnapshot | None:
        """Returns the host files that a copy selects, or None if it copies from the tree."""
        if not os.path.isabs(entry.copy):
            return None
        pattern = Pattern(for_display(entry.copy), entry.exclude)
        with hash_cache(self.job.cache, f"copy {entry.copy}", file_blob_id) as hasher:
            return disk.select(Path(pattern.base), pattern, hasher)

    def source_tree(self, scratch: Path) -> Tree:
        """Returns the unpatched sources, and fetches them if needed."""
        tree = Tree(scratch)
        for name, snapshot in self.job.sources.snapshots().items():
            tree.mount(name, snapshot)
        for name, kit in self.job.kits.items():
            tree.mount(name, kit.snapshot(self.job.cache))
        return tree

    def trial_tree(self, scratch: Path) -> Tree:
        """The prepared tree, without what comes from unbuilt needs. It warns of nothing: the build will."""
        quiet = copy.copy(self)
        quiet.job, quiet.patched = replace(self.job, reporter=Reporter()), {}
        tree = quiet.source_tree(scratch)
        quiet._apply_what_is_here(tree)
        return tree

    def _apply_what_is_here(self, tree: Tree) -> None:
        unbuilt = self.job.plan.recipe.needs.keys() - self.job.kits.keys()
        is_complete = True
        for operation in self.operations:
            entry = operation.entry
            origin = "" if isinstance(entry, Series) else strip_work_prefix(getattr(entry, entry.kind))
            if any(fnmatch.fnmatchcase(name, origin.partition("/")[0]) for name in unbuilt):
                is_complete = False
                continue
            try:
                self.apply(tree, operation)
            except PatchError:
                if is_complete:
                    raise
                return

    def apply_all(self, tree: Tree) -> list[PatchRecord]:
        """Returns the manifest's record of the patches."""
        records = [(operation.entry, self.apply(tree, operation)) for operation in self.operations]
        for entry in (each for each in self.job.plan.recipe.prepare if not isinstance(each, Copy)):
            excluded = [
                name for own, record in records if own is entry and record for name in record.excluded
            ]
            for pattern in unmatched(entry.exclude, excluded):
                name = for_display(getattr(entry, entry.kind))
                self.job.reporter.warn(f"`exclude: {pattern}` matches no file that {name} changes")
        return [record for _, record in records if record]

    def apply(self, tree: Tree, operation: Operation) -> PatchRecord | None:
        entry = operation.entry
        tree.generation += 1
        if isinstance(entry, Copy):
            self._copy(tree, entry, operation.host_files)
            return None
        patch = self.patch_of(tree, operation)
        applied = patching.apply(tree, self.patch_dir(tree, entry), patch)
        self.patched.update(dict.fromkeys(applied.files, patch.name))
        for note in applied.notes if applied.fuzz else ():
            self.job.reporter.warn(f"{patch.name}: {note}")
        return PatchRecord(
            name=patch.name,
            series=entry.series if isinstance(entry, Series) else None,
            directory=entry.directory,
            sha256=hashlib.sha256(patch.content).hexdigest(),
            strip=patch.strip,
            offset=applied.offset,
            fuzz=applied.fuzz,
            notes=applied.notes,
            excluded=list(applied.excluded),
        )

    def patch_dir(self, tree: Tree, entry: Series | PatchFile) -> str:
        """Returns the directory in which a patch applies: its `in`, with symlinks resolved."""
        resolved = tree.resolve(entry.directory)
        if resolved is None or not tree.is_dir(resolved):
            raise PatchError(
                f"cannot patch in '{entry.directory}': no such directory", _hint(tree, entry.directory)
            )
        return resolved

    def patch_of(self, tree: Tree, operation: Operation) -> Patch:
        if operation.patch:
            return operation.patch
        entry = operation.entry
        assert isinstance(entry, PatchFile)
        name = strip_work_prefix(entry.patch)
        path = tree.resolve(name)
        if path is None or path not in tree.nodes or tree.is_dir(path):
            raise PatchError(
                f"the patch {name} is not in the sources, nor beside the recipe", _hint(tree, name)
            )
        return Patch(name, tree.read(path), **entry.patch_options())

    def _operations(self, entry: AnyPreparation) -> list[Operation]:
        require_outside_needs(entry, self.job.plan.recipe)
        if isinstance(entry, Copy):
            return [self._copy_operation(entry)]
        if isinstance(entry, Series):
            patches = patching.read_series(self.series_dir(entry), **entry.patch_options())
            if not patches:
                self.job.reporter.warn(f"the series {entry.series} lists no patches")
            patches = patches[: self.job.own_flags.patch_counts.get(entry.series)]
        elif file := _host_patch(entry, self.job.plan.recipe, self.job.project):
            patches = [Patch(file.name, file.read_bytes(), path=file, **entry.patch_options())]
        else:
            return [Operation(entry, Input("patch", for_display(entry.patch), key_of(key_fields(entry))))]
        return [
            Operation(entry, Input("patch", each.name, _patch_key(entry.directory, each)), each)
            for each in patches
        ]

    def _copy_operation(self, entry: Copy) -> Operation:
        files = self.host_files(entry)
        data = {**key_fields(entry), "copy": files.index() if files else entry.copy}
        name = for_display(self.job.plan.secrets.public(entry.copy))
        return Operation(entry, Input("copy", name, key_of(data)), host_files=files)

    def _copy(self, tree: Tree, entry: Copy, host_files: disk.DirSnapshot | None) -> None:
        text = strip_work_prefix(entry.copy)
        if host_files:
            nodes = {path: Node(each, host_files, path) for path, each in host_files.index().items()}
        else:
            nodes = select_nodes(tree, Pattern(text, entry.exclude))
        if not nodes:
            raise PatchError(f"nothing to copy: {text} matches no file", _hint(tree, text))
        # The copies keep their order in time, so that a copy of a patched file is still the newer one.
        ages = {tree.nodes[path]: age for path, age in tree.changed_in.items() if path in tree.nodes}
        copies = sorted(renamed(nodes, entry, PatchError).items(), key=lambda each: ages.get(each[1], 0))
        for _, group in itertools.groupby(copies, key=lambda each: ages.get(each[1], 0)):
            tree.generation += 1
            for name, node in group:
                self._put(tree, join(entry.to, name), node, entry)

    def _put(self, tree: Tree, name: str, node: Node, entry: Copy) -> None:
        text, (parent, _, last) = strip_work_prefix(entry.copy), name.rpartition("/")
        directory = tree.resolve(parent)
        try:
            if directory is None:
                raise NotADirectoryError(f"{parent} leads out of the work directory through a link")
            path = join(directory, last)
            if path in self.patched and path in tree.nodes and tree.nodes[path].entry != node.entry:
                self.job.reporter.warn(
                    f"the copy of {text} replaces {path}, and undoes {self.patched[path]} there"
                )
            tree.put(path, node)
        except OSError as error:
            raise PatchError(f"cannot copy {text} to '{entry.to}': {error}", "Choose another `to`.") from None


def _host_patch(entry: PatchFile, recipe: Recipe, project: Path) -> Path | None:
    name = strip_work_prefix(entry.patch)
    if name != entry.patch or name.partition("/")[0] in {*recipe.sources, *recipe.needs}:
        return None
    return next((file for file in (entry.base / name, project / name) if file.is_file()), None)


def missing_patches(recipe: Recipe, project: Path) -> list[str]:
    """A message for each `patch` entry that no source or copy can supply, and that is not on the host."""
    copied = {each.to.partition("/")[0] for each in recipe.prepare if isinstance(each, Copy)}
    names = (
        strip_work_prefix(each.patch)
        for each in recipe.prepare
        if isinstance(each, PatchFile) and "" not in copied and not _host_patch(each, recipe, project)
    )
    return [
        f"the patch {name} is not in a source, nor beside the recipe"
        for name in names
        if name.partition("/")[0] not in {"", *recipe.sources, *recipe.needs, *copied}
    ]


def require_outside_needs(entry: AnyPreparation, recipe: Recipe) -> None:
    name = (entry.to if isinstance(entry, Copy) else entry.directory).partition("/")[0]
    if name in recipe.needs:
        raise RecipeError(
            f"{entry.defined_in}: a {entry.kind} cannot change '{name}', which is the finished kit of a need",
            f"Change the need's own recipe, or use --patch {name}.SOURCE=FILE.",
        )


def renamed(found: dict[str, T], entry: Copy, error: type[KitbuildError]) -> dict[str, T]:
    if not entry.rename:
        return found
    pattern = Pattern(for_display(entry.copy))
    # What the pattern itself matched: each file, or the directory that contains it.
    roots = {next(filter(pattern.selects, [*reversed([*parents(name)]), name]), name) for name in found}
    if len(roots) > 1:
        raise error(
            f"cannot rename {for_display(entry.copy)}: it has {len(roots)} matches", "Narrow the pattern."
        )
    [root] = roots
    return {entry.rename + name[len(root) :]: match for name, match in found.items()}


def _patch_key(where: str, patch: Patch) -> str:
    options = (patch.strip, patch.fuzz, patch.keep_modes, *patch.exclude)
    return key_of(where, hashlib.sha256(patch.content).hexdigest(), *options)


def _hint(tree: Tree, path: str) -> str:
    """Names the first part of a path that does not exist."""
    if os.path.isabs(path):
        return "Check the path on this host."
    if inside(path) is None:
        return "A relative path must stay in the work directory; add other files as a `path` source."
    done = ""
    for part in path.split("/"):
        if not tree.is_dir(join(done, part)):
            names = {name.partition("/")[0] for name in tree.below(done)}
            where = f"'{done}' has no '{part}'." if done else "Paths start with a source's name."
            return f"{where} {spelling_hint(part, names)}"[:400]
        done = join(done, part)
    return "Check the path."
