"""Real nginx and a real registry on loopback, with TLS and a login if asked. Each lives for one block."""

import json
import socket
import subprocess
import time
from contextlib import contextmanager

from tests.support.nightly_harness import tool

USER, PASSWORD = "builder", "s3cret-word"


def certificate(directory):
    """Returns the files of a self-signed certificate for 127.0.0.1, and of its key."""
    files = directory / "server.crt", directory / "server.key"
    if not files[0].exists():
        subject = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", files[1]]
        subprocess.run(
            [tool("openssl"), "req", "-x509", *key, *subject, "-out", files[0]],
            check=True,
            capture_output=True,
        )
    return files


def _passwords(directory):
    subprocess.run(
        [tool("htpasswd"), "-Bbc", directory / "passwords", USER, PASSWORD], check=True, capture_output=True
    )
    return directory / "passwords"


@contextmanager
def registry_at(directory, *, secure=False):
    """Yields `127.0.0.1:PORT` of an empty registry."""
    address = _free_address()
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": directory / "registry"}},
        "http": {"addr": address},
    }
    if secure:
        settings["http"]["tls"] = dict(zip(("certificate", "key"), certificate(directory)))
        settings["auth"] = {"htpasswd": {"realm": "kits", "path": _passwords(directory)}}
    (directory / "registry.yml").write_text(json.dumps(settings, default=str))
    with _running(
        [tool("docker-registry"), "serve", directory / "registry.yml"], address, directory / "registry.log"
    ):
        yield address


@contextmanager
def nginx_at(directory, root, *, tls=False, more=""):
    """Yields the address at which it serves `root`, to USER only. Its requests are in `access.log`."""
    address = _free_address()
    if tls:
        more += ' ssl_certificate "{}"; ssl_certificate_key "{}";'.format(*certificate(directory))
    temporary = "".join(
        f"{name}_temp_path nginx-temp;" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (directory / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid; error_log stderr; events {{}}
        http {{
            access_log access.log; {temporary}
            server {{
                listen {address} {"ssl" * tls}; root "{root}";
                auth_basic kits; auth_basic_user_file "{_passwords(directory)}"; {more}
            }}
        }}
    """)
    command = [tool("nginx", "/usr/sbin"), "-p", directory, "-c", directory / "nginx.conf"]
    with _running(command, address, directory / "nginx.log"):
        yield address


def _free_address():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{free.getsockname()[1]}"


@contextmanager
def _running(command, address, log):
    with open(log, "wb") as output, subprocess.Popen(command, env={}, stdout=output, stderr=output) as server:
        try:
            while not _listens(address):
                assert server.poll() is None, log.read_text()
                time.sleep(0.05)
            yield
        finally:
            server.terminate()


def _listens(address):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", int(address.partition(":")[2]))) == 0
