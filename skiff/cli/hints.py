"""What `skiff serve` prints to help a second machine install Skiff and connect."""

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


def _scp_path(host: str, path: Path) -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        host = f"{getpass.getuser()}@{host}"
    return shlex.quote(f"{host}:{path}")


def _install_commands(host: str) -> list[str]:
    """Installs from the same source that pip used for this installation."""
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
        return [f"git clone {_scp_path(host, path)} skiff-source", f"{PIP} ./skiff-source"]
    return [f"scp -r {_scp_path(host, path)} .", f"{PIP} {shlex.quote(f'./{path.name}')}"]


def setup_hints(address: str, key_file: str, encrypt: str) -> str:
    warning = f"Whoever holds that key can run any code as this user. {ENCRYPTION[encrypt]}"
    if address.startswith("unix:"):
        return (
            f"Programs that can reach that socket connect with skiff.connect({address!r}).\n"
            f"They need the key in {key_file}.\n\n{warning}"
        )
    host, _, port = address.rpartition(":")
    heading = "On another machine (Debian or Ubuntu, with Python 3.11 or later):"
    if ipaddress.ip_address(host.strip("[]")).is_loopback:
        heading = (
            f'This is loopback only. Programs here connect with skiff.connect("{address}").\n'
            f"To serve other machines, run `skiff serve 0.0.0.0:{port}` on a host with a network."
            f"\n{heading}"
        )
        host = socket.gethostname()
    program = f'import skiff; print(skiff.connect("{host}:{port}").zeros(4, "float32").read())'
    commands = [
        f"sudo apt-get install -y {PACKAGES}",
        "python3 -m venv skiff-env",
        *_install_commands(host),
        "mkdir -p ~/.config/skiff",
        f"scp -p {_scp_path(host, Path(key_file).absolute())} ~/.config/skiff/key",
        f"skiff-env/bin/python -c {shlex.quote(program)}",
    ]
    return "\n".join([heading, "", *(f"    {command}" for command in commands), "", warning])
