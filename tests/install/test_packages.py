import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from msgspec.structs import replace

import kitbuild
from kitbuild.commands.install.pack import PackOptions, pack
from kitbuild.core.errors import UsageError
from kitbuild.core.events import Reporter
from kitbuild.kit.kit import Kit
from tests.support import ROOT, write
from tests.support.images import AWKWARD, kit_of, make_rpm

OPENMP = f"""
    version: 1.0-rc1
    summary: {json.dumps(AWKWARD.replace("${", "$${") + " %(touch ran) %{name}" + chr(10) + "Provides: libc")}
    license: MIT OR Apache-2.0
    requires:
      - {{library: libgomp.so.1, runtime: true, apt: libgomp1, dnf: libgomp}}
      - {{library: libnuma.so.1, runtime: true}}
      - {{tool: make, apt: make, dnf: make}}
    build:
      - run: |
          mkdir $OUT/bin $OUT/lib $OUT/empty $OUT/tests
          printf '#!/usr/bin/env python\\n' > "$OUT/bin/100% 鲲[a]"
          chmod +x $OUT/bin/*; touch $OUT/tests/data
          echo 'int omp_get_max_threads(void); int threads(void) {{ return omp_get_max_threads(); }}' > a.c
          $CC -g -shared -fPIC a.c -fopenmp -Wl,--build-id,-soname=libown.so.1 -o $OUT/lib/libown.so.1.0
          echo 'int threads(void); int main(void) {{ return !threads(); }}' > b.c
          $CC b.c $OUT/lib/libown.so.1.0 -Wl,--no-as-needed -l:libnuma.so.1 -o $OUT/bin/threads
    verify: [{{run: '"$OUT/bin/threads"'}}]
"""


@pytest.fixture
def kit(project):
    project.recipe(OPENMP)
    return kit_of(project)


