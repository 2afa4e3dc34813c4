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
# By the value of the `encrypt` setting.
ENCRYPTION = {
    "true": "No data travels in the clear.",
    "auto": "No data travels in the clear between machines, unless either side names rdma, ucx,"
    " udp or fabric in its transport setting.",
    "false": "Data travels in the clear if the client too sets encrypt = false, or either side"
    " names rdma, ucx, udp or fabric in its transport setting.",
}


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


def directions(address: str, key_file: str, encrypt: str) -> str:
    warning = f"Whoever holds that key can run any code as this user. {ENCRYPTION[encrypt]}"
    if address.startswith("unix:"):
        return (
            f"Programs on this machine that can reach that socket can skiff.connect({address!r}).\n"
            f"They need the key in {key_file}.\n\n{warning}"
        )
    host, _, port = address.rpartition(":")
    heading = "On another machine (Debian or Ubuntu, with Python 3.11 or later):"
    if ipaddress.ip_address(host.strip("[]")).is_loopback:
        heading = (
            f'This is loopback only: programs on this machine can skiff.connect("{address}").\n'
            f"To serve others, run `skiff serve 0.0.0.0:{port}` instead.\n{heading}"
        )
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
    return "\n".join([heading, "", *(f"    {command}" for command in commands), "", warning])
