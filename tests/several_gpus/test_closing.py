"""CUDA lets an owner free its memory only after each importer has closed it."""

import ctypes

import pytest
from support import eventually
from support.arrays import assert_same

from several_gpus.transfers import (
    VALUES,
    address_of,
    assert_copies_work,
    register_zeros,
    serving,
    write_and_read,
)

pytestmark = pytest.mark.not_in_guest


def hold_closes(here, are_held):
    ctypes.c_int.in_dll(here.driver, "closes_are_held").value = are_held


def closes_begun(here):
    return ctypes.c_int.in_dll(here.driver, "closes_begun").value


def close_and_free(here):
    here.windows.pop("grid").close(timeout=None)
    return address_of(here.arrays.pop("grid"))


def test_a_windows_close_waits_for_the_initiators_close_of_the_handle(node):
    owner = serving(node())
    owner.call(register_zeros, "cuda:0", "other")
    owner.call(register_zeros, "cpu", "host")
    initiator = node().connect(owner)
    for name in ("grid", "other"):
        assert_copies_work(owner, initiator, "cuda:1", name=name)

    initiator.call(hold_closes, True)
    owner.start(close_and_free)
    assert eventually(lambda: initiator.call(closes_begun))
    for name in ("other", "host"):
        assert_same(initiator.call(write_and_read, "cuda:1", -VALUES, name), -VALUES)
    # The owner responds to this, so it has had all that the initiator sent before.
    assert initiator.call(lambda here: here.peer.window("host").reduce("max")) == (-VALUES).max()
    assert not owner.finished(timeout=0.1)

    initiator.call(hold_closes, False)
    freed = owner.result()
    opened = initiator.calls("cuIpcOpenMemHandle")[0].base
    assert [each.base for each in initiator.calls("cuIpcCloseMemHandle")] == [opened]
    assert eventually(lambda: freed in [each.base for each in owner.calls("cuMemFree")])
