"""How the key file is made, and which ones are refused."""

import os
import re
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from support import PATIENCE, namespaces
from support.keys import new_key
from support.users import ALICE, STAFF, become, needs_root

import skiff


@pytest.fixture
def key_file(home):
    return home / ".config" / "skiff" / "key"


def test_key_is_created_once_and_private(key_file):
    previous = os.umask(0)
    try:
        skiff.listen().close()
    finally:
        os.umask(previous)
    key = key_file.read_text()
    assert re.fullmatch(r"[0-9A-F]{64}\n", key)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (key_file, *key_file.parents[:2])]
    assert modes == [0o600, 0o700, 0o700]
    skiff.listen().close()
    assert key_file.read_text() == key
    key_file.unlink()
    skiff.listen(key_file=key_file).close()
    assert key_file.read_text() != key


def test_a_mistyped_key_file_is_not_created(home):
    path = home / "kye"
    for start in (skiff.listen, skiff.connect):
        with pytest.raises(FileNotFoundError, match="kye") as caught:
            start("127.0.0.1:1", key_file=path)
    assert not list(home.iterdir())
    command = re.search("`(.*)`", str(caught.value))[1]
    subprocess.run(["sh", "-ec", command.replace("FILE", "kye")], cwd=home, check=True)
    skiff.listen(key_file=path).close()


def test_racing_processes_agree_on_one_key(key_file):
    program = """if True:
        import skiff
        print(flush=True)
        input()
        with skiff.listen() as listener:
            print(listener.address, flush=True)
            input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    racers = [subprocess.Popen([sys.executable, "-c", program], **pipes) for _ in range(6)]
    try:
        for racer in racers:
            racer.stdout.readline()
        for racer in racers:
            racer.stdin.write("\n")
        for racer in racers:
            skiff.connect(racer.stdout.readline().strip(), timeout=PATIENCE).close()
    finally:
        for racer in racers:
            racer.communicate("\n\n", timeout=PATIENCE)
    assert list(key_file.parent.iterdir()) == [key_file]


def test_a_pasted_key_is_the_same_key(key_file, tmp_path):
    pasted = tmp_path / "pasted"
    pasted.touch(0o600)
    with skiff.listen() as listener:
        pasted.write_bytes(b"\r\n  " + key_file.read_bytes().strip().lower() + b" \r\n")
        with skiff.connect(listener.address, key_file=pasted) as peer:
            assert not peer.closed


@pytest.mark.parametrize(
    "content",
    ["", "c0ffee" * 10, "c0ffee" * 11, "c0ffee" * 10 + "oops", "c0ffee" * 1000],
    ids=["empty", "short", "long", "not-hex", "huge"],
)
def test_malformed_key_is_refused_and_kept(content, tmp_path):
    path = tmp_path / "key"
    path.touch(0o600)
    path.write_text(content)
    with pytest.raises(ValueError, match="64 hexadecimal digits; copy it again") as caught:
        skiff.listen(key_file=path)
    assert str(path) in str(caught.value)
    assert "c0ffee" not in str(caught.value).lower()
    assert path.read_text() == content


@pytest.mark.parametrize("mode", [0o640, 0o604, 0o620], ids=oct)
def test_key_open_to_others_is_refused(mode, key_file):
    skiff.listen().close()
    key_file.chmod(mode)
    with pytest.raises(PermissionError, match="chmod 600"):
        skiff.listen()


def test_key_file_in_an_impossible_place(tmp_path):
    os.mkfifo(tmp_path / "pipe", 0o600)
    for path in (tmp_path, tmp_path / "pipe"):
        with pytest.raises(ValueError, match="not a regular file"):
            skiff.listen(key_file=path)
    with pytest.raises(NotADirectoryError, match="key_file"):
        skiff.listen(key_file=tmp_path / "pipe" / "key")


def enter_pod(here, user, mode):
    """Lays a secret out as the kubelet does, on a read-only volume."""
    namespaces.own_mounts()
    namespaces.run("mount -t tmpfs -o mode=755 secret /mnt; mkdir -m 755 /mnt/..2031")
    os.chown(new_key(Path("/mnt/..2031/key"), mode), 0, STAFF)
    namespaces.run("cd /mnt; ln -s ..2031 ..data; ln -s ..data/key key; mount -o remount,ro /mnt")
    del os.environ["HOME"]
    become(here, user)


def talk_to_itself(here, settings):
    with skiff.listen(**settings) as listener, skiff.connect(listener.address, **settings) as peer:
        peer.send(b"hello")
        return listener.accept(PATIENCE).recv(PATIENCE)


@needs_root
@pytest.mark.parametrize("user", [ALICE, 0])
@pytest.mark.parametrize("mode", [0o440, 0o640], ids=oct)
def test_a_key_from_a_mounted_secret(spawn, user, mode):
    pod = spawn()
    pod.call(enter_pod, user, mode)
    assert pod.call(talk_to_itself, {"key_file": "/mnt/key"}) == b"hello"


@needs_root
def test_a_secret_in_a_user_namespace_where_root_has_no_id(spawn):
    pod = spawn()
    pod.call(enter_pod, ALICE, 0o440)
    pod.call(namespaces.own_mounts)
    assert pod.call(lambda here: Path("/mnt/key").stat().st_uid) == 65534
    assert pod.call(talk_to_itself, {"key_file": "/mnt/key"}) == b"hello"


@needs_root
@pytest.mark.parametrize("mode", [0o644, 0o400, 0o460], ids=oct)
def test_a_secret_with_another_mode_gets_advice_that_suits_a_mount(spawn, mode):
    pod = spawn()
    pod.call(enter_pod, ALICE, mode)
    with pytest.raises(PermissionError, match=r"defaultMode: 0440.*fsGroup") as caught:
        pod.call(talk_to_itself, {"key_file": "/mnt/key"})
    assert "chmod" not in str(caught.value)


@needs_root
def test_a_pod_without_a_key_or_a_writable_home(spawn):
    pod = spawn()
    pod.call(enter_pod, ALICE, 0o440)
    with pytest.raises(ValueError, match=r"no home folder.*set key_file.*openssl rand"):
        pod.call(talk_to_itself, {})
    pod.call(lambda here: os.environ.update(HOME="/mnt"))
    with pytest.raises(OSError, match=r"cannot create.*Read-only.*set key_file.*openssl rand"):
        pod.call(talk_to_itself, {})


@needs_root
def test_only_root_shares_a_key_with_a_group(tmp_path):
    key = new_key(tmp_path / "key", 0o440)
    skiff.listen(key_file=key).close()
    os.chown(key, ALICE, STAFF)
    with pytest.raises(PermissionError, match="chmod 600"):
        skiff.listen(key_file=key)
