"""Every wait has an awaitable form that leaves the loop running and can be cancelled."""

import asyncio
import contextlib
import time

import numpy as np
import pytest
from support import PATIENCE, SLOWNESS, network
from support.arrays import BULK, MIB, assert_same, noise
from support.roles import Client, Target

import skiff


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 2 * PATIENCE))


async def pending(*awaitables):
    """Starts them, and checks that the loop runs on while none finishes."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    await asyncio.sleep(0.05)
    assert not [task.result() for task in tasks if task.done()]
    return tasks


async def cancel(*tasks):
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    assert all(task.cancelled() for task in tasks)


def every_wait(peer, grid, **timeout):
    """One of each, given a frozen peer."""
    request = grid.post_write(np.zeros(4), op="sum")
    return [
        request.wait_async(**timeout),
        peer.fence_async(**timeout),
        peer.recv_async(**timeout),
        peer.send_async(bytes(8 * MIB), **timeout),
        peer.window_async("never", timeout=timeout.get("timeout")),
        peer.register(np.zeros(1), "inbox").wait_async(**timeout),
        grid.read_async(**timeout),
        grid.write_async(np.zeros(4), op="sum", **timeout),
        grid.notify_async(**timeout),
        grid.reduce_async("sum", **timeout),
        grid.fetch_add_async(0, at=0, **timeout),
        grid.compare_swap_async(9, 9, at=0, **timeout),
    ]


@pytest.fixture
def frozen_grid(target, peer):
    target.register(np.ones(4))
    grid = peer.window("grid")
    target.freeze()
    return grid


def test_a_client(memory, target):
    data = noise(BULK // 4)
    target.register(np.zeros_like(data))

    async def main():
        async with await skiff.connect_async(target.address) as peer:
            grid = await peer.window_async("grid")
            await grid.write_async(data)
            assert await grid.post_write(data, op="sum", scale=2) is None
            assert_same(await grid.post_read(), 3 * data)
            assert_same(await grid.read_async(np.s_[::2]), 3 * data[::2])
            await grid.write_async(np.array([5]), at=np.s_[:1])
            assert await grid.fetch_add_async(1, at=0) == 5
            assert await grid.compare_swap_async(6, 7, at=0) == 6
            assert await grid.reduce_async("sum", np.s_[:1]) == 7
            await grid.notify_async()
            grid.post_write(data)
            await peer.fence_async()
        assert peer.closed

    run(main())
    assert_same(target.contents(), data)
    target.call(lambda here: here.windows["grid"].wait(timeout=0))


def test_a_server(transport, spawn):
    local = np.zeros(3)

    def run_client(here, address):
        with skiff.connect(address) as peer:
            peer.window("grid").write(np.ones(3), op="sum", notify=True)
            peer.send(bytes(5 * MIB))
            return len(peer.recv())

    async def answer(listener, window):
        async with await listener.accept_async() as peer:
            await window.wait_async()
            await peer.send_async(await peer.recv_async() + b"!")

    async def main(clients):
        async with skiff.listen(network.any_port()) as listener:
            window = listener.register(local, "grid", access="rw")
            answers = await pending(*(answer(listener, window) for _ in clients))
            for client in clients:
                client.start(run_client, listener.address)
            await asyncio.gather(*answers)
            await window.close_async()

    clients = [spawn() for _ in range(3)]
    run(main(clients))
    assert [client.result() for client in clients] == [5 * MIB + 1] * 3
    assert local.tolist() == [3, 3, 3]


def test_many_tasks_and_successive_loops_share_an_endpoint(serve):
    grid = serve(np.zeros(1, "int64"))

    async def take_tickets():
        return await asyncio.gather(*(grid.fetch_add_async(1, at=0) for _ in range(300)))

    assert run(take_tickets()) + run(take_tickets()) == list(range(600))


def test_every_wait_takes_a_timeout(listener, target, peer, frozen_grid):
    timeout = 0.05

    async def main():
        waits = every_wait(peer, frozen_grid, timeout=timeout)
        waits += [listener.accept_async(timeout), skiff.connect_async(target.address, timeout)]
        return await asyncio.gather(*waits, return_exceptions=True)

    assert not [error for error in run(main()) if not isinstance(error, TimeoutError)]
    target.thaw()
    assert frozen_grid.reduce("sum") == 4


def test_every_wait_can_be_cancelled(listener, target, peer, frozen_grid):
    async def main():
        others = [listener.accept_async(), skiff.connect_async(target.address)]
        await cancel(*await pending(*every_wait(peer, frozen_grid), *others))
        target.thaw()
        return await frozen_grid.reduce_async("sum")

    assert run(main()) == 4


@pytest.mark.parametrize("ending", ["kill", "close"])
def test_every_wait_ends_with_the_endpoint(target, peer, frozen_grid, ending):
    async def main():
        tasks = await pending(*every_wait(peer, frozen_grid))
        if ending == "kill":
            target.kill()
        else:
            with pytest.raises(TimeoutError):
                await peer.close_async(timeout=0.01)
        return await asyncio.gather(*tasks, return_exceptions=True)

    assert not [error for error in run(main()) if not isinstance(error, ConnectionError)]


def test_close_leaves_the_loop_running_while_it_fences(target, peer, frozen_grid):
    async def main():
        frozen_grid.post_write(np.ones(4), op="sum")
        [closing] = await pending(peer.close_async())
        target.thaw()
        await closing

    run(main())
    assert target.holds_only(2)


def test_a_cancelled_read_leaves_its_buffer_alone(target, peer, frozen_grid):
    out = np.zeros(4)

    async def main():
        frozen_grid.post_write(np.ones(4), op="sum")
        await cancel(*await pending(frozen_grid.read_async(out=out)))

    run(main())
    target.thaw()
    assert frozen_grid.reduce("sum") == 8
    assert not out.any()


def test_cancelled_receives_lose_no_message(transport, spawn, connect):
    target = spawn(Target)
    peer = connect(target, message_buffer=8192)
    target.accept()
    messages = [bytes([number]) * (number * 700) for number in range(60)]

    def trickle(here):
        for message in messages:
            here.peer.send(message)
            time.sleep(0.001)

    async def main():
        received = []
        while len(received) < len(messages):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.0005):
                    received.append(await peer.recv_async())
        return received

    target.start(trickle)
    assert run(main()) == messages


def test_cancelled_waits_take_no_client_and_no_notification(listener, spawn):
    window = listener.register(np.zeros(1), "grid", access="rw")

    async def main():
        tasks = await pending(listener.accept_async(), window.wait_async())
        # Both are ready by the time of the cancellation, but the loop has not run since.
        spawn(Client, address=listener.address, window="grid").call(lambda here: here.grid.notify())
        await cancel(*tasks)

    run(main())
    window.wait(PATIENCE)
    listener.accept(PATIENCE).close()


def test_an_awaiting_loop_uses_no_cpu(target, spawn):
    def seconds_of_cpu(here):
        async def main():
            with contextlib.suppress(TimeoutError):
                await here.peer.recv_async(timeout=0.01)
            before = time.process_time()
            with contextlib.suppress(TimeoutError):
                await here.peer.recv_async(timeout=1)
            return time.process_time() - before

        return asyncio.run(main())

    assert spawn(Client, address=target.address).call(seconds_of_cpu) < 0.01 * SLOWNESS
