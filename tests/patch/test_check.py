from tests.support import commit, diff, miniatures, write
from tests.support.patch_commands import TEXT
from tests.support.patching_harness import numbered


def test_every_verdict_in_order_going_on_past_failures(harness):
    names = ["conflicts", "already-applied", "needs-fuzz", "offset", "applies"]
    commit(harness.upstream, dict.fromkeys(names, TEXT), "v1")
    patches = {f"patches/demo/{name}.patch": diff(name, TEXT, numbered(40, l20="new")) for name in names}
    harness.project.write({**patches, "patches/demo/series": "".join(f"{name}.patch\n" for name in names)})
    assert harness.project.run("patch", "check", "demo").stdout.endswith("demo: 5 applies\n")

    later = [numbered(40, l20="other"), numbered(40, l20="new"), numbered(40, l17="x"), "top\n" + TEXT, TEXT]
    commit(harness.upstream, dict(zip(names, later)), "v2")
    patches = harness.project.run("patch", "check", "demo", "--ref", "app=v2", "--json", status=5).json[
        "patches"
    ]
    assert [(each["name"], each["verdict"]) for each in patches] == [
        (f"{name}.patch", name) for name in names
    ]
    assert [[(hunk["file"], hunk["hunk"]) for hunk in each["hunks"]] for each in patches] == [
        *([(name, 1)] for name in names[:4]),
        [],
    ]
    assert "other" in patches[0]["hunks"][0]["found"] and patches[2]["fuzz"] == 1
    assert not (harness.project.root / "kitbuild.lock").exists()


def test_an_offset_alone_is_no_failure(harness):
    archive = harness.archive("app.tar.gz", {"f": "top\n" + TEXT, "g": TEXT, "h": TEXT})
    report = harness.check(sources={"app": str(archive)})
    assert [each["verdict"] for each in report["patches"]] == ["offset", "applies", "applies"]
    assert report["exit_code"] == 0


def test_a_partly_applied_patch_conflicts_and_those_on_top_of_it_say_so(harness):
    both, more = numbered(40, l10="a", l30="b"), numbered(40, l10="a", l30="c")
    files = {"series": "1\n2\n", "1": diff("f", TEXT, both), "2": diff("f", both, more)}
    harness.project.write({f"patches/demo/{name}": text for name, text in files.items()})
    commit(harness.upstream, {"f": numbered(40, l10="a")}, "v2")
    first, second = harness.check(refs={"app": "v2"})["patches"]
    assert (first["verdict"], first["cause"]) == ("conflicts", "partly-applied")
    assert (second["verdict"], second["after"]) == ("conflicts", ["1"])


def test_needs_neither_the_hosts_requirements_nor_unpatched_sources(harness, tmp_path):
    harness.recipe(
        f'[{{copy: "{tmp_path}/no/*.h", to: app/inc}}, {{copy: sdk, to: app}}, {{series: demo, in: app}}]',
        more=f"  sdk: {{path: nowhere}}\n  other: {{git: {tmp_path}/none}}\nrequires: [{{tool: absent}}]\n",
    )
    assert harness.verdicts() == ["applies"] * 3
    assert "not on this host" in harness.warnings


def test_copies_and_patches_that_earlier_steps_bring_are_checked(harness):
    inner = diff("inc/k.h", "throw\n", "return\n")
    creation = diff("inner.patch", "", inner)
    harness.project.write({"recipes/demo/sdk/k.h": "throw\n", "recipes/demo/vendor/outer.patch": creation})
    steps = "[{patch: vendor/outer.patch, in: app}, {copy: sdk/*.h, to: app/inc},"
    steps += " {patch: app/inner.patch, in: app}]"
    harness.recipe(steps, more="  sdk: {path: sdk}\n  vendor: {path: vendor}\n")
    assert harness.verdicts() == ["applies", "applies"]
    harness.recipe(steps, more="  sdk: {path: nowhere}\n  vendor: {path: vendor}\n")
    assert "could not be checked without sdk/*.h" in harness.check()["patches"][1]["hint"]


def test_after_names_a_failed_patch_for_any_file_that_it_changes(harness):
    first, second = numbered(40, l5="a"), numbered(40, l5="b")
    files = {"1": diff("f", "x\n", "y\n") + diff("g", TEXT, first), "2": diff("g", first, second)}
    write(harness.series, {**files, "3": diff("h", first, second), "series": "1\n2\n3\n"})
    assert [each["after"] for each in harness.check()["patches"]] == [[], ["1"], []]


def test_fuzz_does_not_add_what_upstream_has(harness):
    patch = "--- a/f\n+++ b/f\n@@ -1,6 +1,8 @@\n a\n b\n \n+new\n+\n c\n d\n e\n"
    write(harness.series, {"series": "1\n", "1": patch})
    commit(harness.upstream, {"f": "a\nB\n\nnew\n\nc\nd\ne\n"}, "v2")
    [patch] = harness.check(refs={"app": "v2"})["patches"]
    assert (patch["verdict"], patch["cause"]) == ("conflicts", "ambiguous")


def test_a_host_without_kdnn_checks_the_other_patches_and_is_told_what_it_needs(project, tmp_path):
    upstream = miniatures.tensorflow(tmp_path / "tensorflow")
    vendor = miniatures.boostkit(tmp_path / "vendor", upstream)
    given = ["--source", f"tensorflow={upstream}", "--source", f"boostkit={vendor}", "--offline", "--json"]
    report = project.run(
        "patch", "check", "tensorflow-kdnn", "-o", f"kdnn={tmp_path}/no", *given, status=3
    ).json
    assert [each["verdict"] == "unchecked" for each in report["patches"]] == [False, False, True]
    assert "-o kdnn=DIR" in report["patches"][2]["hint"] and "boostcore-kdnn" in report["patches"][2]["hint"]


def test_the_onednn_adapter_is_checked_without_kdnn(project, tmp_path):
    adapter = miniatures.adapter(tmp_path, tmp_path / "no", [])
    report = project.run("patch", "check", "onednn-kdnn", "--source", f"adapter={adapter}", "--json").json
    assert [each["verdict"] for each in report["patches"]] == ["applies"]
