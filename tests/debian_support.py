"""Real upstream archives from this host's own Debian mirror."""

import subprocess

import pytest

from tests.support import ROOT


def mirror():
    asked = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    for address in subprocess.run(asked, capture_output=True, text=True).stdout.split():
        if address.endswith("/debian/"):
            return address
    pytest.fail("this test needs a Debian mirror among this host's apt sources")


def pool_file(path, sha256):
    """Downloaded once, and kept under .tools/."""
    file = ROOT / ".tools" / path.rpartition("/")[2]
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        partial = f"{file}.partial"
        download = ["/usr/lib/apt/apt-helper", "download-file", f"{mirror()}pool/{path}", partial]
        subprocess.run([*download, f"SHA256:{sha256}"], check=True)
        file.with_name(f"{file.name}.partial").rename(file)
    return file
