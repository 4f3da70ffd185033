"""Real upstream archives and packages from this host's own Debian mirror, kept under .tools/."""

import fcntl
import getpass
import subprocess
from contextlib import contextmanager

import pytest

from tests.support import ROOT, write

TOOLS = ROOT / ".tools"


def mirror():
    asked = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    for address in subprocess.run(asked, capture_output=True, text=True).stdout.split():
        if address.endswith("/debian/"):
            return address
    pytest.fail("this test needs a Debian mirror among this host's apt sources")


@contextmanager
def one_worker_at_a_time(name):
    TOOLS.mkdir(exist_ok=True)
    with open(TOOLS / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def pool_file(path, sha256):
    file = TOOLS / path.rpartition("/")[2]
    with one_worker_at_a_time("debian"):
        if not file.exists():
            partial = file.with_name(f"{file.name}.partial")
            download = ["/usr/lib/apt/apt-helper", "download-file", f"{mirror()}pool/{path}", partial]
            subprocess.run([*download, f"SHA256:{sha256}"], check=True)
            partial.rename(file)
    return file


def onednn_archive():
    sha256 = "0cc51ca26c1af6a2bb1e71e378e7046f3ceb3e71791ee9d4e246d50f904a6ea6"
    return pool_file("main/o/onednn/onednn_3.7.2+ds.orig.tar.xz", sha256)


def openblas_archive():
    sha256 = "eb691e2cff83799400da22aa6ab93ebaa346ad317fea578b7ae119e226ce1b01"
    return pool_file("main/o/openblas/openblas_0.3.29+ds.orig.tar.xz", sha256)


def lapack_archive():
    sha256 = "2ca6407a001a474d4d4d35f3a61550156050c48016d949f0da0529c0aa052422"
    return pool_file("main/l/lapack/lapack_3.12.1.orig.tar.gz", sha256)


def unpack_packages(directory, suite, arch, *names):
    """Unpacks binary packages without installing them. Their versions move, so apt finds and checks them."""
    state = TOOLS / f"apt-{suite}-{arch}"
    directory.mkdir(parents=True, exist_ok=True)
    with one_worker_at_a_time("debian"):
        if missing := [name for name in names if not any(state.glob(f"{name}_*.deb"))]:
            apt = _private_apt(state, suite, arch)
            subprocess.run([*apt, "update"], check=True)
            subprocess.run([*apt, "download", *missing], cwd=state, check=True)
    for name in names:
        subprocess.run(["dpkg-deb", "-x", next(state.glob(f"{name}_*.deb")), directory], check=True)
    return directory


def source_package(suite, name):
    """Its .dsc file, with the archives beside it."""
    state = TOOLS / f"apt-{suite}-source"
    with one_worker_at_a_time("debian"):
        if not any(state.glob(f"{name}_*.dsc")):
            apt = _private_apt(state, suite, "amd64", "deb-src")
            subprocess.run([*apt, "update"], check=True)
            subprocess.run([*apt, "source", "--download-only", "--only-source", name], cwd=state, check=True)
    return next(state.glob(f"{name}_*.dsc"))


def arm_python(directory):
    """The command of Debian's Python 3.11 for aarch64, under qemu."""
    python = ["python3.11-minimal", "libpython3.11-minimal", "libpython3.11-stdlib"]
    root = unpack_packages(directory, "bookworm", "arm64", *python, "libexpat1", "zlib1g", "libffi8")
    libraries = f"LD_LIBRARY_PATH={root}/lib/aarch64-linux-gnu:{root}/usr/lib/aarch64-linux-gnu"
    return [
        "qemu-aarch64-static",
        "-L",
        "/usr/aarch64-linux-gnu",
        "-E",
        libraries,
        root / "usr/bin/python3.11",
    ]


def _private_apt(state, suite, arch, kind="deb"):
    keyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
    write(state, {"sources.list": f"{kind} [signed-by={keyring}] {mirror()} {suite} main\n", "status": ""})
    (state / "lists/partial").mkdir(parents=True, exist_ok=True)
    settings = {
        "Dir::Etc::SourceList": state / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": state / "lists",
        "Dir::State::status": state / "status",
        "Dir::Cache": state,
        "APT::Architecture": arch,
        "APT::Architectures": arch,
        "APT::Sandbox::User": getpass.getuser(),
    }
    return ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
