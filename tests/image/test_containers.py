"""Images of small kits, with real podman."""

import gzip
import json
import os
import shutil
import subprocess
import tarfile
import time

import pytest

from kitbuild.commands.image import ImageOptions, from_kit, network, pack_kit
from kitbuild.core.errors import BuildError, HostError, SourceError, VerifyError
from kitbuild.core.events import Reporter
from tests.support import commit
from tests.support.containers import need
from tests.support.images import AWKWARD, TAG, build, emit, kit_of, make_wheel, pack

pytestmark = pytest.mark.full

# libgomp is in no small base.
OPENMP = """
    requires: [{library: libgomp.so.1, runtime: %s, apt: libgomp1, dnf: libgomp}]
    build:
      - run: |
          echo 'int omp_get_max_threads(void); int main(void) { return !omp_get_max_threads(); }' > a.c
          $CC a.c -fopenmp -o threads
    artifacts: [{copy: threads, to: bin}]
    verify: [{run: '"$OUT/bin/threads"'}]
"""


def layers_hold(archive, text):
    with tarfile.open(archive) as tar:
        blobs = (tar.extractfile(member).read() for member in tar if member.isfile())
        return any(text in (gzip.decompress(blob) if blob[:2] == b"\x1f\x8b" else blob) for blob in blobs)


def test_a_recipe_becomes_an_image_with_only_the_kit(starter, podman, base, tmp_path, monkeypatch):
    monkeypatch.setenv("ftp_proxy", "http://me:hunter22@127.0.0.1:9")
    monkeypatch.setenv("PIP_TRUSTED_HOST", "hunter22.invalid")
    recipe = starter.root / "recipes/demo/recipe.yaml"
    head = commit(starter.root / "recipes/demo/src", {})
    text = recipe.read_text().replace("{path: src}", "{git: src}").replace("options:", "options:\n  word: a")
    text = text.replace("A small C library, built and checked", json.dumps(AWKWARD.replace("${", "$${")))
    recipe.write_text(text, "utf-8")
    archive = tmp_path / "an: archive.tar"
    report = build(starter, base, options={"answer": "7", "word": f"{AWKWARD}\nb"}, order={"oci": archive})

    assert "the answer is 7; answer of libanswer.so called 1 time" in report["checks"][-1]["summary"]
    manifest = json.loads(podman.run(report["tag"], "cat", "/opt/kit/manifest.json"))
    assert manifest["options"]["word"] == f"{AWKWARD}\nb"
    labels = podman.inspect(report["tag"])["Labels"]
    assert labels["kitbuild.key"] == manifest["key"] == report["key"]
    assert labels["org.opencontainers.image.description"] == AWKWARD
    assert json.loads(labels["kitbuild.options"]) == manifest["options"]
    assert json.loads(labels["kitbuild.sources"])[0]["commit"] == head
    look = "id -un; id -u; echo $LD_LIBRARY_PATH; ls -d /build /opt/* /opt/kit/tests; command -v gcc python3"
    seen = podman.run(report["tag"], "bash", "-c", look, status=1).split()
    assert seen == ["kit", "10001", "/opt/kit/lib:/opt/kit/lib64", "/opt/kit"]
    podman.run(report["tag"], "sh", "-c", "cd /opt/kit && sha256sum -c SHA256SUMS")
    assert layers_hold(archive, b"libanswer.so") and not layers_hold(archive, b"hunter22")


def test_an_emitted_context_builds_with_the_commands_at_its_top(starter, podman, base, tmp_path):
    context = emit(starter, to=tmp_path / "context", order={"base": base})
    shutil.rmtree(starter.root)
    network.write(context, {})  # as a user behind a proxy fills settings/
    lines = (context / "Containerfile").read_text().splitlines()
    commands = " && ".join(line[1:] for line in lines if line.startswith("#     podman "))
    commands = commands.replace("podman build", "podman build --pull-never --network=host")
    commands = commands.replace("podman run", "podman run --pull=never --network=none")
    done = subprocess.run(commands.replace("IMAGE", "by-hand"), shell=True, cwd=context, capture_output=True)
    assert done.returncode == 0, done.stderr
    manifest = json.loads(podman.run("localhost/by-hand", "cat", "/opt/kit/manifest.json"))
    assert podman.inspect("localhost/by-hand")["Labels"]["kitbuild.key"] == manifest["key"]


