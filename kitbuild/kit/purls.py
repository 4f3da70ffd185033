"""Package URLs, by which a vulnerability scanner identifies the components of an SBOM."""

from __future__ import annotations

import re
from urllib.parse import quote

from kitbuild.host.system_packages import SystemPackage
from kitbuild.runtime.pip import Distribution
from kitbuild.runtime.wheelhouse import project_name
from kitbuild.sources.addresses import file_name, local_path
from kitbuild.sources.origin import SourceRecord

_SCP_FORM = re.compile(r"([^/:]+):(?!//)/?(.*)")
_GITHUB = re.compile(r"\w+://(?:[^/@]*@)?github\.com/([^/]+)/([^/]+?)(?:\.git)?(?:/|$)", re.IGNORECASE)
_TAG = re.compile(r"(?:[A-Za-z][\w-]*?[-_]|[vV])?(\d+(?:\.\d+)+[\w.+-]*)")
# 1.2.3, 1.1.1w, 1.14.3-2, 2.0-rc1 or 1_82_0
_VERSION = re.compile(r"(?:^|[-_.])v?(\d+(?:(?:\.\d+)+|(?:_\d+){2,})(?:[a-z]+\d*|-(?:rc)?\d+\b)?)")


def purl(kind: str, name: str, version: str, **qualifiers: str) -> str:
    """`name` may start with a namespace and a slash."""

    def encoded(text: str, safe: str = ":") -> str:
        return quote(text, safe=safe, errors="surrogateescape")

    query = "&".join(f"{key}={encoded(value, ':/')}" for key, value in sorted(qualifiers.items()) if value)
    return f"pkg:{kind}/{encoded(name, '/')}{version and '@'}{encoded(version)}{query and '?'}{query}"


def of_distribution(name: str, version: str) -> str:
    return purl("pypi", project_name(name), version)


def of_system_package(package: SystemPackage) -> str:
    epoch, _, version = (
        package.version.rpartition(":") if package.kind == "rpm" else ("", "", package.version)
    )
    return purl(
        package.kind,
        f"{package.distribution}/{package.name}",
        version,
        arch=package.arch,
        distro="-".join(filter(None, [package.distribution, package.release])),
        epoch=epoch,
        upstream=package.source,
    )


def of_source(source: SourceRecord) -> tuple[str, str, str]:
    """The name and version that upstream gives a source, and its package URL. A local one has no URL."""
    on_github = _GITHUB.match(url := url_of(source.address))
    package = Distribution.of(source.file) if source.kind == "pypi" or source.file.endswith(".whl") else None
    if package:
        name = project_name(package.name)
        return name, package.version, of_distribution(name, package.version)
    if source.commit:
        tag = _TAG.fullmatch(source.ref)
        name, version = file_name(url).removesuffix(".git") or source.name, tag[1] if tag else source.commit
        if on_github:
            path = "/".join(on_github.groups()).lower()
            return name, version, purl("github", path, source.ref if tag else source.commit)
        return name, version, url and purl("generic", name, version, vcs_url=f"git+{url}@{source.commit}")
    file = file_name(source.address)
    name, version, versions = on_github[2] if on_github else source.name, "", list(_VERSION.finditer(file))
    if source.sha256 and len(versions) == 1:  # a wrong version would be worse than none
        name, version = file[: versions[0].start()] or name, versions[0][1].replace("_", ".")
    place = {"checksum": f"sha256:{source.sha256}", "download_url": url}
    return name, version, url and purl("generic", name, version, **place)


def url_of(address: str) -> str:
    """Writes git's `user@host:path` as a URL. It is empty for a local path and a requirement."""
    if local_path(address) is not None:
        return ""
    scp = _SCP_FORM.fullmatch(address)
    return f"ssh://{scp[1]}/{scp[2]}" if scp else address
