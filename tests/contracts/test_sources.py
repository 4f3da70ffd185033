import json
import shutil

from kitbuild.sources import kinds
from tests.support.kind_examples import each, example, publish_upstreams, write_recipe

LOCAL = {"path"}  # every other kind must be pinned


def use(project, kind):
    write_recipe(project, sources={"app": example(kind)}, artifacts=[{"copy": "app/f"}])


def content(project):
    return (project.root / "out/demo/f").read_text()


def remove_upstreams(project, index):
    recipe = (project.root / "recipes/demo/recipe.yaml").read_text()
    shutil.rmtree(project.root / "recipes/demo")
    project.write({"recipes/demo/recipe.yaml": recipe})
    for wheel in index.iterdir():
        wheel.unlink()


@each(kinds.KINDS)
def test_its_content_is_recorded_and_keyed(project, index, kind):
    def record():
        [source] = json.loads((project.root / "out/demo/manifest.json").read_text())["sources"]
        return source

    use(project, kind)
    project.build()
    first = record()
    assert (first["name"], first["kind"], content(project)) == ("app", kind.kind, "first")
    assert project.build()["action"] == "nothing"

    publish_upstreams(project, index, "second")
    project.run("lock", "demo", "--update")
    project.build()
    assert content(project) == "second" and record()["id"] != first["id"]


@each(kinds.KINDS)
def test_a_pinned_one_builds_from_the_cache_and_any_other_is_read_again(project, index, kind):
    use(project, kind)
    project.build()
    publish_upstreams(project, index, "second")
    project.build("--clean", "--offline")
    assert content(project) == ("second" if kind.kind in LOCAL else "first")


@each(kinds.KINDS)
def test_a_bundle_or_the_project_holds_it(project, index, kind, tmp_path):
    use(project, kind)
    project.run("bundle", "demo", "--to", tmp_path / "bundle.tar")
    if kind.kind not in LOCAL:
        remove_upstreams(project, index)
    shutil.rmtree(tmp_path / "cache")
    project.build("--offline", "--bundle", tmp_path / "bundle.tar")
    assert content(project) == "first"


@each(kinds.KINDS)
def test_a_missing_upstream_is_a_source_error(project, index, kind):
    use(project, kind)
    remove_upstreams(project, index)
    error = project.build(status=4)["error"]
    assert "app" in error["message"] and error["hint"]


@each(kinds.KINDS)
def test_a_directory_can_replace_it(project, kind):
    use(project, kind)
    project.write({"mine/f": "mine"})
    project.build("--source", "app=mine")
    assert content(project) == "mine"


@each({struct: kind for struct, kind in kinds.KINDS.items() if kind.kind not in LOCAL})
def test_a_changed_upstream_never_passes_for_the_pinned_one(project, index, kind, tmp_path):
    use(project, kind)
    project.build()
    publish_upstreams(project, index, "second")
    shutil.rmtree(tmp_path / "cache")
    process = project.start("build", "demo", "--locked", "--clean")
    process.communicate()
    assert process.returncode in (0, 4) and content(project) == "first"


@each(kinds.KINDS)
def test_a_damaged_cache_is_repaired(project, kind, tmp_path):
    use(project, kind)
    project.build()
    for pattern in ("unpacked/*/contents", "downloads/*/*", "git/*/objects/pack/*.pack"):
        for file in (tmp_path / "cache").glob(pattern):
            file.chmod(0o644)
            file.write_bytes(bytes(file.stat().st_size))
    project.build("--clean")
    assert content(project) == "first"
