"""Which modules `skiff serve --service` takes."""

import sys

import pytest
from support import PATIENCE
from support.commands import outcome
from support.daemons import SERVE, Served

import skiff
from skiff.service.registry import survey


@pytest.fixture
def module(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    return tmp_path / "my work.py"


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("def f(x) -> None: ...", "f: TypeError: annotate x"),
        ("def f(x: int): ...", "annotate return"),
        ("def f(x: list[int]) -> None: ...", "list[int] cannot travel"),
        ("def f(*x: int) -> None: ...", "name each one"),
        ("def f(timeout: int) -> None: ...", "rename that parameter"),
        ("async def f() -> None: ...", "plain function"),
        ("def _f() -> None: ...", "no public function"),
        ("import not_there", "ModuleNotFoundError"),
        ("def f(", "SyntaxError"),
        ("raise SystemExit('no licence')", "no licence"),
    ],
)
def test_a_bad_module_is_named_with_the_cause(module, source, cause):
    module.write_text(source)
    problem, _ = survey(str(module))
    assert problem.startswith(str(module))
    assert cause in problem


def test_imports_are_not_published_and_windows_line_ends_are_read(module):
    module.write_text(
        "\ufefffrom __future__ import annotations\nfrom os.path import join\nimport functools\n"
        "@functools.cache\ndef f(x: int | None = None) -> str: ...\n",
        newline="\r\n",
    )
    assert survey(str(module)) == ("", ["f(x: int | None = None) -> str"])


def test_the_daemon_does_not_start_with_a_missing_module():
    result = outcome(*SERVE, "127.0.0.1:0", "--service=absent", timeout=PATIENCE)
    assert result.returncode == 2
    assert result.stderr.startswith("skiff: --service absent: ModuleNotFoundError")


def test_a_module_by_name_and_a_call_that_outlasts_the_kernel_timeout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "slow.py").write_text("import time\ndef stall() -> None: time.sleep(600)")
    with Served(tmp_path, "--service=slow", "--kernel-timeout=0.3") as daemon:
        with skiff.connect_service(daemon.address) as service, pytest.raises(ConnectionError):
            service.stall(timeout=PATIENCE)
        assert daemon.logs("kernel-timeout")