def test_a_failure_in_the_builder_keeps_its_exit_code(starter, base):
    recipe = starter.root / "recipes/demo/recipe.yaml"
    recipe.write_text(recipe.read_text() + "requires: [{tool: no-such-tool}]\n")
    with pytest.raises(HostError) as lacking:
        build(starter, base)
    assert "no-such-tool: not on PATH" in "\n".join(lacking.value.details["excerpt"])


def test_the_same_kit_gives_the_same_digest_here_and_in_a_registry(project, podman, base, registry, tmp_path):
    project.recipe(OPENMP % "true")
    kit, tag = kit_of(project), f"{registry}/team/demo:1"
    first = pack(kit, base, cache=False)

    moved = shutil.copytree(kit, tmp_path / "moved kit", copy_function=shutil.copy)
    subprocess.run(["chmod", "-R", "go=", moved], check=True)
    before = os.umask(0o077)
    try:
        flags = {
            "push": True,
            "tls_verify": False,
            "pull": "never",
            "cache": False,
            "oci": tmp_path / "a.tar",
        }
        second = pack_kit(moved, tag=tag, base=base, reporter=Reporter(), **flags)
    finally:
        os.umask(before)
    assert (second["id"], second["digest"]) == (first["id"], first["digest"])

    need("skopeo")
    for place in (f"docker://{tag}", f"oci-archive:{tmp_path}/a.tar"):
        asked = ["skopeo", "inspect", "--tls-verify=false", "--format={{.Digest}}", place]
        assert subprocess.check_output(asked, text=True).strip() == first["digest"]
    with pytest.raises(BuildError, match="cannot push") as refused:
        pack(kit, base, tag, push=True)
    assert "--no-tls-verify" in refused.value.hint
    podman("rmi", "--force", "--no-prune", first["id"])
    podman("pull", "--tls-verify=false", tag)
    podman.run(tag, "threads")
    podman("rmi", "--force", first["id"])


def test_a_wheel_is_installed_with_the_same_digest_each_time(project, podman, base):
    wheel = project.root / "recipes/demo/tiny-1-py3-none-any.whl"
    project.recipe(f"""
        sources: {{app: {{path: {wheel.name}}}}}
        artifacts: [{{copy: "app/*.whl"}}]
        verify:
          - wheel: {{file: "*.whl", install: [six==1.16.0], run: python -c 'import tiny; print(tiny)'}}
            expect: module 'tiny' from .*
    """)
    make_wheel(wheel, {"tiny.py": "NAMES = {'a', 'b', 'c'}"})
    kit = kit_of(project)
    first, second = (pack(kit, base, cache=False) for _ in range(2))
    podman.run(first["tag"], "python", "-c", "import six")
    assert "/opt/venv/" in first["checks"][-1]["summary"]
    assert first["digest"] == second["digest"]
    assert (
        podman.run(
            first["tag"], "find", "/", "-xdev", "-name", "pip.conf", "-o", "-name", "ca.crt", status=None
        )
        == ""
    )


def test_a_missing_runtime_package_fails_the_checks_and_leaves_no_tag(project, podman, base):
    project.recipe(OPENMP % "false")
    with pytest.raises(VerifyError, match="2 of 2 checks failed in the image") as failure:
        pack(kit_of(project), base, "localhost/kitbuild-rejected:1")
    assert "bin/threads needs libgomp.so.1, which the image lacks" in failure.value.message
    assert not podman.has("localhost/kitbuild-rejected:1")


def test_a_link_into_the_tests_fails_although_its_check_would_pass(project, podman, base):
    project.recipe("""
        build: [run: 'cd $OUT; mkdir bin tests; echo a > tests/data; ln -s ../tests/data bin/data']
        verify: [run: 'cat $OUT/bin/data']
    """)
    with pytest.raises(VerifyError, match="bin/data is a link into tests/"):
        pack(kit_of(project), base, "localhost/kitbuild-rejected:1")
    assert not podman.has("localhost/kitbuild-rejected:1")
    assert "bin/data is a link" in project.run("install", "out/demo", "--prefix", "ai", "--no-tests").stderr


