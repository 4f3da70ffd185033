"""The real Eigen kit from a bundle, with an empty cache and no network."""

import pytest

from tests.support.bundle_machines import HOST, manifest_of


@pytest.mark.full
def test_the_eigen_kit_with_no_network(connected, apart):
    options = ["-o", "blas=openblas"]
    packed = connected.run("bundle", "eigen-kblas", *options, "--to", connected.file, "--json").json
    assert (packed["target"], packed["gaps"], packed["host_sources"]) == (HOST, [], {})

    report = apart.build_with_no_network(connected.file, *options, "--locked", recipe="eigen-kblas")
    passed = {check["name"] for check in report["checks"] if check["summary"].startswith("64 of 64 passed")}
    assert passed == {"float", "float on a thread pool", "int8", "headers"}
    built = {source["name"]: source for source in manifest_of(report)["sources"]}
    assert packed["sources"] == [built["tensorflow"], built["openblas"]]
