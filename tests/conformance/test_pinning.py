"""skiff.pin changes no result on any transport, and keeps its array in place."""

import weakref

import numpy as np
import pytest
from support.arrays import assert_same, noise

import skiff


def test_a_pinned_view_is_written_and_read(target, peer):
    target.register(np.zeros((300, 200), "int64"))
    grid, values = peer.window("grid"), noise((600, 200))
    with skiff.pin(values[::-2]) as pinned:
        grid.write(values[::-2])
        grid.read(out=values[::2])
    assert pinned.closed
    assert_same(values[::2], values[::-2])


def test_the_array_is_held_until_the_pin_is_closed_or_dropped():
    array = np.zeros(10)
    alive, first, second = weakref.ref(array), skiff.pin(array), skiff.pin(array)
    with pytest.raises(ValueError, match="cannot resize"):
        array.resize(20, refcheck=False)
    del array
    first.close()
    first.close()
    assert alive() is not None
    del second
    assert alive() is None


def test_what_is_no_array_is_refused():
    with pytest.raises(TypeError, match="expected an array"):
        skiff.pin([1, 2])
    assert not skiff.pin(np.zeros(0)).closed