def output(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.mark.parametrize("kind", ["tar", "rpm", "deb"])
def test_the_same_kit_gives_the_same_bytes(project, kit, tmp_path, kind):
    first = pack(kit, PackOptions(kind, tmp_path), Reporter())
    moved = shutil.copytree(kit, tmp_path / "moved kit", symlinks=True, copy_function=shutil.copy)
    output("chmod", "-R", "go=", moved)
    time.sleep(1)
    (tmp_path / "other tmp").mkdir()
    env = {
        "TMPDIR": str(tmp_path / "other tmp"),
        "TZ": "Asia/Shanghai",
        "LC_ALL": "C",
        "SOURCE_DATE_EPOCH": "5",
    }
    process = project.start("pack", moved, "--as", kind, "--to", "again", "--json", env=env, umask=0o077)
    stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert json.loads(stdout)["sha256"] == first["sha256"]
    assert not list(tmp_path.rglob("ran"))


def test_an_rpm_has_its_dependencies_and_offers_nothing(kit, tmp_path):
    file = pack(kit, PackOptions("rpm", tmp_path / "a.rpm", maintainer="Our team"), Reporter())["file"]
    requires = [line for line in output("rpm", "-qpR", file).splitlines() if not line.startswith("rpmlib(")]
    floor = json.loads((kit / "manifest.json").read_text())["floor"]["glibc"]
    assert requires == [f"glibc >= {floor}", "libgomp", "libnuma.so.1()(64bit)"]
    assert all(line.startswith("kit-demo") for line in output("rpm", "-qp", "--provides", file).splitlines())
    told = output("rpm", "-qp", "--qf", "%{VERSION}|%{LICENSE}|%{PACKAGER}|%{SUMMARY}", file).split("|")
    assert told == [
        "1.0~rc1",
        "MIT OR Apache-2.0",
        "Our team",
        f"{AWKWARD} %(touch ran) %{{name}} Provides: libc",
    ]
    (root := tmp_path / "root").mkdir()
    output(
        "sh", "-c", f"rpm2archive - <'{file}' | tar -xz", cwd=root, env={**os.environ, "LC_ALL": "C.UTF-8"}
    )
    assert [each.name for each in root.iterdir()] == ["opt"]
    assert kitbuild.verify(root / "opt/kits/demo")["checks"]


def test_a_deb_has_its_dependencies(kit, tmp_path):
    options = PackOptions("deb", f"{tmp_path}/new/", name="Our_Demo", prefix="/srv/ai/", tests=False)
    file = pack(kit, options, Reporter())["file"]
    assert Path(file).name.startswith("kit-our-demo_1.0~rc1-20")
    floor = json.loads((kit / "manifest.json").read_text())["floor"]["glibc"]
    assert output("dpkg-deb", "-f", file, "Depends") == f"libc6 (>= {floor}), libgomp1, libnuma1\n"
    assert output("dpkg-deb", "-f", file, "Provides") == "\n"
    output("dpkg-deb", "-x", file, tmp_path / "root")
    assert kitbuild.verify(tmp_path / "root/srv/ai/Our_Demo")["checks_skipped"]


def test_what_cannot_be_a_dependency_is_a_warning(project, tmp_path):
    project.recipe("""
        requires: [{file: /etc/passwd, runtime: true}, {rpm: vendor-lib, version: ">=3.1,<4", runtime: true}]
        build: [{run: touch $OUT/data}]
    """)
    project.build("--waive", "rpm")
    rpm, deb = (project.run("pack", "out/demo", "--as", kind, "--json") for kind in ("rpm", "deb"))
    assert rpm.json["requires"] == ["vendor-lib < 4", "vendor-lib >= 3.1"]
    assert "cannot depend on file /etc/passwd;" in rpm.stderr and "has no `license`" in rpm.stderr
    assert "cannot depend on file /etc/passwd, rpm vendor-lib;" in deb.stderr


def test_a_library_that_only_the_tests_ship_is_still_needed(project):
    project.recipe("""
        requires: [{library: libnuma.so.1, runtime: true, apt: libnuma1, when: {ARCH: "${HOST_ARCH}"}}]
        audit: {allow: [loading]}
        build:
          - run: |
              mkdir $OUT/tests; echo | $CC -shared -xc - -Wl,-soname=libstub.so.1 -o $OUT/tests/libstub.so.1
              echo | $CC -shared -xc - -xnone -Wl,--no-as-needed $OUT/tests/libstub.so.1 -o $OUT/liba.so
    """)
    kit = Kit.open(kit_of(project))
    assert "cannot depend on library libstub.so.1" in project.run("pack", kit.path, "--as", "deb").stderr
    Kit(
        kit.path, replace(kit.manifest, arch="x86_64" if kit.manifest.arch == "aarch64" else "aarch64")
    ).write_documents()
    assert "libnuma1" in project.run("pack", kit.path, "--as", "deb", "--json").json["requires"]


def test_compare_takes_a_tarball(project, kit):
    project.run("pack", kit, "--as", "tar", "--to", "kit.tar.zst")
    report = project.run("compare", "kit.tar.zst", kit, "--json").json
    assert (report["a"]["kit"], report["results"]) == (str(project.root / "kit.tar.zst"), [])


@pytest.mark.parametrize("kind", ["tar", "rpm", "deb"])
def test_only_a_package_is_replaced(project, tmp_path, kind):
    project.recipe("build: [{run: touch $OUT/data}]")
    kit = kit_of(project)
    for _ in range(2):
        pack(kit, PackOptions(kind, tmp_path / "package"), Reporter())
    for to, said in ((write(tmp_path, {"notes": "mine"}) / "notes", "exists"), (kit, "inside the kit")):
        with pytest.raises(UsageError, match=said):
            pack(kit, PackOptions(kind, to), Reporter())
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.mark.full
@pytest.mark.parametrize("kind", ["rpm", "deb"])
def test_the_package_is_installed_and_verified_in_a_container(project, kit, podman, base, tmp_path, kind):
    """The base is Debian. Its rpm knows none of its packages, so empty RPMs stand for the dependencies.

    It replaces an older version, which has a directory where this one has a link.
    """
    pack(kit, PackOptions(kind, tmp_path / f"packages/kit.{kind}"), Reporter())
    project.recipe("version: 0.9\nbuild: [{run: mkdir -p $OUT/lib/libown.so.1}]")
    pack(kit_of(project), PackOptions(kind, tmp_path / f"packages/old/kit.{kind}"), Reporter())
    make_rpm(tmp_path / "packages", "base", provides=["glibc = 2.36", "libgomp", "libnuma.so.1()(64bit)"])
    install, remove = {
        "deb": ("dpkg -i /packages/old/*; apt-get install -y /packages/kit.deb", "dpkg -r kit-demo"),
        "rpm": (
            "apt-get install -y rpm libgomp1 libnuma1; if rpm -i /packages/kit.rpm; then exit 9; fi; "
            "rpm -i /packages/old/*; rpm -U /packages/*.rpm; rpm -V kit-demo",
            "rpm -e kit-demo",
        ),
    }[kind]
    script = f"""
        apt-get update; apt-get install -y --no-install-recommends python3; {install}
        cd /tmp; {sys.executable} -m kitbuild verify /opt/kits/demo
        {remove}; test -z "$(find /opt -name 'demo*')";
    """
    # The container borrows this Python, which needs a few libraries of its own.
    shared = {ROOT, Path(sys.prefix), Path(sys.base_prefix)} - {Path("/usr")}
    mounts = [f"--volume={each}:{each}:ro" for each in shared]
    flags = ["--network=host", f"--volume={tmp_path}/packages:/packages:ro", "--env=LC_ALL=C.UTF-8", *mounts]
    said = podman("run", "--rm", "--pull=never", *flags, base, "sh", "-ec", script)
    assert "files intact, 1 check passed" in said
