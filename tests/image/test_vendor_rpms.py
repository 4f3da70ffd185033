"""Rehearsals with a stand-in for the vendor's RPM, under real rpm and dnf."""

import subprocess

import pytest

from kitbuild.core.errors import VerifyError
from tests.support import write
from tests.support.images import build, kit_of, make_rpm, pack

pytestmark = pytest.mark.full

VENDOR = "/usr/local/kitbuild-vendor"
RECIPE = f"""
    requires:
      - rpm: stand-in-vendor
      - {{file: "{VENDOR}/share/*.table", runtime: true}}
    activate: [{{script: {VENDOR}/env.sh, args: ["a b"]}}]
    build:
      - run: |
          printf '#include <vendor.h>\\nint main(void) {{ return fast() != 5; }}' > a.c
          $CC a.c -I{VENDOR}/include -L{VENDOR}/lib/omp -lvendor -Wl,-rpath,{VENDOR}/lib/omp -o app
    artifacts: [{{copy: app, to: bin}}]
    verify:
      - run: '"$OUT/bin/app"; echo "set up with $VENDOR_MODE"'
        expect: set up with a b
        calls: {{function: fast, library: libvendor}}
"""


@pytest.fixture
def rpms(tmp_path):
    write(tmp_path, {"v.c": "int fast(void) { return 5; }"})
    library = tmp_path / "libvendor.so"
    subprocess.run(["cc", "-shared", "-fPIC", tmp_path / "v.c", "-o", library], check=True)
    files = {
        "include/vendor.h": "int fast(void);",
        "lib/sve/omp/libvendor.so": library.read_bytes(),
        "lib/sve/omp/libvendor.a": "static",
        "lib/sve/threadpool/libvendor.so": library.read_bytes(),
        "share/sizes.table": "1",
        "env.sh": 'export VENDOR_MODE="$1"; echo noise',
    }
    directory = tmp_path / "rpms"
    # As with KDNN, the short path is a link that only the package's script makes.
    link = f'posix.symlink("sve/omp", "{VENDOR}/lib/omp")'
    make_rpm(directory, "stand-in-vendor", {f"{VENDOR}/{name}": data for name, data in files.items()}, link)
    return directory


@pytest.fixture
def dnf_base(podman, base, tmp_path):
    """Debian with dnf in place of apt. Its repository has one package, whose file shows that it came."""
    name = "localhost/kitbuild-test-dnf:1"
    if not podman.has(name):
        context = tmp_path / "dnf"
        make_rpm(context / "repo", "from-dnf", {"/usr/share/from-dnf": "installed by dnf"})
        write(context, {"local.repo": "[local]\nname=local\nbaseurl=file:///repo\ngpgcheck=0\n"})
        lines = [
            f"FROM {base}",
            "RUN apt-get update && apt-get install -y --no-install-recommends dnf createrepo-c rpm",
            "COPY repo /repo",
            "COPY local.repo /etc/yum.repos.d/",
            "RUN createrepo_c /repo && rm /usr/bin/apt-get && mkdir -p /etc/dnf/vars /etc/rpm"
            " && echo 1 > /etc/dnf/vars/releasever && echo '%_dbpath /var/lib/rpm' > /etc/rpm/macros",
        ]
        write(context, {"Containerfile": "\n".join(lines)})
        podman("build", "--pull-never", "--network=host", "-t", name, context)
    return name


def test_the_image_gets_only_the_vendor_files_that_the_kit_needs(project, podman, base, rpms):
    project.recipe(RECIPE)
    tag = build(project, base, order={"rpms": rpms})["tag"]
    found = podman.run(tag, "find", VENDOR, "-type", "f", "-printf", "%P\n").split()
    assert sorted(found) == ["env.sh", "lib/omp/libvendor.so", "share/sizes.table"]
    assert podman.run(tag, "bash", "-c", 'app && ! command -v rpm && echo "$VENDOR_MODE"') == "a b"


def test_a_base_with_dnf(project, podman, dnf_base, rpms, tmp_path):
    project.recipe(f"""
        requires: [{{tool: sh, runtime: true, dnf: from-dnf, apt: from-apt}}]
        build:
          - run: |
              echo 'int fast(void); int main(void) {{ return fast() != 5; }}' > a.c
              $CC a.c -L{tmp_path} -lvendor -Wl,-rpath,{VENDOR}/lib/omp -o app
        artifacts: [{{copy: app, to: bin}}]
        verify: [{{run: '"$OUT/bin/app"'}}]
        env: {{LD_LIBRARY_PATH: "{tmp_path}"}}
    """)
    kit = kit_of(project)
    with pytest.raises(VerifyError, match=r"libvendor\.so"):
        pack(kit, dnf_base)
    first, second = (pack(kit, dnf_base, rpms=rpms, cache=False) for _ in range(2))
    assert podman.run(first["tag"], "cat", "/usr/share/from-dnf") == "installed by dnf"
    assert podman.run(first["tag"], "rpm", "--query", "from-dnf").startswith("from-dnf-1")
    assert first["digest"] == second["digest"]
