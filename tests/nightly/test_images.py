import shutil

import pytest

from tests.support import write
from tests.support.nightly_harness import texts

pytestmark = pytest.mark.full


def test_an_image_is_made_again_when_its_base_has_moved(harness, podman, base, registry, tmp_path):
    remote, tag = f"{registry}/base:12", "localhost/kitbuild-nightly:1"
    harness.configure(
        f"builds: [{{recipe: demo, image: {{tag: '{tag}', base: '{remote}', tls_verify: false}}}}]"
    )
    podman("push", "--tls-verify=false", base, remote)
    first = harness.build()["image"]
    assert harness.build()["image"] == first

    write(tmp_path / "newer", {"Containerfile": f"FROM {base}\nRUN echo fixed >/etc/update\n"})
    newer = podman("build", "--pull-never", "--network=none", "--quiet", tmp_path / "newer")
    podman("push", "--tls-verify=false", newer, f"docker://{remote}")
    moved = harness.build()
    assert (moved["status"], podman.run(tag, "cat", "/etc/update")) == ("unchanged", "fixed")

    shutil.rmtree(tmp_path / "registry")
    assert harness.build()["image"] == moved["image"] != first
    assert "so this host's copy is used" in harness.warnings[-1]
    podman("untag", remote, remote)


def test_an_image_is_pushed_when_the_kit_moves_and_tried_again_when_it_fails(harness, podman, base, registry):
    def configure(base):
        image = f"{{tag: '{registry}/${{build}}:latest', base: {base}, push: true, tls_verify: false}}"
        harness.configure(
            f"keep: {{kits: 1}}\nbuilds: [{{recipe: demo, track: {{app: main}}, image: {image}}}]"
        )

    configure(base)
    first = harness.build()
    tag = f"{registry}/demo:latest"
    assert (first["image"]["tag"], first["image"]["pushed"]) == (tag, True)
    podman("rmi", tag)
    assert harness.build()["image"] == first["image"]
    assert not podman.has(tag)  # it was not made again

    harness.commit({"new.txt": "new"})
    configure(f"{registry}/no-such-base:1")
    failed = harness.build(1)
    assert failed["failure"]["kind"] == "image"
    assert harness.kits() == [first["kit"], failed["kit"]]  # the last good one stays beyond `kits: 1`

    configure(base)
    mended = harness.build()
    assert (mended["kit"], harness.kits(), len(harness.steps_run)) == (failed["kit"], [failed["kit"]], 2)
    assert texts(mended) == texts(failed)
    assert mended["image"]["digest"] != first["image"]["digest"]
    podman("rmi", tag)
    pinned = f"{registry}/demo@{mended['image']['digest']}"
    podman("pull", "--tls-verify=false", pinned)
    assert podman.run(pinned, "sh", "-c", "find /opt -name new.txt -exec cat {} +") == "new"
    podman("rmi", pinned)
