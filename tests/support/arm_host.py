"""An emulated aarch64 host as old as openEuler 22.03: Debian 11, with GCC 10, Python 3.9 and git 2.30.

It needs mmdebstrap, qemu-user-static and Linux 6.7, where a user namespace has a binfmt_misc of its own.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import ROOT, Project, write
from tests.support.debian import TOOLS, mirror, one_worker_at_a_time

SYSTEM = TOOLS / "arm-host"
_PACKAGES = """
    base-files bash dash coreutils diffutils findutils gawk grep sed tar gzip xz-utils libc-bin util-linux
    git patch make g++ binutils python3 python3-venv
"""
_ENTER = """
    system=$1 directory=$2 && shift 2
    mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
    grep '^:' /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
    while [ "$1" != -- ]; do mkdir -p "$system$1" && mount --rbind "$1" "$system$1" && shift; done
    shift && exec chroot "$system" /usr/bin/env -C "$directory" "$@"
"""


def _install():
    include = f"--include={','.join(_PACKAGES.split())}"
    extract = ["mmdebstrap", "--variant=extract", "--arch=arm64", "--skip=check/qemu", include]
    shutil.rmtree(SYSTEM, ignore_errors=True)
    subprocess.run([*extract, "bullseye", SYSTEM, mirror()], check=True)
    # No package's scripts have run.
    for link, program in {"cc": "gcc", "c++": "g++", "awk": "gawk"}.items():
        (SYSTEM / "usr/bin" / link).symlink_to(program)
    write(SYSTEM, {"etc/passwd": "root:x:0:0::/root:/bin/bash\n", "etc/group": "root:x:0:\n"})
    # pip would choose the packages by this Python's version, not by that one's.
    install = [sys.executable, "-m", "uv", "pip", "install", "--no-cache", "--only-binary=:all:"]
    install += ["--python-platform=aarch64-manylinux2014", "--python-version=3.9"]
    target = f"--target={SYSTEM}/usr/local/lib/python3.9/dist-packages"
    subprocess.run([*install, target, "-r", ROOT / "pyproject.toml", "numpy", "pytest"], check=True)
    (SYSTEM / "ready").touch()


def command(directory, *argv, shared):
    """Runs `argv` on that host, in `directory`. The checkout and `shared` are the same there as here."""
    with one_worker_at_a_time("arm-host"):
        if not (SYSTEM / "ready").exists():
            _install()
        for name in ("etc/hosts", "etc/resolv.conf", "etc/ssl/certs/ca-certificates.crt"):
            write(SYSTEM, {name: Path("/", name).read_bytes()})
    enter = ["unshare", "--map-root-user", "--mount", "bash", "-euc", _ENTER, "bash", SYSTEM, directory]
    env = ["-u", "PYTHONDONTWRITEBYTECODE", "PATH=/usr/bin:/bin:/usr/sbin:/sbin", f"PYTHONPATH={ROOT}"]
    return list(map(os.fspath, [*enter, "/proc", "/dev", ROOT, shared, "--", *env, *argv]))


class ArmProject(Project):
    def command(self):
        return command(self.root, "python3", "-m", "kitbuild", shared=self.root.parent)
