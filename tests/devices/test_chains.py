"""Several operations, prepared once and posted as one request."""

import asyncio
import weakref

import numpy as np
import pytest
from support import PATIENCE
from support.arrays import MIB, assert_same, noise
from support.devices import fetch, on, put
from support.errors import assert_each_raises
from support.waiting import ended_by_ctrl_c

import skiff

from .kernels import ABOVE, AXPY, BROKEN, CLIP, SHIFT, kernel


@on(cpu="shm tcp ucx udp", opencl="shm tcp", cuda="shm tcp")
def test_write_kernel_read_again_and_again(serve, target, peer):
    x, result = np.zeros(1024, "float32"), np.zeros(1024, "float32")
    xs, ys = serve(x, "x"), serve(x)
    chain = peer.chain().write(xs, x).launch(kernel(AXPY), ys, xs, 2).read(ys, out=result)
    assert chain.notify(ys) is chain
    expected = np.zeros_like(x)
    for seed in range(20):
        x[...] = noise(1024, "float32", seed)
        expected += 2 * x
        assert chain.run()[0] is result
        assert_same(result, expected)
        target.take_notification(timeout=0)
    assert peer.stats()["chains"] == 20


@on(cpu="tcp", opencl="tcp", cuda="tcp")
def test_the_peer_needs_nothing_more_once_it_is_posted(serve, target, node):
    serve(np.zeros(1024, "float32"))
    client = node().connect(target, "grid")

    def prepare(here):
        grid, ones = here.grid, np.ones(1024, "float32")
        chain = here.peer.chain().write(grid, ones).launch(kernel(SHIFT), grid, grid, 1)
        return chain.read(grid).write(grid, 5 * ones, notify=True)

    client.keep("chain", prepare)
    client.call(lambda here: here.chain.run())
    target.take_notification()
    target.freeze()
    client.keep("request", lambda here: here.chain.post())
    with pytest.raises(TimeoutError):
        client.call(lambda here: here.request.wait(0.05))
    client.freeze()
    target.thaw()
    target.take_notification()
    client.thaw()
    assert client.call(lambda here: here.request.wait())[0].tolist() == [2] * 1024


