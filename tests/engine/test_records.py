"""What a scanner and an auditor can read from the SBOM and the provenance."""

import hashlib
import json
import shutil
import subprocess

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator
from packageurl import PackageURL

from kitbuild.host import system_packages
from kitbuild.kit import purls
from kitbuild.sources.origin import SourceRecord
from tests.support import commit, git, write
from tests.support.images import make_rpm, make_wheel
from tests.support.source_harness import link_submodule

COMMIT, SHA256 = "c" * 40, "5" * 64


@pytest.mark.parametrize(
    ("fields", "purl"),
    [
        (
            {"kind": "git", "address": "https://github.com/uxlfoundation/oneDNN.git", "ref": "v3.7.2"},
            "pkg:github/uxlfoundation/onednn@v3.7.2",
        ),
        ({"kind": "git", "address": "git@github.com:a/b", "ref": "main"}, f"pkg:github/a/b@{COMMIT}"),
        (
            {"kind": "git", "address": "git@host:team/lib.git", "ref": "release-1.2"},
            f"pkg:generic/lib@1.2?vcs_url=git%2Bssh://git%40host/team/lib.git%40{COMMIT}",
        ),
        ({"kind": "git", "address": "../here"}, ""),
        (
            {
                "kind": "pypi",
                "address": "scipy-openblas32==0.3.30",
                "file": "scipy_openblas32-0.3.30-py3-none-any.whl",
            },
            "pkg:pypi/scipy-openblas32@0.3.30",
        ),
        ({"kind": "pypi", "address": "numpy", "file": "numpy-1.26.4.tar.gz"}, "pkg:pypi/numpy@1.26.4"),
        (
            {"kind": "url", "address": "https://host/OpenBLAS-0.3.29.tar.gz"},
            f"pkg:generic/OpenBLAS@0.3.29?checksum=sha256:{SHA256}&download_url=https://host/OpenBLAS-0.3.29.tar.gz",
        ),
    ],
)
def test_the_package_url_of_a_source(fields, purl):
    pin = {"commit": COMMIT} if fields["kind"] == "git" else {"sha256": SHA256}
    assert purls.of_source(SourceRecord(name="src", **fields, **pin))[2] == purl
    assert not purl or PackageURL.from_string(purl).to_string() == purl


@pytest.mark.parametrize(
    ("file", "identity"),
    [
        ("openssl-1.1.1w.tar.gz", ("openssl", "1.1.1w")),
        ("hdf5-1.14.3-2.tar.gz", ("hdf5", "1.14.3-2")),
        ("v3.7.2.tar.gz", ("repo", "3.7.2")),
        ("boost_1_82_0.tar.bz2", ("boost", "1.82.0")),
        ("bazel-6.5.0-linux-x86_64", ("bazel", "6.5.0")),
        ("log4j-1.2-api-2.17.1.zip", ("repo", "")),
    ],
)
def test_a_files_name_gives_a_version_only_if_it_has_one(file, identity):
    source = SourceRecord(name="src", kind="url", address=f"https://github.com/a/repo/{file}", sha256=SHA256)
    assert purls.of_source(source)[:2] == identity


def test_the_records_identify_every_part(demo, tmp_path):
    inner = commit(tmp_path / "inner", {"file": ""})
    commit(tmp_path / "upstream", {"text": "original\n"})
    link_submodule(tmp_path / "upstream", "third/inner", "https://github.com/team/inner.git", inner)
    git(tmp_path / "upstream", "tag", "v1.5")
    mirrors = {
        "https://github.com/team/inner.git": f"{tmp_path}/inner",
        "https://host/app": f"{tmp_path}/upstream",
    }
    write(
        tmp_path,
        {"config.yaml": json.dumps({"mirrors": mirrors})},
    )
    make_wheel(tmp_path / "tiny-1.0+ours-py3-none-any.whl", {"tiny.py": ""})
    demo.recipe(f"""
        license: apache-2.0 AND LicenseRef-vendor
        sources:
          app: {{git: "https://host/app", ref: v1.5, submodules: true, license: Some vendor's terms}}
        build: [{{run: "echo 'int main(){{}}' | $CC -xc - -o $OUT/main; cp {tmp_path}/*.whl $OUT"}}]
    """)
    demo.make(offline=True)
    text = (demo.kit / "sbom.cdx.json").read_text()
    assert JsonStrictValidator(SchemaVersion.V1_6).validate_str(text) is None
    bom = json.loads(text)
    parts = {each["name"]: each for each in bom["components"]}
    assert bom["metadata"]["component"]["licenses"] == [{"expression": "Apache-2.0 AND LicenseRef-vendor"}]
    assert (parts["app"]["version"], parts["app"]["licenses"]) == (
        "1.5",
        [{"license": {"name": "Some vendor's terms"}}],
    )
    assert parts["inner"]["purl"] == f"pkg:github/team/inner@{inner}"
    assert (parts["tiny"]["version"], parts["tiny"]["purl"]) == ("1.0+ours", "pkg:pypi/tiny@1.0")
    if shutil.which("dpkg"):
        installed = subprocess.check_output(
            ["dpkg-query", "-Wf", "${Version}\n", "libc6"], text=True
        ).split()[0]
        libc = PackageURL.from_string(parts["libc6"]["purl"])
        assert (libc.type, libc.version, libc.qualifiers["upstream"]) == ("deb", installed, "glibc")

    def predicate():
        return json.loads((demo.kit / "provenance.json").read_text())["predicate"]

    first = predicate()
    digest = {"sha256": hashlib.sha256(demo.file.read_bytes()).hexdigest()}
    assert first["buildDefinition"]["externalParameters"]["recipeFiles"] == [
        {"name": "demo/recipe.yaml", "digest": digest}
    ]
    submodule = {
        "name": "app/third/inner",
        "uri": "https://github.com/team/inner.git",
        "digest": {"gitCommit": inner},
    }
    assert submodule in first["buildDefinition"]["resolvedDependencies"]

    lock = (demo.root / "kitbuild.lock").read_text()
    demo.edit("Some vendor's terms", "MIT")
    assert demo.make(offline=True)["action"] == "nothing"
    assert (demo.root / "kitbuild.lock").read_text() == lock
    again = json.loads((demo.kit / "sbom.cdx.json").read_text())
    assert again["components"][0]["licenses"] == [{"expression": "MIT"}]
    assert again["serialNumber"] != bom["serialNumber"]
    demo.make(offline=True, clean=True)
    assert (
        predicate()["runDetails"]["metadata"]["invocationId"]
        != first["runDetails"]["metadata"]["invocationId"]
    )


def test_rpm_names_the_owner_of_a_library(tmp_path, monkeypatch):
    library = write(tmp_path, {"vendor/libk.so": ""}) / "vendor/libk.so"
    make_rpm(tmp_path / "rpms", "vendor-k", {str(library): ""})
    write(tmp_path, {".rpmmacros": f"%_dbpath {tmp_path}/database\n"})
    monkeypatch.setenv("HOME", str(tmp_path))
    subprocess.run(["rpm", "--install", "--justdb", "--nodeps", *(tmp_path / "rpms").iterdir()], check=True)
    (package,) = system_packages.owners([str(library), str(tmp_path / ".rpmmacros")]).values()
    purl = PackageURL.from_string(purls.of_system_package(package))
    assert (purl.type, purl.name, purl.version, package.license) == ("rpm", "vendor-k", "1-1", "none")
