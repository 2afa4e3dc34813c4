"""The pytest plug-in that decides which tests run on which variant."""

import os
import re

import pytest

from support import IN_GUEST, SANITIZED, SHRINK, SOAK
from support.variants import VARIANTS

# Stands in --transports for the tests that take no `transport` fixture.
GENERAL = "general"
DEFAULT = [GENERAL, "shm", "tcp", "ucx", "ucx-tcp", "udp", "fabric"]
# The tests that depend most on the transport. --briefly runs one case of each.
BRIEF = re.compile(
    r"conformance/test_(order|paths|batches.*again|tags.*place|lost_peers.*killed"
    r"|one_sided.*(busy|landed))"
)
# These files depend little on the transport. --shorten runs only one case of each in all, and only
# the soak runs them on the memory that no peer can attach to.
ABOVE_TRANSPORT = re.compile(
    r"conformance/test_(arrays|asyncio|bad_input|exit|fused|indexing|model|moving_memory|overlap"
    r"|side_effects|torch|triggered_chains|window_sets|interruption|listener_stats)"
    r"|^tests/(opencl|scif/gateway|test_examples)"
)
# Its setting is a file and not its name, and its delays use a timer.
NOT_FLAKY = re.compile(r"^tests/(?!conformance|faults)|test_paths.*named?_|use_no_cpu")


def _names(text):
    return text.split(",")


def _in_full(config):
    return config.option.transports or ([] if config.option.briefly else DEFAULT)


def _chosen(config):
    return [*_in_full(config), *config.option.briefly]


def pytest_addoption(parser):
    parser.addoption(
        "--transports",
        type=_names,
        metavar="A,B",
        help=f"run the tests of these only: {GENERAL} (those that take no transport), "
        f"{', '.join(VARIANTS)}; by default, those that can share a plain run",
    )
    parser.addoption(
        "--briefly",
        type=_names,
        default=[],
        metavar="A,B",
        help="run a selection of the tests on these variants",
    )
    parser.addoption(
        "--shorten",
        action="store_true",
        help="run one case of each test, or of each file that needs no more",
    )
    parser.addoption(
        "--signals",
        action="store_true",
        help="send each Python process of a test a handled signal every millisecond",
    )
    parser.addoption(
        "--on-gpu",
        action="store_true",
        help="run only the cuda:0 and opencl:0 cases, less those that need pyopencl, ucx or udp",
    )


def pytest_configure(config):
    known = [GENERAL, *VARIANTS]
    for name in _chosen(config):
        if name not in known:
            raise pytest.UsageError(f"--transports: {name!r} is not one of {', '.join(known)}")
    if "udp-lossy" in _chosen(config) and "LOSSY_FAR_HOST" not in os.environ:
        raise pytest.UsageError("udp-lossy needs a lossy link: run `tools/lossy-link pytest ...`")
    if "ucx-1.22" in _chosen(config) and len(_chosen(config)) > 1:
        raise pytest.UsageError("ucx-1.22 needs a run of its own: a process keeps its first UCX")


def _chooses_its_own(test):
    marks = test.iter_markers("parametrize")
    return any(re.search(r"\btransport\b", str(mark.args[0])) for mark in marks)


def pytest_generate_tests(metafunc):
    if "transport" in metafunc.fixturenames and not _chooses_its_own(metafunc.definition):
        chosen = [name for name in _chosen(metafunc.config) if name != GENERAL]
        # With none, pytest would report a skip. This one is deselected.
        metafunc.parametrize("transport", chosen or ["shm"], indirect=True)


def _parameter(item, name, default=None):
    return item.callspec.params.get(name, default) if hasattr(item, "callspec") else default


def _variant(item):
    if (variant := _parameter(item, "transport")) in VARIANTS:
        return variant
    return "rdma" if item.get_closest_marker("rdma") else GENERAL


def _suits_a_bare_gpu(item):
    name = item.nodeid
    return re.search("cuda|opencl", name) and not re.search("pyopencl|-ucx|-udp", name)


def _is_for_soak(item, variant):
    return any(not mark.args or variant in mark.args for mark in item.iter_markers("soak"))


def _applies(item):
    variant, marks = _variant(item), {mark.name for mark in item.iter_markers()}
    if (IN_GUEST and "not_in_guest" in marks) or (SHRINK > 1 and "full_size" in marks):
        return False
    if (SANITIZED and "not_sanitized" in marks) or (not SOAK and _is_for_soak(item, variant)):
        return False
    if item.config.option.on_gpu and not _suits_a_bare_gpu(item):
        return False
    if variant == "flaky" and NOT_FLAKY.search(item.nodeid):
        return False
    if "rdma" in marks and not VARIANTS[variant].needs_rdma:
        return False
    memory = _parameter(item, "memory", "user")
    if memory == "unattachable" and not SOAK and ABOVE_TRANSPORT.search(item.nodeid):
        return False
    if variant in (GENERAL, "shm") or memory == "user":
        return True
    return memory == "skiff" and "skiff_memory_too" in marks


def _brief(items):
    last_cases = {
        (item.path, item.originalname, _variant(item)): item
        for item in items
        if BRIEF.search(item.nodeid)
    }
    return {*last_cases.values(), *filter(_chooses_its_own, items)}


def _only_for_soak(items):
    def group_of(item):
        test = None if ABOVE_TRANSPORT.search(item.nodeid) else item.originalname
        return item.path, test, _variant(item)

    spare = [item for item in items if not _chooses_its_own(item)]
    first_cases = {group_of(item): item for item in reversed(spare)}
    return {*spare} - {*first_cases.values()}


def pytest_collection_modifyitems(config, items):
    def cases(variants):
        return [item for item in items if _variant(item) in variants and _applies(item)]

    wanted = {*cases(_in_full(config)), *_brief(cases(config.option.briefly))}
    if config.option.shorten:
        wanted -= _only_for_soak([item for item in items if item in wanted])
    config.hook.pytest_deselected(items=[item for item in items if item not in wanted])
    items[:] = [item for item in items if item in wanted]
