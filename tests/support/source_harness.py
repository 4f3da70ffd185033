"""Archives, wheels, a loopback server, and a SourceSet over a scratch project."""

import contextlib
import hashlib
import http.server
import io
import json
import os
import subprocess
import tarfile
import tempfile
import threading
import time
import zipfile
from pathlib import Path
from urllib.parse import unquote

from msgspec.structs import replace

from kitbuild.core.cache import Cache
from kitbuild.core.events import Reporter
from kitbuild.core.files import remove
from kitbuild.sources.lock import Lock
from kitbuild.sources.origin import Target
from kitbuild.sources.source_set import SourceOptions, SourceSet
from kitbuild.trees.disk import scan
from tests.support import commit, git, write


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def member(name, kind=tarfile.REGTYPE, link="", mode=0o644):
    info = tarfile.TarInfo(name)
    info.type, info.linkname, info.mode = kind, link, mode
    return info


def tar(files, compression="gz"):
    """`files` maps names or members to text or bytes."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=f"w:{compression}") as archive:
        for name, content in files.items():
            info = member(name) if isinstance(name, str) else name
            data = content.encode() if isinstance(content, str) else content
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


def zipped(files, modes=None):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in files.items():
            info = zipfile.ZipInfo(name)
            info.external_attr = (modes or {}).get(name, 0o100644) << 16
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def wheel(directory, version, tag="py3-none-any", text="one"):
    info = f"demo_lib-{version}.dist-info"
    files = {
        "demo_lib/include/a.h": text,
        "demo_lib/big.so": "code",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: demo-lib\nVersion: {version}\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    directory.mkdir(exist_ok=True)
    path = directory / f"demo_lib-{version}-{tag}.whl"
    path.write_bytes(zipped(files))
    return path


def link_submodule(parent, path, url, sha, more=""):
    with open(parent / ".gitmodules", "a") as file:
        file.write(f'[submodule "{path}"]\npath = {path}\nurl = {url}\n{more}\n')
    git(parent, "add", ".gitmodules")
    git(parent, "update-index", "--add", "--cacheinfo", f"160000,{sha},{path}")
    git(parent, "commit", "-qm", "submodule")
    return git(parent, "rev-parse", "HEAD")


def publish(server, repo, name):
    """As a dumb HTTP server has it."""
    git(server.directory, "clone", "-q", "--bare", str(repo), name)
    git(server.directory / name, "update-server-info")
    return f"{server.url}/{name}"


class SourceHarness:
    def __init__(self, root):
        self.root = root
        self.cache = Cache(root / "cache")
        self.lock = root / "project" / "kitbuild.lock"
        self.lock.parent.mkdir(exist_ok=True)
        self.events = []

    def set(self, sources, recipe="demo", definitions=None, arch="x86_64", skip=(), **options):
        """One source alone is named `app`."""
        sources = sources if isinstance(sources, dict) else {"app": sources}
        digests = definitions or {name: sha256(repr(source).encode()) for name, source in sources.items()}
        file = str(self.lock.with_name("recipe.yaml"))
        return SourceSet.of(
            {name: replace(source, defined_in=file) for name, source in sources.items()},
            Lock(self.lock, recipe, digests, self.cache, fixed=() if definitions else sources),
            SourceOptions(Target(arch, skip), self.cache, Reporter(self.events.append), **options),
        )

    def export(self, source, **options):
        """Writes the source out, and requires what is written to be what its index says."""
        snapshot = self.set(source, **options).snapshots()["app"]
        directory = Path(tempfile.mkdtemp(dir=self.root))
        snapshot.export({path: path for path in snapshot.index()}, directory)
        assert scan(directory).index() == snapshot.index()
        return directory

    def files(self, source, **options):
        """Text by path; a link as `-> target`, an empty directory as None."""
        directory = self.export(source, **options)
        return {path: _shown(directory / path) for path in scan(directory).index()}

    def pins(self, name="app", recipe="demo"):
        return [entry["pin"] for entry in json.loads(self.lock.read_text())["recipes"][recipe][name]]

    def warnings(self):
        return " ".join(event.text for event in self.events if event.kind == "warning")

    def configure(self, **settings):
        (self.root / "config.yaml").write_text(json.dumps({"format": 1, **settings}))

    def empty_cache(self):
        remove(self.cache.root)


def _shown(path):
    if path.is_symlink():
        return f"-> {os.readlink(path)}"
    return None if path.is_dir() else path.read_bytes().decode(errors="replace")


class Server(http.server.ThreadingHTTPServer):
    """Serves `directory`. Each of `faults` spoils one request: drop, stall, silent, corrupt, or a status."""

    def __init__(self, directory):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.directory = directory
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.faults = []
        self.redirects = {}
        self.requests = []
        self.on_request = lambda: None
        self.answer = None  # a function of the request, which replaces the directory
        self.closing = threading.Event()

    def put(self, name, content):
        (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / name).write_bytes(content)
        return f"{self.url}/{name}"

    def handle_error(self, request, address):
        pass  # clients hang up on purpose


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        server, name = self.server, unquote(self.path.partition("?")[0])[1:]
        server.requests.append((name, self.headers))
        server.on_request()
        if server.answer:
            server.answer(self)
            return
        fault = server.faults.pop(0) if server.faults else None
        if fault == "silent":
            server.closing.wait()
            return
        if name in server.redirects:
            self.send_response(302)
            self.send_header("Location", server.redirects[name])
            self.end_headers()
            return
        if isinstance(fault, int) or not (server.directory / name).is_file():
            self.send_error(fault or 404)
            return
        body = (server.directory / name).read_bytes()
        version = f'"{sha256(body)}"'
        resumed = self.headers["If-Range"] == version
        size, start = len(body), int(self.headers["Range"][6:-1]) if resumed else 0
        body = body[start:]
        self.send_response(206 if resumed else 200)
        if resumed:
            self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
        self.send_header("ETag", version)
        if self.command == "POST":
            self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        half = len(body) // 2
        if fault == "corrupt":
            body = body[:half] + bytes([body[half] ^ 1]) + body[half + 1 :]
        self.wfile.write(body[:half] if fault in ("drop", "stall") else body)
        if fault == "stall":
            server.closing.wait()

    do_POST = do_GET

    def reply(self, status, body=b"", **headers):
        """A header whose value is None is left out."""
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def processes_naming(text):
    """Those that stay. On a busy host, a killed process is listed until it gets the processor again."""
    for _ in range(50):
        found = []
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with contextlib.suppress(OSError):
                if text.encode() in path.read_bytes():
                    found.append(path.parent.name)
        if not found:
            break
        time.sleep(0.1)
    return found


def rpm(directory, files, *defines):
    """An RPM from the real rpmbuild, with the files of a directory."""
    spec = ["Name: demo", "Version: 1", "Release: 1", "Summary: demo", "License: MIT", "AutoReqProv: no"]
    spec += ["%description", "demo", "%install", f"cp -a {files}/. %{{buildroot}}", "%files", "/*"]
    write(directory, {"demo.spec": "\n".join(spec) + "\n"})
    settings = [f"_topdir {directory}", "__os_install_post %{nil}", "_build_id_links none", *defines]
    command = ["rpmbuild", "-bb", *(f"--define={each}" for each in settings), directory / "demo.spec"]
    subprocess.run(command, check=True, capture_output=True)
    return next(directory.glob("RPMS/*/*.rpm")).read_bytes()


def commit_large(repo, files):
    """Commits `files` through the real git-lfs, which keeps the *.bin files."""
    commit(repo, {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    git(repo, "lfs", "install", "--local", "--skip-repo")
    return commit(repo, files, tag="v1")
