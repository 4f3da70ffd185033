import pytest

from kitbuild.commands.image import ImageOptions
from kitbuild.commands.image.container_engine import ContainerEngine
from kitbuild.core.arch import ARCHES, host_arch
from kitbuild.core.errors import HostError
from kitbuild.core.events import Reporter
from tests.support import write

PODMAN, DOCKER = "podman version {}".format, "Docker version {}, build 1".format
(FOREIGN,) = {*ARCHES} - {host_arch()}


@pytest.mark.parametrize(
    ("versions", "arch", "outcome"),
    [
        ({"podman": PODMAN("3.4.4"), "docker": DOCKER("20.10.24")}, None, "podman"),
        ({"podman": PODMAN("0.10.1"), "docker": DOCKER("18.09.0")}, None, "docker"),
        ({"podman": PODMAN("3.0.1")}, None, "podman 3.0.1 is too old"),
        ({"docker": DOCKER("18.09.0")}, FOREIGN, "docker 18.09.0 is too old"),
        ({"docker": DOCKER("1.13.1")}, None, "docker 1.13.1 is too old"),
    ],
)
def test_the_first_engine_that_is_new_enough_is_used(tmp_path, monkeypatch, versions, arch, outcome):
    """These releases cannot be installed here, so scripts print their versions."""
    write(tmp_path, {f"bin/{name}": f"#!/bin/sh\necho '{text}'\n" for name, text in versions.items()})
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    try:
        found = ContainerEngine(ImageOptions(tag="a"), arch or host_arch(), Reporter(), tmp_path).name
    except HostError as error:
        found = error.message
    assert found.startswith(outcome) and (found == outcome) == (outcome in versions)
