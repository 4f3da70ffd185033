import json
import os
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support import KITBUILD, write
from tests.support.images import kit_of, pack

pytestmark = pytest.mark.full

WITHOUT_CAPABILITIES = '#!/bin/sh\nexec setpriv --inh-caps=-all --ambient-caps=-all /usr/bin/podman "$@"\n'


def test_rootless_podman_gives_the_same_digest_as_root(project, podman, base):
    """The user `nobody` gets subordinate ids in a mount namespace, so this host's files do not change."""
    project.recipe(f"build: [{{run: 'mkdir $OUT/鲲鹏; touch $OUT/鲲鹏/{'long' * 40}'}}]")
    kit = kit_of(project)
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        home = write(
            directory,
            {
                "ids": "nobody:200000:65536\n",
                "containers.conf": Path(os.environ["CONTAINERS_CONF"]).read_text(),
            },
        )
        podman("save", "--format=oci-archive", "--output", home / "base.tar", base)
        subprocess.run(["cp", "-a", kit, home / "kit"], check=True)
        subprocess.run(["chown", "-R", "nobody", home], check=True)
        # The capability lets kitbuild read this Python. podman must not have it.
        write(home, {"bin/podman": WITHOUT_CAPABILITIES})
        script = """
            mount --bind ids /etc/subuid; mount --bind ids /etc/subgid
            exec setpriv --reuid=nobody --regid=nogroup --clear-groups \\
                --inh-caps=+dac_read_search --ambient-caps=+dac_read_search "$@"
        """
        env = {
            "PATH": f"{home}/bin:/usr/bin:/usr/sbin",
            "CONTAINERS_CONF": f"{home}/containers.conf",
            "STORAGE_DRIVER": "overlay",
            "LC_ALL": "C.UTF-8",
        }
        env.update(HOME=directory, XDG_RUNTIME_DIR=directory)

        def as_nobody(*command):
            done = subprocess.run(
                ["unshare", "--mount", "sh", "-ec", script, "", *command],
                cwd=home,
                env=env,
                capture_output=True,
                text=True,
            )
            assert done.returncode == 0, done.stderr
            return done.stdout

        try:
            as_nobody("podman", "load", "--input", "base.tar")
            report = json.loads(
                as_nobody(*KITBUILD, "image", "--kit", "kit", "--base", base, "--tag", "a", "--json")
            )
        finally:
            as_nobody("podman", "system", "migrate")  # ends its background process
    as_root = pack(kit, base)
    assert (report["id"], report["digest"]) == (as_root["id"], as_root["digest"])
