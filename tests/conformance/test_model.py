"""Seeded sequences of operations have the same effect on a window as on a NumPy array."""

import itertools

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from support import SHRINK
from support.arrays import INTEGER_TYPES, UFUNCS, assert_same, noise

import skiff

SHAPES = [(7,), (5, 9), (4, 3, 6), (6, 40_000)]
SEEDS = st.integers(0, 1000)
OPS = st.sampled_from(sorted(UFUNCS))
ARRANGEMENTS = st.sampled_from(
    [
        lambda values: values,
        lambda values: values.copy(order="F"),
        lambda values: np.flip(np.flip(values).copy()) if values.ndim else values,
        lambda values: np.stack([values, values], axis=-1)[..., 0],
    ]
)


class WindowModel(RuleBasedStateMachine):
    """Integers keep every result exact, since both sides wrap alike."""

    names = map(str, itertools.count())

    def __init__(self, serve, target, peer):
        super().__init__()
        self.serve, self.target, self.peer = serve, target, peer
        self.name = None
        self.reads = []

    @initialize(shape=st.sampled_from(SHAPES), dtype=st.sampled_from(INTEGER_TYPES))
    def open(self, shape, dtype):
        self.name, self.model, self.notifications = next(self.names), noise(shape, dtype), 0
        self.grid = self.serve(self.model, self.name)

    def draw_index(self, data):
        length = len(self.model)
        rows = st.lists(st.integers(0, length - 1), unique=True).map(lambda r: np.array(r, "int64"))
        return data.draw(st.just(...) | basic_indices(self.model.shape, allow_newaxis=True) | rows)

    def draw_element(self, data):
        return tuple(data.draw(st.integers(-size, size - 1)) for size in self.model.shape)

    @rule(
        data=st.data(),
        seed=SEEDS,
        arrange=ARRANGEMENTS,
        op=st.none() | OPS,
        scale=st.none() | st.integers(0, 100),
        notify=st.booleans(),
        posted=st.booleans(),
    )
    def write(self, data, seed, arrange, op, scale, notify, posted):
        at = self.draw_index(data)
        values = np.asarray(noise(self.model[at].shape, self.model.dtype, seed))
        scale = scale if op else None
        write = self.grid.post_write if posted else self.grid.write
        write(arrange(values), at, op=op, scale=scale, notify=notify)
        scaled = values if scale is None else values * scale
        self.model[at] = UFUNCS[op](self.model[at], scaled) if op else values
        self.notifications += notify

    @rule(data=st.data(), value=st.integers(0, 127))
    def assign(self, data, value):
        at = self.draw_index(data)
        self.grid[at] = self.model[at] = value

    @rule(data=st.data())
    def read(self, data):
        at = self.draw_index(data)
        assert_same(self.grid[at], self.model[at])

    @rule(data=st.data(), arrange=ARRANGEMENTS)
    def post_read(self, data, arrange):
        at = self.draw_index(data)
        expected = np.array(self.model[at])
        self.reads.append((self.grid.post_read(at, out=arrange(np.zeros_like(expected))), expected))

    @rule(data=st.data(), op=OPS)
    def reduce(self, data, op):
        at = self.draw_index(data)
        if self.model[at].size:
            assert self.grid.reduce(op, at) == UFUNCS[op].reduce(self.model[at], axis=None)

    @rule(data=st.data(), value=st.integers(0, 127))
    def fetch_add(self, data, value):
        at = self.draw_element(data)
        assert self.grid.fetch_add(value, at) == self.model[at]
        np.add.at(self.model, at, self.model.dtype.type(value))

    @rule(data=st.data(), value=st.integers(0, 127), matches=st.booleans())
    def compare_swap(self, data, value, matches):
        at = self.draw_element(data)
        old = self.model[at]
        assert self.grid.compare_swap(old if matches else ~old, value, at) == old
        if matches:
            self.model[at] = value

    @rule()
    def write_out_of_range(self):
        with pytest.raises(IndexError):
            self.grid.post_write(self.model[:2], at=[0, len(self.model)])

    @rule()
    def fence(self):
        self.peer.fence()
        while self.reads:
            request, expected = self.reads.pop()
            assert_same(request.wait(timeout=0), expected)
        assert_same(self.target.contents(self.name), self.model)
        assert self.target.call(take_notifications, self.name) == self.notifications
        self.notifications = 0

    @rule()
    def replace_window(self):
        self.teardown()
        with pytest.raises(skiff.ClosedError):
            self.grid.read()
        self.grid = self.serve(self.model, self.name)

    def teardown(self):
        if self.name is not None:
            self.fence()
            self.target.call(lambda here, name: here.windows[name].close(timeout=None), self.name)


def take_notifications(here, name):
    for taken in itertools.count():
        try:
            here.windows[name].wait(timeout=0)
        except TimeoutError:
            return taken


def test_operation_sequences_match_numpy(serve, target, peer):
    run_state_machine_as_test(
        lambda: WindowModel(serve, target, peer),
        settings=settings(
            derandomize=True,
            database=None,
            deadline=None,
            max_examples=30 // SHRINK,
            stateful_step_count=40,
            suppress_health_check=list(HealthCheck),
        ),
    )
