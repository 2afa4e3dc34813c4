"""How the key file is made, and which ones are refused."""

import os
import re
import stat
import subprocess
import sys

import pytest
from support import PATIENCE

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
    other = key_file.with_name("other")
    skiff.listen(key_file=other).close()
    assert other.read_text() != key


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
