"""The commands that take a second machine from nothing to connected."""

import getpass
import importlib.metadata
import ipaddress
import json
import shlex
import socket
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

PACKAGES = "gcc git libssl-dev python3-dev python3-venv"
PIP = "skiff-env/bin/pip install"


def _remote(host: str, path: Path) -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        host = f"{getpass.getuser()}@{host}"
    return shlex.quote(f"{host}:{path}")


def _install(host: str) -> list[str]:
    """From wherever pip got this installation."""
    origin = {}
    with suppress(importlib.metadata.PackageNotFoundError):
        record = importlib.metadata.distribution("skiff-rma").read_text("direct_url.json")
        origin = json.loads(record or "{}")
    url = urlsplit(origin.get("url", ""))
    if url.scheme not in ("", "file"):
        vcs = origin.get("vcs_info")
        source = f"{vcs['vcs']}+{url.geturl()}@{vcs['commit_id']}" if vcs else url.geturl()
        return [f"{PIP} {shlex.quote(source)}"]
    path = Path(url2pathname(url.path))
    if not (url.scheme and path.exists()):
        return [f"{PIP} ./skiff-source  # first put a copy of Skiff's source there"]
    if (path / ".git").exists():
        return [f"git clone {_remote(host, path)} skiff-source", f"{PIP} ./skiff-source"]
    return [f"scp -r {_remote(host, path)} .", f"{PIP} {shlex.quote(f'./{path.name}')}"]


def directions(address: str, key_file: str, encrypts: bool) -> str:
    host, _, port = address.rpartition(":")
    bound = ipaddress.ip_address(host.strip("[]"))
    heading = "On another machine (Debian or Ubuntu, with Python 3.11 or later):"
    if bound.is_loopback:
        heading = (
            f'This is loopback only: programs on this machine can skiff.connect("{address}").\n'
            f"To serve others, run `skiff serve 0.0.0.0:{port}` instead.\n{heading}"
        )
    if bound.is_loopback or bound.is_unspecified:
        host = socket.gethostname()
    program = f'import skiff; print(skiff.connect("{host}:{port}").zeros(4, "float32").read())'
    commands = [
        f"sudo apt-get install -y {PACKAGES}",
        "python3 -m venv skiff-env",
        *_install(host),
        "mkdir -p ~/.config/skiff",
        f"scp -p {_remote(host, Path(key_file).absolute())} ~/.config/skiff/key",
        f"skiff-env/bin/python -c {shlex.quote(program)}",
    ]
    warning = "Whoever holds that key can run any code as this user. " + (
        "No data travels in the clear."
        if encrypts
        else "Data travels in the clear unless either side sets encrypt."
    )
    return "\n".join([heading, "", *(f"    {command}" for command in commands), "", warning])
