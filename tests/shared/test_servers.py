"""Shared caches on a real registry and on real nginx."""

import subprocess

import pytest

from tests.support import write
from tests.support.nightly_harness import tool
from tests.support.servers import PASSWORD, USER, certificate, nginx_at, registry_at

pytestmark = pytest.mark.full


def serves_every_command(fleet, key, **settings):
    second, bare = fleet.host("second", **settings), fleet.host("bare", project=False, **settings)
    assert second.json("why", "demo", "-o", "word=new")["nearest"]["differences"] == ["step 'one' changed"]
    fleet.demo.ran()
    done = second.run("build", "demo", "--json")
    assert (done.json["action"], fleet.demo.ran(), "warning" in done.stderr) == ("download", ["check"], False)
    assert bare.json("pull", "demo")["key"] == key
    assert [each["key"] for each in bare.json("cache", "list")["kits"]] == [key]
    missed = second.run("build", "demo", "-o", "word=new")
    assert "clean build" in missed.stdout and "warning" not in missed.stderr


def test_a_plain_registry(fleet, tmp_path, registry, podman, base):
    caches = [f"oci+http://{registry}/team/kits"]
    first = fleet.host("first", caches=caches)
    assert first.json("cache", "list")["kits"] == []
    done = first.run("build", "demo", "--push", "--json")
    assert "warning" not in done.stderr
    assert first.build("--push")["pushed"] is None
    serves_every_command(fleet, done.json["key"], caches=caches)
    assert (
        "oci+http://" in first.run("push", first.kit, "--to", f"oci://{registry}/team/kits", status=4).stderr
    )

    image = f"{registry}/team/kits:demo-{done.json['key']}"
    podman("pull", "--tls-verify=false", image)
    write(tmp_path / "context", {"Containerfile": f"FROM {base}\nCOPY --from={image} /demo /kit\n"})
    podman("build", "--pull-never", "-t", "localhost/kitbuild-copied:1", tmp_path / "context")
    assert "share/second: OK" in podman.run(
        "localhost/kitbuild-copied:1", "sh", "-c", "cd /kit; sha256sum -c SHA256SUMS"
    )
    podman("rmi", "localhost/kitbuild-copied:1", image)

    for blob in (tmp_path / "registry").rglob("data"):
        if blob.read_bytes().startswith(b"\x1f\x8b"):
            blob.write_bytes(blob.read_bytes()[:-9] + bytes(9))
    done = fleet.host("third", caches=caches).run("build", "demo")
    assert "igest did not match" in done.stderr and "clean build" in done.stdout


def test_a_registry_with_tls_and_a_login(fleet, tmp_path, monkeypatch):
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(tmp_path / "auth.json"))
    with registry_at(tmp_path, secure=True) as registry:
        caches = [f"oci://{registry}/kits"]
        first = fleet.host("first", caches=caches)
        assert "SSL_CERT_FILE" in first.run("build", "demo", "--push", status=4).stderr
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate(tmp_path)[0]))
        assert f"skopeo login {registry}" in first.run("build", "demo", "--push", status=4).stderr
        assert fleet.demo.ran() == []
        subprocess.run([tool("skopeo"), "login", "-u", USER, "-p", PASSWORD, registry], check=True)
        serves_every_command(fleet, first.build("--push")["key"], caches=caches)
    done = fleet.host("third", caches=caches).run("build", "demo")
    assert done.stderr.count("connection refused") == 1 and "clean build" in done.stdout


def test_nginx_serves_a_directory(fleet, tmp_path, monkeypatch):
    key = fleet.host("first").build("--push")["key"]
    with nginx_at(tmp_path, fleet.directory, tls=True) as server:
        caches = [f"https://{server}/"]
        stranger = fleet.host("stranger", project=False, caches=caches)
        assert "certificate is not trusted" in stranger.run("pull", "demo", status=4).stderr
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate(tmp_path)[0]))
        monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
        assert "HTTP 401" in stranger.run("pull", "demo", status=4).stderr
        write(tmp_path, {"netrc": f"machine 127.0.0.1 login {USER} password {PASSWORD}\n"})
        serves_every_command(fleet, key, caches=caches)
        mistyped = fleet.host("third", caches=[f"https://{server}/typo"])
        assert mistyped.run("build", "demo").stderr.count("check its address") == 1
