"""The opt-in log, and the counters of what went wrong."""

import fcntl
import os
import re

import numpy as np
import pytest
from support import PATIENCE, eventually
from support.network import dial
from support.roles import Target

import skiff

LINE = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]{15}Z skiff\[\d+\] (error|warning|info|debug): (.*)")
NAME = "two\nlines \x1b[31m %s größe"


def misbehave(peer):
    with pytest.raises(PermissionError):
        peer.zeros(1)


@pytest.mark.parametrize(
    ("level", "expected"),
    [
        ("off", set()),
        ("error", set()),
        ("Warning", {"warning"}),
        ("info", {"warning", "info"}),
        ("DEBUG", {"warning", "info", "debug"}),
    ],
)
def test_each_level_adds_its_own_lines(spawn, connect, tmp_path, level, expected):
    log = tmp_path / "a log"
    log.write_text("")
    target = spawn(Target, log_level=level, log_file=log)
    target.register(np.zeros(1), NAME)
    with connect(target) as peer:
        misbehave(peer)
    assert eventually(lambda: not target.holds("endpoints"))
    lines = [LINE.fullmatch(each).groups() for each in log.read_text().splitlines()]
    assert {level for level, _ in lines} == expected
    if "debug" in expected:
        story = ["listening on", "over shm", "'two lines  [31m %s größe'", "allow_all", "has ended"]
        assert all(words in line for words, (_, line) in zip(story, lines, strict=True))


def test_it_goes_to_standard_error_and_only_when_asked(capfd):
    skiff.listen().close()
    assert capfd.readouterr() == ("", "")
    skiff.listen(log_level="info").close()
    assert "info: listening on 127.0.0.1" in capfd.readouterr().err


def test_a_lost_peer_is_a_warning_if_work_was_lost(spawn, connect, tmp_path):
    target, log = spawn(Target), tmp_path / "log"
    peer = connect(target, log_level="warning", log_file=log)
    target.freeze()
    request = peer.post_send(bytes(8 << 20))
    target.kill()
    with pytest.raises(ConnectionError):
        request.wait(PATIENCE)
    assert re.search("warning: .* has ended, .* closed the connection or died", log.read_text())


def test_bad_settings_are_named(tmp_path):
    with pytest.raises(ValueError, match="log_level: write off, error, warning, info or debug"):
        skiff.listen(log_level="loud")
    with pytest.raises(ValueError, match=r"log_file .*absent/log: No such file"):
        skiff.listen(log_level="error", log_file=tmp_path / "absent/log")


def test_failures_are_counted_on_both_sides(spawn, connect):
    target = spawn(Target)
    peer = connect(target)
    target.accept()
    misbehave(peer)
    ours, theirs = peer.stats(), target.call(lambda here: here.peer.stats())
    assert [ours["failed"], ours["refused"], theirs["failed"], theirs["refused"]] == [1, 0, 0, 1]


def test_unauthenticated_clients_cannot_stop_a_process_by_filling_its_log(spawn, connect):
    def log_to_a_pipe_that_nobody_reads(here):
        here.pipe = os.pipe()
        fcntl.fcntl(here.pipe[1], fcntl.F_SETPIPE_SZ, 4096)
        os.dup2(here.pipe[1], 2)

    target = spawn(Target, log_level="warning")
    target.call(log_to_a_pipe_that_nobody_reads)
    for _ in range(100):
        with dial(target.address) as raw:
            raw.sendall(b"G")
    assert connect(target).window_names() == []
