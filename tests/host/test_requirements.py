import os
from pathlib import Path

import pytest

import kitbuild
from kitbuild.host import facts, tools
from tests.support import write

FOREIGN = "aarch64" if os.uname().machine == "x86_64" else "x86_64"


@pytest.mark.parametrize(
    ("implementer", "part", "name"),
    [
        ("0x48", "0xd01", "Kunpeng 920 (TSV110"),
        ("0x48", "0xd02", "Kunpeng 920 new model"),
        ("0x48", "0xd06", "Kunpeng 950"),
        ("0x48", "0xfff", "HiSilicon part 0xfff"),
        ("0x41", "0xd03", "implementer 0x41, part 0xd03"),
    ],
)
def test_names_kunpeng_processors(tmp_path, implementer, part, name):
    rows = (
        f"processor\t: 0\nFeatures\t: fp asimd sve\nCPU implementer\t: {implementer}\nCPU part\t: {part}\n\n"
    )
    processor = facts.processor(write(tmp_path, {"cpuinfo": rows * 2}) / "cpuinfo")
    assert (processor.name.startswith(name), processor.flags) == (True, {"fp", "asimd", "sve"})


@pytest.mark.parametrize(
    ("text", "version"),
    [
        ("cc (Debian 12.2.0-14+deb12u1) 12.2.0", "12.2.0"),
        ("aarch64-linux-gnu-g++ (GCC) 10.3.1 20210422", "10.3.1"),
        ("bazel 6.5.0- (@non-git)", "6.5.0"),
        ("\nThis is perl 5, version 36, subversion 0 (v5.36.0)", "5.36.0"),
        ("tool 7", "7"),
    ],
)
def test_versions(text, version):
    assert tools.version_in(text) == version


def test_everything_missing_is_listed_at_once_before_any_download(project, tmp_path):
    host = write(tmp_path / "host", {"old": "#!/bin/sh\necho old 3.9.0\n", "broken.sh": "false\n"})
    project.recipe(f"""
        options:
          lib: {{find: [/no/a, /no/b], hint: Install KDNN}}
        requires:
          - arch: {FOREIGN}
          - cpu: [no_such_flag]
          - {{tool: old, version: ">=3.22", dnf: newer, apt: newer}}
          - {{tool: old, match: BiSheng}}
          - {{tool: absent, dnf: [one, two], apt: [one, two]}}
          - {{file: /no/kblas.h, hint: Install KML}}
          - {{file: "${{lib}}/kdnn.hpp"}}
          - {{library: libnone.so.9}}
          - rpm: no-such-package
          - memory_gb: 99999
          - disk_gb: 9999999
          - open_files: 99999999999
          - {{tool: sh, dnf: present, apt: present}}
        activate: [/no/setvars.sh, {host}/broken.sh]
        sources: {{app: {{git: "file:///no/upstream"}}}}
        build: [{{run: echo $lib}}]
    """)
    env = {"PATH": f"{host}:{os.environ['PATH']}"}
    run = project.run("build", "demo", "--json", status=3, env=env)
    missing = run.json["error"]["missing"]
    kinds = "arch cpu tool tool tool file file library rpm memory_gb disk_gb open_files file file file"
    assert [each["kind"] for each in missing] == kinds.split()
    assert all(text in run.stderr for text in ("Install KML", "Install KDNN", "-o lib=PATH", "old 3.9.0"))
    assert "kdnn.hpp" not in run.stderr

    doctor = project.run("doctor", "demo", status=3, env=env)
    [line] = [line for line in doctor.stdout.splitlines() if " install " in line]
    assert line.endswith("install -y newer one two")
    waivers = [word for kind in set(kinds.split()) for word in ("--waive", kind)]
    project.run("build", "demo", *waivers, status=4, env=env)
    assert "Did you mean 'arch'" in project.run("build", "demo", "--waive", "arc", status=2).stderr


def test_steps_imply_their_tools(project):
    project.recipe("env: {CC: no-such-cc}\nbuild: [{run: echo first}, {run: $CC a.c}]")
    assert [each["wanted"] for each in project.build(status=3)["error"]["missing"]] == ["no-such-cc"]


@pytest.mark.parametrize(
    ("name", "content", "target", "ok"),
    [
        ("libx.so.1", None, os.uname().machine, True),
        ("libx.so.1", None, FOREIGN, False),
        ("libx.so.1", "a text file\n", os.uname().machine, False),
        ("libx.so.1", "INPUT(libx.so.2)\n", os.uname().machine, False),  # the loader reads no scripts
        ("libx.so", "/* GNU ld script */\nGROUP ( libx.so.2 )\n", os.uname().machine, True),
    ],
)
def test_a_library_must_be_one_and_for_the_target(project, tmp_path, name, content, target, ok):
    write(tmp_path, {f"lib/{name}": content or Path("/bin/sh").read_bytes()})
    project.recipe(f"env: {{LD_LIBRARY_PATH: {tmp_path}/lib}}\nrequires: [{{library: {name}}}]")
    [found] = kitbuild.doctor("demo", project=project.root, target=target)["requirements"]
    assert (found["status"] == "ok", f"is not a library for {target}" in found["found"]) == (ok, not ok)


def test_the_api_takes_one_kind_to_waive(project):
    project.recipe("requires: [tool: no-such-tool]\nbuild: [run: touch $OUT/f]")
    kit = kitbuild.build("demo", project=project.root, waive="tool")["kit"]
    assert kitbuild.verify(kit, waive="tool")["ok"]


@pytest.mark.parametrize("keyword", ["options", "sources", "refs"])
def test_the_api_refuses_pairs_that_are_written_as_flags(project, keyword):
    with pytest.raises(kitbuild.KitbuildError, match=f"`{keyword}` must be a dictionary"):
        kitbuild.build("demo", project=project.root, **{keyword: ["a=b"]})


@pytest.mark.parametrize("value", [None, ["a", "b"]])
def test_the_api_refuses_an_option_that_has_no_one_value(project, value):
    with pytest.raises(kitbuild.KitbuildError, match="'blas' must be a text or a number"):
        kitbuild.build("demo", project=project.root, options={"blas": value})


def test_the_api_takes_options_that_are_not_text(project):
    project.recipe(
        "options: {python: {default: 3.11, choices: [3.9, 3.11]}}\nrequires: [{tool: 'no-${python}'}]"
    )
    [found] = kitbuild.doctor("demo", project=project.root, options={"python": 3.9})["requirements"]
    assert found["wanted"] == "no-3.9"


@pytest.mark.skipif(facts.package_manager() != "apt", reason="only apt installs another architecture's")
def test_a_cross_build_asks_for_the_targets_package(project):
    project.recipe("requires: [{library: libnone.so.9, apt: libnone9}]")
    install = kitbuild.doctor("demo", project=project.root, target=FOREIGN)["install"]
    assert install.endswith("libnone9:arm64" if FOREIGN == "aarch64" else "libnone9:amd64")