@on(cpu="shm striped", opencl="shm striped", cuda="shm tcp striped")
@pytest.mark.parametrize("size", [5, 5 * MIB // 8])
def test_each_read_sees_just_the_writes_before_it(serve, target, peer, size):
    first, second = noise(size), noise(size, seed=1)
    grid = serve(np.zeros_like(first))
    chain = peer.chain().read(grid).write(grid, first).read(grid).write(grid, second)
    results = chain.read(grid, np.s_[::-2]).run()
    for result, expected in zip(results, [0 * first, first, second[::-2]], strict=True):
        assert_same(result, expected)
    assert_same(target.contents(), second)


@on(cpu="tcp", opencl="tcp", cuda="shm")
def test_runs_that_overlap_give_results_of_their_own(serve, peer):
    steps, rows = np.arange(4, dtype="float32"), np.array([3, 0])
    grid = serve(np.zeros(4, "float32"))
    chain = peer.chain().write(grid, steps, op=kernel(CLIP), args=(2,))
    chain.read(grid, rows).read(grid, op=kernel(ABOVE), args=(2,))
    rows[:] = 1  # an index is taken when the step is added

    async def main():
        return await asyncio.gather(chain.post(), chain.post(), chain.run_async())

    results = [[read.tolist() for read in run] for run in asyncio.run(main())]
    assert results == [[[2, 0], []], [[4, 0], [4, 4]], [[6, 0], [3, 6, 6]]]


@on(opencl="tcp", cuda="shm tcp")
def test_with_local_buffers_on_the_device(device, serve, peer):
    values = noise(MIB // 2, "float32")
    grid, local = serve(np.zeros_like(values)), put(values, device)
    out = put(values, device)
    chain = peer.chain().write(grid, local, op="sum").read(grid, out=out)
    for times in (1, 2):
        assert_same(fetch(chain.run()[0]), times * values)


@on(cpu="shm tcp", opencl="tcp", cuda="shm")
def test_a_step_that_fails_stops_the_rest(serve, target, peer):
    grid, ones = serve(np.zeros(4, "float32")), np.ones(4, "float32")
    out = np.full(4, 9, "float32")
    chain = peer.chain().write(grid, ones).launch(kernel(BROKEN), grid)
    chain.write(grid, 2 * ones).read(grid, out=out).notify(grid)
    with pytest.raises(skiff.CompileError, match="undeclared_name"):
        chain.run()
    assert grid.read().tolist() == [1] * 4 and out.tolist() == [9] * 4
    with pytest.raises(TimeoutError):
        target.take_notification(timeout=0)

    chain.post()
    with pytest.raises(skiff.CompileError):
        peer.fence()


@on(cpu="shm")
def test_a_window_that_has_closed_since_fails_the_run(serve, target, peer):
    grid = serve(np.zeros(4))
    chain = peer.chain().write(grid, np.ones(4))
    target.call(lambda here: here.windows["grid"].close(PATIENCE))
    with pytest.raises(skiff.ClosedError):
        chain.run()
    assert not target.contents().any()


def test_an_interrupted_run_lets_go_of_its_buffers(serve, target, peer):
    grid, out = serve(np.ones(4)), np.zeros(4)
    chain = peer.chain().read(grid, out=out)
    target.freeze()
    with pytest.raises(TimeoutError):
        chain.run(timeout=0.05)
    with ended_by_ctrl_c():
        chain.run()
    target.thaw()
    assert grid.read().all() and not out.any()
    assert chain.run()[0].all()


def test_a_chain_and_its_runs_hold_the_arrays(serve, target, peer):
    grid, ones = serve(np.zeros(MIB)), np.ones(MIB)
    chain, alive = peer.chain().write(grid, ones, op="sum"), weakref.ref(ones)
    del ones
    chain.run()
    target.freeze()
    request = chain.post()
    chain.close()
    assert chain.closed and alive() is not None
    target.thaw()
    assert request.wait() == []
    assert alive() is None
    assert (target.contents() == 2).all()
    with pytest.raises(skiff.ClosedError):
        chain.run()


def test_a_refused_step_leaves_the_chain_as_it_was(serve, target, peer, connect):
    grid, fixed = serve(np.zeros(4)), serve(np.zeros(4), "fixed", access="r")
    chain, elsewhere = peer.chain(), connect(target).window("grid")
    chain.write(grid, np.ones(4), op="sum")
    assert_each_raises(
        (ValueError, "another endpoint", lambda: chain.read(elsewhere)),
        (ValueError, "shape", lambda: chain.write(grid, np.ones(3))),
        (PermissionError, "fixed", lambda: chain.write(fixed, np.ones(4))),
        (TypeError, "ndarray", lambda: chain.write(np.ones(4), grid)),
        (TypeError, "Kernel", lambda: chain.launch("sum", grid)),
        (ValueError, "leave", chain.join),
    )
    assert chain.read(grid).run()[0].tolist() == [1] * 4

    longest = peer.chain()
    with pytest.raises(ValueError, match="128"):
        for _ in range(129):
            longest.write(grid, np.ones(4), op="sum")
    longest.run()
    assert target.contents().tolist() == [129] * 4


@on(opencl="tcp", cuda="shm tcp")
def test_chains_that_are_run_often_keep_their_own_steps(device, peer):
    """On CUDA they become graphs, of which only the last few are kept."""
    grid = peer.zeros(256, "float32", device=device)
    scale = skiff.Kernel("float* x, float factor", "x[i] *= factor;")
    data, result = np.zeros((2, 256), "float32")
    chains = {
        factor: peer.chain().write(grid, data).launch(scale, grid, factor).read(grid, out=result)
        for factor in range(1, 12)
    }
    for factor, chain in [*chains.items()] * 2:
        for turn in range(5):
            data[:] = np.arange(256) + turn
            chain.run()
            np.testing.assert_array_equal(result, data * factor)
