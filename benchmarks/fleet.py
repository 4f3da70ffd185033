"""A second host that gets a kit from a shared cache, and the memory that a large kit needs."""

from __future__ import annotations

import json
import shutil
import subprocess
import threading
from collections.abc import Iterator
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from benchmarks.job import KITBUILD, Cost, measure

LARGE_RECIPE = """\
format: 1
name: large
build: [{run: head -c 2000000000 /dev/urandom > $OUT/data}]
verify: [{run: test -s $OUT/data}]
"""


class _QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments: object) -> None:
        pass


def configure(host: Path, shared: Path) -> None:
    """Gives the host the cache and the key in `shared`. The first call creates them."""
    if not shared.exists():
        (shared / "kits").mkdir(parents=True)
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", shared / "key"], check=True)
        (shared / "signers").write_text(f"bench {(shared / 'key.pub').read_text()}")
    settings = {
        "caches": f"{shared}/kits",
        "signing_key": f"{shared}/key",
        "allowed_signers": f"{shared}/signers",
    }
    (host / "config.yaml").write_text(json.dumps(settings))


def large_kit(directory: Path) -> Iterator[tuple[str, Cost]]:
    directory.mkdir()
    configure(directory, directory / "shared")
    (directory / "recipe.yaml").write_text(LARGE_RECIPE)
    measure([KITBUILD, "build", "recipe.yaml"], directory)
    yield "push", measure([KITBUILD, "push", "out/large"], directory)
    handler = partial(_QuietHandler, directory=str(directory / "shared/kits"))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for title, command in (
            ("build, from a directory", ["build", "recipe.yaml"]),
            ("pull, over HTTP", ["pull", "large", "--from", f"http://127.0.0.1:{server.server_port}"]),
        ):
            for name in ("cache", "out"):
                shutil.rmtree(directory / name)
            yield title, measure([KITBUILD, *command], directory)
            assert (directory / "out/large/SHA256SUMS.sig").exists()
        server.shutdown()
    shutil.rmtree(directory)
