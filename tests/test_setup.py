"""Which system packages tools/setup installs, and which build each Make target asks it for."""

import re

import pytest
from support import ROOT
from support.commands import outcome, output_of

OPTIONAL = ["libucx-dev", "libibverbs-dev", "librdmacm-dev"]

# Every command is a shell function and PATH is an empty folder, so no real program can start.
SCRIPT = """
source "$3" "$1"
export PATH=$PWD
env() { shift; "$@"; }
can_include() { :; }
has_header() { [[ $1 != ucp/* && $1 != infiniband/* && $1 != rdma/* ]]; }
record() { [ "$1" = update ] || echo "${*: -1}" >>installed; }
eval "$2"
check_system_packages
install_packages
"""
AS_ROOT, AS_USER = "id() { echo 0; };", "id() { echo 1000; };"
APT = 'apt-get() { record "$@"; };'
APT_OFFLINE = "apt-get() { return 100; };"
APT_WITH_OLD_UCX = 'apt-get() { [[ $* != *"(>= 1.13)" ]] && record "$@"; };'
SUDO = 'sudo() { [ "$1" != -n ] || shift; "$@"; };'
SUDO_WITH_PASSWORD = 'sudo() { [ "$1" = -n ] || record prompt; return 1; };'


def install(folder, system, extra=""):
    """Returns the outcome, and the last package of each apt-get that succeeded."""
    (installed := folder / "installed").touch()
    result = outcome("bash", "-c", SCRIPT, "setup", extra, system, ROOT / "tools/setup", cwd=folder)
    return result, [line.split()[0] for line in installed.read_text().splitlines()]


@pytest.mark.parametrize(
    ("system", "expected"),
    [
        pytest.param(AS_ROOT + APT, OPTIONAL, id="root"),
        pytest.param(AS_USER + APT + SUDO, OPTIONAL, id="sudo"),
        pytest.param(AS_USER + APT + SUDO_WITH_PASSWORD, [], id="password"),
        pytest.param(AS_USER + APT, [], id="no sudo"),
        pytest.param(AS_ROOT, [], id="no apt"),
        pytest.param(AS_ROOT + APT_OFFLINE, [], id="offline"),
        pytest.param(AS_ROOT + APT_WITH_OLD_UCX, OPTIONAL[1:], id="old ucx"),
    ],
)
def test_the_demo_installs_ucx_and_rdma_only_where_it_can(tmp_path, system, expected):
    result, installed = install(tmp_path, system)
    assert (result.returncode, installed) == (0, expected), result.stderr
    advised = result.stdout.partition("run make again:")[2].split()
    assert advised == [each for each in OPTIONAL if each not in expected]


def test_an_extra_requires_them(tmp_path):
    result, _ = install(tmp_path, AS_ROOT + APT_OFFLINE, extra="test")
    assert result.returncode == 1
    assert f"could not install: {' '.join(OPTIONAL)}" in result.stderr


@pytest.mark.parametrize(
    ("target", "debug"),
    {
        "check": "ON",
        "test": "ON",
        "soak": "ON",
        "demo": "OFF",
        "bench": "OFF",
        "dist": "OFF",
    }.items(),
)
def test_only_the_tests_get_the_debug_build(target, debug, monkeypatch):
    monkeypatch.delenv("MAKEFLAGS", raising=False)
    commands = output_of("make", "--dry-run", "MAKE=true", target, cwd=ROOT)
    assert set(re.findall(r"(?m)^(.*)tools/setup", commands)) == {f"SKIFF_DEBUG={debug} "}