def test_a_variable_that_only_the_checks_get_is_named(project, podman, base):
    project.recipe("env: {BACKEND: fast, CFLAGS: -O1}\nbuild: [run: touch $OUT/f]\nverify: [run: 'true']")
    events, options = [], ImageOptions(tag=TAG, base=base, pull="never")
    from_kit(kit_of(project), options, Reporter(events.append))
    assert [each for each in events if each.text.startswith("the checks get BACKEND from")]


def test_checks_get_their_tools_settings_and_limits_but_the_image_does_not(project, podman, base):
    project.write({"recipes/demo/src/data": "found\n"})
    project.recipe("""
        requires: [{tool: patch, for: verify}]
        sources: {app: {path: src}}
        env: {FROM_RECIPE: "${OUT}/a"}
        artifacts: [{copy: app/data, to: tests/inner}]
        verify:
          - run: patch --version; cat data; echo "$FROM_RECIPE $OWN ${DEVICE-gpu}"
            in: tests/inner
            env: {OWN: b}
            expect: [GNU patch, ^found$, /a b gpu$]
          - {name: hangs, run: '[ -z "${HANG-}" ] || sleep 600', timeout: 20s}
    """)
    kit = kit_of(project)
    report = pack(kit, base, check_args=["--env=DEVICE=gpu"])
    assert report["check_packages"]["apt"] == ["patch"]
    podman.run(report["tag"], "bash", "-c", '! command -v patch && [ -z "$FROM_RECIPE" ]')
    with pytest.raises(VerifyError, match="hangs: the script ran past its timeout"):
        pack(kit, base, check_args=["--env=HANG=1"])
    assert not podman("ps", "--all", "--quiet", f"--filter=ancestor={report['id'][7:]}")


def test_a_base_that_is_absent_or_foreign_is_refused(starter, podman, base, tmp_path):
    kit = kit_of(starter)
    with pytest.raises(HostError, match="is not on this host"):
        pack(kit, "localhost/kitbuild-absent:1")
    subprocess.run(["tar", "-cf", tmp_path / "root.tar", "-C", kit, "lib"], check=True)
    podman("import", "--arch=s390x", tmp_path / "root.tar", "localhost/kitbuild-foreign:1")
    with pytest.raises(HostError, match="is for s390x"):
        pack(kit, "localhost/kitbuild-foreign:1")
    podman("rmi", "localhost/kitbuild-foreign:1")


def test_a_base_is_pulled_from_its_registry(starter, podman, base, registry):
    kit, remote = kit_of(starter), f"{registry}/base:12"
    flags = {"tag": "localhost/kitbuild-test:1", "base": remote, "tls_verify": False, "reporter": Reporter()}
    with pytest.raises(SourceError, match="cannot pull the base"):
        pack_kit(kit, **flags)
    podman("push", "--tls-verify=false", base, remote)
    assert not podman.has(remote)
    assert pack_kit(kit, **flags)["base"] == remote
    podman("untag", remote, remote)


def test_dockers_client_packs_a_kit(starter, podman, base, tmp_path_factory, monkeypatch):
    """A rehearsal: podman's service answers in place of Docker's daemon."""
    need("docker")
    socket = tmp_path_factory.mktemp("d") / "s"
    monkeypatch.setenv("DOCKER_HOST", f"unix://{socket}")
    monkeypatch.setenv("DOCKER_CONFIG", str(socket.parent))
    monkeypatch.setenv("DOCKER_BUILDKIT", "0")
    with subprocess.Popen(["podman", "system", "service", "--time=0", f"unix://{socket}"]) as service:
        try:
            while not socket.exists():
                assert service.poll() is None
                time.sleep(0.1)
            report = pack(kit_of(starter), base, engine="docker", oci=socket.with_name("a.tar"))
        finally:
            service.terminate()
    assert report["engine"] == "docker" and "called 1 time" in report["checks"][-1]["summary"]
    asked = ["skopeo", "inspect", "--format={{.Digest}}", f"oci-archive:{report['oci']}"]
    assert subprocess.check_output(asked, text=True).strip() == report["digest"]
