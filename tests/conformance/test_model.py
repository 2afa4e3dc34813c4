"""Seeded sequences of operations have the same effect on a window as on a NumPy array, also amid
the owner's own stores, signals, cancellations and closes."""

import contextlib
import itertools
import os
import signal
import threading

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from support import PATIENCE, SHRINK, SOAK
from support.arrays import INTEGER_TYPES, UFUNCS, assert_same, noise
from support.roles import Target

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


def run(machine, examples, steps):
    run_state_machine_as_test(
        machine,
        settings=settings(
            derandomize=True,
            database=None,
            deadline=None,
            max_examples=max(examples // (SHRINK if SOAK else max(SHRINK, 3)), 1),
            stateful_step_count=steps,
            suppress_health_check=list(HealthCheck),
        ),
    )


def test_operation_sequences_match_numpy(serve, target, peer):
    run(lambda: WindowModel(serve, target, peer), examples=30, steps=40)


class ConcurrentModel(WindowModel):
    """The window is large, since large transfers are the ones that take their time."""

    def __init__(self, target, connect):
        super().__init__(self.serve, target, None)
        self.connect, self.peer = connect, connect(target)
        self.quiet = threading.Event()
        self.quiet.set()

    def serve(self, values, name):
        self.target.register(values, name)
        return self.peer.window(name, PATIENCE)

    @initialize(shape=st.sampled_from([(6, 9), (6, 40_000)]))
    def open(self, shape):
        super().open(shape, np.dtype("int64"))

    def take_stock(self):
        """After an interruption: a new endpoint, and the window as it is once the old has gone."""
        with contextlib.suppress(ConnectionError):
            self.peer.close(PATIENCE)
        self.target.call(lambda here, name: here.windows[name].close(timeout=None), self.name)
        self.peer, found = self.connect(self.target), self.target.contents(self.name)
        self.grid = self.serve(found, self.name)
        return found

    @rule()
    def start_or_stop_signals(self):
        if not self.quiet.is_set():
            self.quiet.set()
            return
        self.quiet = quiet = threading.Event()

        def send(pids):
            while not quiet.wait(0.0005):
                for pid in pids:
                    os.kill(pid, signal.SIGURG)

        threading.Thread(target=send, args=([os.getpid(), self.target.pid],)).start()

    @rule(data=st.data(), value=st.integers(0, 127))
    def owner_stores(self, data, value):
        self.fence()
        at = self.draw_index(data)
        self.model[at] = value
        self.target.call(lambda here, name: here.arrays[name].__setitem__(at, value), self.name)

    @rule(lengths=st.lists(st.sampled_from([1, 5000, None]), min_size=3), chained=st.booleans())
    def owner_stores_while_we_read(self, lengths, chained):
        """It fills the window with ever higher numbers, so no read finds less than an earlier."""
        self.grid[...] = self.model[...] = 0
        self.fence()
        self.target.call(start_counting, self.name)
        chain, parts = self.peer.chain(), [np.s_[: 1 if n == 1 else None, :n] for n in lengths]
        for at in parts:
            chain.read(self.grid, at)
        for _ in range(3):
            posted = [] if chained else [self.grid.post_read(at) for at in parts]
            found = chain.run() if chained else [request.wait() for request in posted]
            for earlier, later in itertools.pairwise(found):
                assert earlier.max() <= min(later[0, 0], later.min() + 1)
        self.model[...] = self.target.call(stop_counting)

    @rule(op=st.sampled_from([None, "sum"]), timed=st.booleans())
    def give_up_a_write(self, op, timed):
        """Each element is left as it was or as the write meant it, whatever the source becomes."""
        self.fence()
        source = np.ones_like(self.model)
        meant = self.model + 1 if op else source.copy()
        self.target.freeze()
        with contextlib.suppress(TimeoutError):
            if timed:
                self.grid.write(source, op=op, timeout=0.01)
            else:
                self.grid.post_write(source, op=op).cancel()
        source[...] = 77
        self.target.thaw()
        found = self.take_stock()
        # A plain write may stop in the middle of an element.
        now, old, new = (each.view("int64" if op else "u1") for each in (found, self.model, meant))
        assert ((now == old) | (now == new)).all()
        self.model = found

    @rule(op=st.sampled_from([None, "sum"]))
    def owner_closes_amid_transfers(self, op):
        """Once `close` has returned, the owner's stores are neither overwritten nor seen."""
        self.fence()
        self.grid[...] = 0
        self.target.start(close_and_reuse, self.name)
        reads = []
        with pytest.raises(skiff.ClosedError):
            while True:
                self.grid.post_write(np.zeros_like(self.model), op=op)
                reads.append(self.grid.post_read())
                assert not reads[-2:][0].wait().any()
        self.target.result()
        assert (self.take_stock() == -1).all()
        self.model[...] = -1

    @rule(turns=st.integers(1, 5))
    def sums_race_with_a_kernel_that_drains_them(self, turns):
        self.fence()
        total, other = self.peer.zeros(self.model.shape, "int64"), self.connect(self.target)
        theirs, ones = other.window(self.name), np.ones_like(self.model)
        drain = skiff.Kernel("long* total, long* x", "total[i] += x[i]; x[i] = 0;")
        for _ in range(turns):
            theirs.post_write(ones, op="sum")
            drain(total, self.grid)
        other.close()
        drain(total, self.grid)
        assert_same(total.read(), self.model + turns)
        total.free()
        self.model[...] = 0

    @rule(turns=st.integers(1, 5))
    def a_triggered_chain_sums_each_write(self, turns):
        self.fence()
        total = np.zeros_like(self.model)
        with self.peer.register(total, "total", "rw") as ours, self.peer.chain() as chain:
            chain.wait(self.grid).forward(self.grid, ours, op="sum").leave(times=turns)
            for turn in range(turns):
                self.grid.post_write(np.full_like(self.model, turn), notify=True)
            assert chain.join(timeout=PATIENCE) == turns
        assert (total == sum(range(turns))).all()
        self.model[...] = turns - 1

    def teardown(self):
        self.quiet.set()
        super().teardown()


def start_counting(here, name):
    def count(array, stop):
        here.count = 0
        while here.count < 255 and not stop.wait(0.0001):  # one byte, so that none can be torn
            here.count += 1
            array[...] = here.count

    here.stop = threading.Event()
    here.counter = threading.Thread(target=count, args=(here.arrays[name], here.stop))
    here.counter.start()


def stop_counting(here):
    here.stop.set()
    here.counter.join()
    return here.count


def close_and_reuse(here, name):
    here.windows[name].close(timeout=None)
    here.arrays[name][...] = -1


@pytest.mark.not_in_guest
@pytest.mark.soak("ucx", "udp-lossy")
def test_stores_signals_cancellations_and_closes(transport, memory, spawn, connect):
    target = spawn(Target, memory=memory, allow_kernels=True, allow_allocation=True)
    target.keep("handler", lambda _: signal.signal(signal.SIGURG, lambda *_: None))
    previous = signal.signal(signal.SIGURG, lambda *_: None)
    try:
        run(lambda: ConcurrentModel(target, connect), examples=8, steps=25)
    finally:
        signal.signal(signal.SIGURG, previous)
