"""Real podman with a store of its own, base images made on this host, and a registry on loopback.

Nothing here pulls from a registry.
"""

import json
import os
import resource
import shutil
import subprocess

import pytest

from kitbuild.core.files import key_of, locked
from tests.support import ROOT
from tests.support.debian import mirror
from tests.support.servers import registry_at

TOOLS = ROOT / ".tools" / "containers"
BASE = "localhost/kitbuild-test-base:12"


def need(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    assert not missing, f"this test needs {', '.join(missing)}: install Debian's packages of those names"


def podman_settings():
    """The variables that give podman the tests' store, which is kept so that layers are built once."""
    TOOLS.mkdir(parents=True, exist_ok=True)
    # Podman's default limits are above those that a root without CAP_SYS_RESOURCE may set.
    files = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 65536)
    ulimits = json.dumps([f"nofile={files}:{files}", "nproc=4096:4096"])
    # Outside the checkout, since it holds mounts and other users' files; podman refuses a long path.
    store = f"/tmp/kitbuild-podman-{key_of(str(TOOLS), os.getuid())[:8]}"
    storage = f'driver="overlay"\ngraphroot="{store}/images"\nrunroot="{store}/run"'
    texts = {
        "CONTAINERS_CONF": f'[containers]\ndefault_ulimits={ulimits}\n[engine]\nruntime="runc"\n',
        "CONTAINERS_STORAGE_CONF": f"[storage]\n{storage}\n",
        "CONTAINERS_REGISTRIES_CONF": "unqualified-search-registries=[]\n",
    }
    paths = {name: TOOLS / f"{name.lower().removesuffix('_conf')}.conf" for name in texts}
    with locked(TOOLS / "settings.lock"):
        for name, path in paths.items():
            if not path.exists() or path.read_text() != texts[name]:
                path.write_text(texts[name])
    return {name: str(path) for name, path in paths.items()}


class Podman:
    def __call__(self, *args, status=0):
        """What the command prints. With `status=None` it may fail."""
        done = subprocess.run(["podman", *map(str, args)], capture_output=True, text=True)
        assert status in (None, done.returncode), (
            f"exit {done.returncode}\n{done.stdout[-2000:]}\n{done.stderr}"
        )
        return done.stdout.strip()

    def run(self, image, *command, options=(), status=0):
        return self("run", "--rm", "--pull=never", "--network=none", *options, image, *command, status=status)

    def has(self, image):
        return subprocess.run(["podman", "image", "exists", image]).returncode == 0

    def inspect(self, image):
        return json.loads(self("image", "inspect", image))[0]


def make_base(podman, name=BASE):
    """A Debian 12 image from this host's own apt sources. Its archive is made once, and kept in TOOLS."""
    archive = TOOLS / "debian-12.tar"
    with locked(TOOLS / "base.lock"):
        if not archive.exists():
            need("mmdebstrap")
            partial = archive.with_name("partial.tar")
            done = subprocess.run(
                ["mmdebstrap", "--variant=apt", "bookworm", partial, mirror()],
                env={**os.environ, "SOURCE_DATE_EPOCH": "1700000000"},
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stderr
            os.utime(partial, (0, 0))  # the image's id depends on it
            partial.rename(archive)
        if not podman.has(name):
            podman("import", archive, name)
    return name


@pytest.fixture
def podman(monkeypatch):
    """Also sets up every podman that the test's kitbuild starts."""
    need("podman", "runc")
    for name, value in podman_settings().items():
        monkeypatch.setenv(name, value)
    return Podman()


@pytest.fixture
def base(podman):
    """The name of a local base image with apt, and with no Python or compiler."""
    return make_base(podman)


@pytest.fixture
def registry(tmp_path):
    """`127.0.0.1:PORT` of an empty registry. It speaks plain HTTP, so push without TLS verification."""
    with registry_at(tmp_path) as address:
        yield address
