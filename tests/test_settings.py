"""Settings from arguments, the environment and the file."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT, namespaces

import skiff

DOCS = ROOT / "docs/reference/settings.md"


def setting(name, **overrides):
    return next(each for each in skiff.settings(**overrides) if each.name == name)


@pytest.fixture
def config(tmp_path, monkeypatch):
    path = tmp_path / "my settings.conf"
    monkeypatch.setenv("SKIFF_CONFIG", str(path))
    return path


def test_docs_table_is_the_engines():
    rows = re.findall(r"(?m)^\| `(\w+)` \| (\w+) \| `(.*)` \| (.*) \|$", DOCS.read_text("utf-8"))
    assert rows == [(each.name, each.type, each.default, each.help) for each in skiff.settings()]


def test_docs_example_loads(config):
    config.write_text(re.search(r"(?s)```ini\n(.*?)```", DOCS.read_text("utf-8"))[1])
    assert setting("nodes").value == "10.0.0.1,10.0.0.2"
    assert setting("message_buffer").value == str(16 << 20)
    assert setting("key_file").value == str(config.parent / "keys" / "rack #4")


def test_defaults_touch_nothing(home):
    assert {each.source for each in skiff.settings()} <= {"default", "CPU quota"}
    assert setting("key_file").value == str(home / ".config" / "skiff" / "key")
    assert not list(home.iterdir())


def test_each_source_overrides_the_last(home, tmp_path, monkeypatch):
    def found(**overrides):
        row = setting("queue_depth", **overrides)
        return row.value, row.source

    usual = home / ".config" / "skiff" / "skiff.conf"
    usual.parent.mkdir(parents=True)
    usual.write_text("\nqueue_depth = 1\nnode = 1\n")
    assert found() == ("1", f"{usual}:2")
    chosen = tmp_path / "chosen.conf"
    chosen.write_text("queue_depth = 2\n")
    monkeypatch.setenv("SKIFF_CONFIG", str(chosen))
    assert found() == ("2", f"{chosen}:1")
    assert setting("node").source == "default"
    monkeypatch.setenv("SKIFF_QUEUE_DEPTH", "")
    assert found() == ("2", f"{chosen}:1")
    monkeypatch.setenv("SKIFF_QUEUE_DEPTH", "3")
    assert found() == ("3", "SKIFF_QUEUE_DEPTH")
    assert found(queue_depth=4) == ("4", "argument")


def test_the_file_chooses_the_transport(config):
    config.write_text("transport = tcp\n")
    with skiff.listen() as listener, skiff.connect(listener.address) as peer:
        assert peer.transport == "tcp"


@pytest.mark.parametrize(
    ("name", "given", "canonical"),
    [
        ("transport", " TCP , Shm,", "tcp,shm"),
        ("transport", ["tcp", "shm"], "tcp,shm"),
        ("transport", "Auto", "auto"),
        ("nodes", "alpha, ::1 ,10.0.0.2", "alpha,::1,10.0.0.2"),
        ("encrypt", True, "true"),
        ("encrypt", "YES", "true"),
        ("encrypt", "Auto", "auto"),
        ("tcp_zero_copy", "Off", "false"),
        ("queue_depth", "010", "10"),
        ("peer_timeout", 0.25, "0.25"),
        ("spin_time", "2E-4", "0.0002"),
        ("message_buffer", "8KiB", "8192"),
        ("message_buffer", "1.5 mib", "1572864"),
        ("message_buffer", "1GiB", "1073741824"),
        ("key_file", Path("/a b/#c"), "/a b/#c"),
    ],
)
def test_canonical_spelling(name, given, canonical):
    assert setting(name, **{name: given}).value == canonical


@pytest.mark.parametrize(
    ("name", "given", "cause"),
    [
        ("transport", "pigeon", "unknown transport 'pigeon'.*shm, .*tcp"),
        ("transport", "auto,tcp", "alone"),
        ("nodes", "a,,b", "empty item"),
        ("nodes", "a b", "commas"),
        ("nodes", "a:80", "no port"),
        ("nodes", "[::1]:80", "no port"),
        ("nodes", "a," * 10_000, "longer than"),
        ("node", "-1", "from 0 to 65535"),
        ("encrypt", "maybe", "write auto, true or false"),
        ("gpu_direct", "auto", "write true or false"),
        ("queue_depth", "0", "from 1 to"),
        ("queue_depth", "1.024", "whole number"),
        ("queue_depth", "0x10", "whole number"),
        ("peer_timeout", "nan", "seconds"),
        ("peer_timeout", "1,5", "seconds"),
        ("peer_timeout", "1e999", "must be from"),
        ("message_buffer", "4MB", "MiB"),
        ("message_buffer", "8191", "from 8192"),
        ("key_file", "~bob/key", "in full"),
    ],
    ids=lambda value: value[:16],
)
def test_bad_value_names_its_source_and_cause(name, given, cause, config, monkeypatch):
    config.write_text("")
    with pytest.raises(ValueError, match=f"argument: .*{name}.*{cause}"):
        skiff.listen(**{name: given})
    monkeypatch.setenv(f"SKIFF_{name.upper()}", given)
    with pytest.raises(ValueError, match=f"SKIFF_{name.upper()}: .*{name}.*{cause}"):
        skiff.settings()
    config.write_text(f"# first\n{name} = {given}\n")
    with pytest.raises(ValueError, match=f"conf:2: .*{name}.*{cause}"):
        skiff.settings()


def test_unknown_names(monkeypatch):
    with pytest.raises(ValueError, match=r"unknown setting 'transprot'.*transport"):
        skiff.connect("127.0.0.1:1", transprot="tcp")
    monkeypatch.setenv("SKIFF_%s%n", "tcp")
    with pytest.raises(ValueError, match="SKIFF_%s%n: unknown setting"):
        skiff.listen()


@pytest.mark.parametrize("service", ["SKIFF", "SKIFF_HEAD", "SKIFF_NODE", "SKIFF_" + "X" * 57])
def test_variables_of_a_kubernetes_service_are_ignored(service, monkeypatch):
    before = skiff.settings()
    variables = {
        "SERVICE_HOST": "10.96.0.7",
        "SERVICE_PORT": "7543",
        "PORT": "tcp://10.96.0.7:7543",
    }
    variables |= {"SERVICE_PORT_METRICS": "9090", "SERVICE_PORT_" + "Y" * 63: "9091"}
    for protocol in ("tcp", "udp", "sctp"):
        port = f"PORT_7543_{protocol.upper()}"
        variables |= {port: f"{protocol}://[fd00::7]:7543", f"{port}_PROTO": protocol}
        variables |= {f"{port}_PORT": "7543", f"{port}_ADDR": "fd00::7"}
    for name, value in variables.items():
        monkeypatch.setenv(f"{service}_{name}", value)
    assert skiff.settings() == before


@pytest.mark.parametrize(
    "name", ["TRANS_PORT", "TRANSPORTS", "ENCRYPTION", "KEYFILE", "SERVER", "GROUP_PORT", "HOST"]
)
def test_a_near_miss_is_not_taken_for_a_service(name, monkeypatch):
    monkeypatch.setenv(f"SKIFF_{name}", "1")
    with pytest.raises(ValueError, match=f"SKIFF_{name}: unknown setting"):
        skiff.settings()


def test_the_machines_file_lies_below_the_users(spawn, home, tmp_path):
    machine, usual = Path("/etc/skiff/skiff.conf"), home / ".config" / "skiff" / "skiff.conf"

    def install(here):
        namespaces.own_mounts()
        namespaces.run("mount -t tmpfs tmpfs /etc; mkdir /etc/skiff")
        machine.write_text("node = 1\nqueue_depth = 1\nkey_file = key\n")

    def found(name):
        row = process.call(lambda here: setting(name))
        return row.value, row.source

    process = spawn()
    process.call(install)
    assert found("queue_depth") == ("1", f"{machine}:2")
    assert found("key_file") == ("/etc/skiff/key", f"{machine}:3")
    usual.parent.mkdir(parents=True)
    usual.write_text("queue_depth = 2\n")
    assert (found("queue_depth"), found("node")) == (("2", f"{usual}:1"), ("1", f"{machine}:1"))
    chosen = tmp_path / "chosen.conf"
    chosen.write_text("queue_depth = 3\n")
    process.call(lambda here: os.environ.update(SKIFF_CONFIG=str(chosen)))
    assert (found("queue_depth"), found("node")) == (("3", f"{chosen}:1"), ("1", f"{machine}:1"))

    process.call(lambda here: machine.write_text("node = 1\nnode = 2\n"))
    with pytest.raises(ValueError, match=f"{machine}:2: node is already set"):
        found("node")
    process.call(lambda here: namespaces.run(f"rm {machine}; mkdir {machine}"))
    with pytest.raises(ValueError, match=f"{machine}: Is a directory; make it a file"):
        found("node")


@pytest.mark.parametrize(
    "content",
    [
        b"# ours\r\ntransport = tcp,shm\r\n\r\nnode = 1\r\n",
        b"# ours\rtransport = tcp,shm\rnode = 1\r",
        b"\xef\xbb\xbftransport = tcp,shm\nnode = 1\n",
        b"transport=tcp,shm\nnode=1",
        b"transport\xc2\xa0=\xc2\xa0tcp,\xc2\xa0shm\nnode = 1\xc2\xa0\n",
        b"  TRANSPORT\t=\tTCP, SHM  \n\t\nNode = 1\n",
        b"transport = \"tcp, shm\"  # quoted\nnode = '1'#too\n",
        b"transport = tcp,shm # it's \xe9 = x\nnode = 1\t# one\n",
    ],
)
def test_files_as_people_save_them(content, config):
    config.write_bytes(content)
    assert (setting("transport").value, setting("node").value) == ("tcp,shm", "1")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("node = 1\n".encode("utf-16"), "UTF-16.*save it as UTF-8"),
        (b"node = 1\r\n\r\nNODE = 1\r\n", "conf:3: node is already set by .*conf:1"),
        (b"[skiff]\n", r"conf:1: cannot read '\[skiff\]'; write name = value"),
        (b"node: 1  # a = b\n", "conf:1: cannot read"),
        (b"\nnodez = 1\n", "conf:2: unknown setting 'nodez'"),
        (b"n\xf6de = 1\n", "conf:1: unknown setting"),
        (b"node = # none\n", "conf:1: .*node: the value is missing"),
        (b'transport = "tcp\n', "conf:1: bad quotes for transport"),
        (b'transport = "tcp", "shm"\n', "conf:1: bad quotes for transport"),
    ],
)
def test_bad_files(content, message, config):
    config.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        skiff.settings()


def test_a_chosen_file_must_be_readable(config):
    with pytest.raises(ValueError, match=r"my settings\.conf: No such file.*SKIFF_CONFIG"):
        skiff.settings()
    config.mkdir()
    with pytest.raises(ValueError, match="Is a directory"):
        skiff.settings()


def test_numbers_ignore_the_locale(tmp_path, monkeypatch):
    (tmp_path / "map").write_text("CHARMAP\n<U0000>..<U007F> \\x00\nEND CHARMAP\n")
    (tmp_path / "source").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    )
    # It complains of the categories that are left out; the program below shows that it worked.
    subprocess.run(
        ["localedef", "-c", "-f", "./map", "-i", "./source", "./comma"],
        cwd=tmp_path,
        capture_output=True,
    )
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    program = """if True:
        import locale, skiff
        locale.setlocale(locale.LC_NUMERIC, "comma")
        values = {each.name: each.value for each in skiff.settings(peer_timeout="2.5")}
        print(values["peer_timeout"], locale.str(2.5))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "2.5 2,5\n"
