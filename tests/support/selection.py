"""The pytest plug-in that decides which tests run on which variant. See docs/testing.md."""

import os

import pytest

from support import IN_GUEST, SHRINK
from support.variants import VARIANTS

# Stands in --transports for the tests that take no `transport` fixture.
GENERAL = "general"
DEFAULT = [GENERAL, "shm", "tcp", "ucx", "ucx-tcp", "udp", "fabric"]
# What --briefly runs: the files that lean hardest on a transport.
BRIEF = {
    f"test_{name}"
    for name in (
        "c_api",
        "large",
        "lost_peers",
        "messages",
        "one_sided",
        "order",
        "paths",
        "windows",
    )
}


def _names(text):
    return text.split(",")


def _chosen(config):
    return [*config.option.transports, *config.option.briefly]


def pytest_addoption(parser):
    parser.addoption(
        "--transports",
        type=_names,
        default=DEFAULT,
        metavar="A,B",
        help=f"run the tests of these only: {GENERAL} (those that take no transport), "
        f"{', '.join(VARIANTS)}; by default, all that need no rig",
    )
    parser.addoption(
        "--briefly",
        type=_names,
        default=[],
        metavar="A,B",
        help="also run a selection of the tests on these variants",
    )


def pytest_configure(config):
    known = [GENERAL, *VARIANTS]
    for name in _chosen(config):
        if name not in known:
            raise pytest.UsageError(f"--transports: {name!r} is not one of {', '.join(known)}")
    if "udp-lossy" in _chosen(config) and "LOSSY_FAR_HOST" not in os.environ:
        raise pytest.UsageError("udp-lossy needs its rig: run `tools/lossy-link pytest ...`")


def _chooses_its_own(test):
    marks = test.iter_markers("parametrize")
    return any("transport" in mark.args[0] for mark in marks)


def pytest_generate_tests(metafunc):
    if "transport" in metafunc.fixturenames and not _chooses_its_own(metafunc.definition):
        chosen = [name for name in _chosen(metafunc.config) if name != GENERAL]
        # With none, pytest would report a skip. This one is deselected.
        metafunc.parametrize("transport", chosen or ["shm"], indirect=True)


def _is_wanted(item, config):
    chosen = config.option.transports
    if item.path.stem in BRIEF or _chooses_its_own(item):
        chosen = _chosen(config)
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    marks = {mark.name for mark in item.iter_markers()}
    if (IN_GUEST and "not_in_guest" in marks) or (SHRINK > 1 and "full_size" in marks):
        return False
    variant = parameters.get("transport")
    if variant not in VARIANTS:
        return ("rdma" if "rdma" in marks else GENERAL) in chosen
    if "rdma" in marks and not VARIANTS[variant].needs_rdma:
        return False
    memory = parameters.get("memory", "user")
    matters = variant == "shm" or (memory == "skiff" and "skiff_memory_too" in marks)
    return variant in chosen and (memory == "user" or matters)


def pytest_collection_modifyitems(config, items):
    wanted = {item: _is_wanted(item, config) for item in items}
    config.hook.pytest_deselected(items=[item for item in items if not wanted[item]])
    items[:] = filter(wanted.get, items)
