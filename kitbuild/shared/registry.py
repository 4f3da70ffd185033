"""A shared cache in one repository of an OCI registry, through skopeo.

A kit is an ordinary image with one layer, its tarball. Every registry takes that.
"""

from __future__ import annotations

import gzip
import hashlib
import json
import re
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from kitbuild.core import process
from kitbuild.core.arch import DEBIAN_NAMES
from kitbuild.formats import oci
from kitbuild.kit.manifest import Manifest
from kitbuild.shared.cache import STEM, CacheError, Entry, SharedCache, slug, stem
from kitbuild.sources.fetching import Fetch
from kitbuild.trees.disk import CHUNK

_ANNOTATION = "kitbuild.entry"
_MEDIA_TYPE = "application/vnd.oci.image."
_ABSENT = re.compile(r"(?i)(manifest|name)[ _]unknown|(artifact|repository) \S+ not found|\b404 \(?not found")
_SLOWEST_BYTES_A_SECOND = 50_000  # skopeo has no limit for a stalled transfer, only one for the whole
_PARALLEL_REQUESTS = 8


class _Absent(CacheError):
    """The registry has no such tag or repository."""


class RegistryCache(SharedCache):
    is_writable = True

    def entries(self, name: str, fetch: Fetch) -> list[Entry]:
        def entry(tag: str) -> Entry | None:
            with suppress(_Absent, KeyError, TypeError, ValueError, msgspec.ValidationError):  # not a kit
                found = msgspec.convert(
                    json.loads(self._image(tag, fetch)["annotations"][_ANNOTATION]), Entry
                )
                return found if stem(found.name, found.key) == tag and name in ("", found.name) else None
            return None

        tags = [
            tag for tag in self._tags(fetch) if (ours := STEM.fullmatch(tag)) and slug(name) in ("", ours[1])
        ]
        with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
            return list(filter(None, pool.map(entry, tags)))

    def has(self, name: str, key: str, fetch: Fetch) -> bool:
        with suppress(_Absent):
            return bool(self._image(stem(name, key), fetch))
        return False

    def download(self, name: str, key: str, scratch: Path, fetch: Fetch) -> Path:
        layers = self._image(stem(name, key), fetch).get("layers", [])
        if len(layers) != 1:
            raise CacheError("its image is not a kit", "Push the kit again.")
        fetch.progress(0, 0, "downloading")
        self._copy("src", self._reference(stem(name, key)), f"dir:{scratch}/image", layers[0]["size"], fetch)
        # The tag may have been pushed again since. skopeo has tested the digests in this copy.
        layers = json.loads((scratch / "image/manifest.json").read_bytes())["layers"]
        return oci.blob(scratch / "image", layers[0])

    def prepare_upload(self, fetch: Fetch) -> None:
        with suppress(_Absent):
            self._image(stem("kitbuild", "0" * 64), fetch)

    def upload(self, manifest: Manifest, write: Callable[[Path], None], fetch: Fetch) -> None:
        with fetch.cache.scratch() as image:
            write(image / "layer")
            config = {
                "architecture": DEBIAN_NAMES[manifest.arch],
                "os": "linux",
                "created": manifest.created,
                "config": {},
                "rootfs": {"type": "layers", "diff_ids": [_unpacked_digest(image / "layer")]},
            }
            (image / "config").write_text(json.dumps(config))
            layer = _blob(image / "layer", "layer.v1.tar+gzip")
            described = {
                "schemaVersion": 2,
                "mediaType": f"{_MEDIA_TYPE}manifest.v1+json",
                "config": _blob(image / "config", "config.v1+json"),
                "layers": [layer],
                "annotations": {
                    _ANNOTATION: json.dumps(
                        msgspec.to_builtins(Entry.of(manifest, layer["size"], time.time_ns()))
                    )
                },
            }
            (image / "manifest.json").write_text(json.dumps(described))
            self._copy(
                "dest",
                f"dir:{image}",
                self._reference(stem(manifest.name, manifest.key)),
                layer["size"],
                fetch,
            )

    def _reference(self, tag: str = "") -> str:
        return f"docker://{self._address.partition('://')[2]}{tag and ':'}{tag}"

    def _tags(self, fetch: Fetch) -> list[str]:
        with suppress(_Absent):
            return list(json.loads(self._ask(["list-tags", self._reference()], fetch))["Tags"] or ())
        return []

    def _image(self, tag: str, fetch: Fetch) -> dict[str, Any]:
        return dict(json.loads(self._ask(["inspect", "--raw", self._reference(tag)], fetch)))

    def _ask(self, words: list[str], fetch: Fetch) -> bytes:
        return self._skopeo([*words, *self._plain_http("")], fetch.config().timeout)

    def _copy(self, side: str, origin: str, target: str, size: int, fetch: Fetch) -> None:
        flags = ["--quiet", f"--retry-times={fetch.config().retries}", *self._plain_http(f"{side}-")]
        self._skopeo(
            ["copy", *flags, origin, target], 4 * fetch.config().timeout + size / _SLOWEST_BYTES_A_SECOND
        )

    def _plain_http(self, side: str) -> list[str]:
        return [f"--{side}tls-verify=false"] if self._address.startswith("oci+http:") else []

    def _skopeo(self, words: list[str], seconds: float) -> bytes:
        if not shutil.which("skopeo"):
            raise CacheError("this host has no skopeo", "Install it.")
        done = process.capture(["skopeo", *words], timeout=seconds)
        if done.timed_out:
            raise CacheError(f"timed out after {seconds:.0f} s", "Check the address and the network.")
        if done.status:
            said = re.sub(r'(?s).*msg="(.*)"', r"\1", done.text).replace('\\"', '"')
            raise (_Absent if _ABSENT.search(said) else CacheError)(said, self._hint(said))
        return done.stdout

    def _hint(self, said: str) -> str:
        if "HTTP response to HTTPS" in said:
            return "For a registry without TLS, write oci+http://."
        if "x509" in said:
            return "Put its authority's certificate in /etc/containers/certs.d, or name it in SSL_CERT_FILE."
        return f"Check the address, and `skopeo login {self._address.split('/')[2]}`."


def _blob(file: Path, kind: str) -> dict[str, Any]:
    return {"mediaType": _MEDIA_TYPE + kind, **oci.store(file)}


def _unpacked_digest(layer: Path) -> str:
    digest = hashlib.sha256()
    with gzip.open(layer) as stream:
        while chunk := stream.read(CHUNK):
            digest.update(chunk)
    return f"sha256:{digest.hexdigest()}"
