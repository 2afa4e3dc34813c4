"""Calling a daemon's functions from Python and C."""

import asyncio
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import PATIENCE, ROOT, eventually
from support.commands import outcome, output_of
from support.compiler import built
from support.devices import put
from support.errors import assert_each_raises
from support.waiting import ended_by_ctrl_c

import skiff
from skiff.service import wire

LARGE = 300_000
UNUSED_ID = 1 << 40


def send_by_hand(service, name, array, timeout, pause=0):
    """Sends a call as the client does, and returns its windows. The client ignores the reply."""
    body, large = wire.pack([array], wire.MAX_INLINE_FIRST)
    windows = wire.register_values(service.endpoint, UNUSED_ID, large)
    now = time.monotonic()
    service.endpoint.send(wire.HEADER.pack(wire.FORGET, 0, 0, 0, 0, now, 0, 0))
    time.sleep(pause)
    header = wire.HEADER.pack(wire.CALL, 0, 1, len(name), UNUSED_ID, now, timeout, 0)
    service.endpoint.send(header + wire.padded(name) + body)
    return windows


@pytest.mark.parametrize("service", ["shm", "tcp", "ucx", "udp"], indirect=True)
def test_every_kind_of_value_comes_back(service):
    for value in [
        None,
        True,
        -(1 << 63),
        1.5,
        "",
        "größe\0\udcff",
        b"\0",
        "x" * LARGE,
        bytes(LARGE),
    ]:
        answer = service.echo(value)
        assert (type(answer), answer) == (type(value), value)
    grid = np.arange(LARGE).reshape(-1, 3)
    for array in [
        *(grid, grid.T, grid[::-2], grid[:0], grid[:3].astype(">f4"), np.array(7, "u2")),
        *((grid % 999).astype(dtype) for dtype in ("bool", "float16", "complex128")),
    ]:
        answer = service.echo(array)
        assert (answer.shape, answer.dtype) == (array.shape, array.dtype.newbyteorder("="))
        np.testing.assert_array_equal(answer, array)
    assert service.endpoint.stats()["bytes_read"] > 10 * LARGE  # from windows, not in messages


def test_signatures_defaults_keywords_and_tuples(service, daemon):
    ones = np.ones(LARGE, "float32")
    assert (service.scale(ones) == 2).all()
    assert (service["scale"](ones, plus=1) == 3).all()
    assert (service.scale(by=3, x=put(ones, "opencl:0")) == 3).all()
    product, text, total = service.summary(np.ones(LARGE), np.full(LARGE, 2.0))
    assert (product, text, total.min()) == (2 * LARGE, "größe", 3)
    signature = "scale(x: float32 array, by: float = 2.0, plus: int = 0) -> float32 array"
    assert service.scale.signature == signature
    assert f"It publishes {signature}" in daemon.output
    assert service.nothing.__doc__ == "Does nothing."


def test_errors_name_the_cause_and_the_service_goes_on(service):
    assert_each_raises(
        (TypeError, "x must be float32 array, not float64", lambda: service.scale(np.ones(LARGE))),
        (TypeError, "float32 array . float64 array", lambda: service.weigh(np.ones(1, "i1"))),
        (TypeError, "seconds must be float, not str", lambda: service.nap("long")),
        (TypeError, "needs seconds", service.nap),
        (TypeError, "too many", lambda: service.nothing(1)),
        (TypeError, "seconds is given twice", lambda: service.nap(1, seconds=1)),
        (TypeError, "colour is no parameter", lambda: service.nap(1, colour=1)),
        (TypeError, "not list", lambda: service.echo([1])),
        (TypeError, "not of object", lambda: service.echo(np.array([{}]))),
        (ValueError, "64 signed bits", lambda: service.echo(1 << 63)),
        (ValueError, "timeout", lambda: service.nothing(timeout=-1)),
        (AttributeError, "it publishes advance, complain", lambda: service.missing),
        (skiff.ServiceError, "its result must be int, not str", service.misreport),
    )
    with pytest.raises(skiff.ServiceError, match="complain raised KeyError: '%s é'") as caught:
        service.complain("%s é")
    assert "functions.py" in caught.value.__notes__[0]
    assert service.echo(1) == 1


def test_a_deadline_ends_the_call_and_one_that_has_not_started_never_does(service):
    first = service.nap.post(1.5, 1)
    with pytest.raises(TimeoutError, match="deadline"):
        service.nap(0, 2, timeout=0.1)
    with pytest.raises(TimeoutError, match="goes on"):
        first.wait(0)
    cancelled = service.nap.post(0, 3)
    cancelled.cancel()
    with pytest.raises(skiff.SupersededError):
        cancelled.wait()
    assert first.wait() == 1
    with pytest.raises(TimeoutError, match="deadline"):
        service.nap(1.0, 4, timeout=0.7)
    assert service.started().tolist() == [1, 4]


@pytest.mark.parametrize(("size", "reads"), [(67_000, 0), (256 << 10, 0), ((256 << 10) + 1, 1)])
def test_a_call_of_moderate_size_is_one_message_each_way(service, size, reads):
    data = np.random.default_rng(0).bytes(size)
    assert service.echo(data, timeout=PATIENCE) == data
    stats = service.endpoint.stats()
    assert (stats["served"], stats["reads"]) == (reads, reads)


def test_long_messages_do_not_pile_up(service, tmp_path):
    data = np.ones(10_000)
    service.wait_for.post(str(tmp_path / "go"))
    service.weigh.post(data)
    service.weigh.offer(data)
    sent = service.endpoint.stats()["link_bytes_sent"]
    (tmp_path / "go").touch()
    assert sent < data.nbytes


def test_the_time_that_a_long_call_takes_to_come_counts_against_its_deadline(service):
    before = service.endpoint.stats()["messages_sent"]
    service.weigh(np.ones(10_000))
    assert service.endpoint.stats()["messages_sent"] == before + 2  # the time goes ahead of it
    send_by_hand(service, b"weigh", np.full(10_000, 2.0), timeout=PATIENCE)
    send_by_hand(service, b"weigh", np.full(10_000, 3.0), timeout=0.1, pause=0.2)  # a slow link
    assert service.started().tolist() == [1, 2]


def test_times_are_told_apart(service):
    calls = [service.nap.post(0.7), service.echo.post(np.ones(LARGE))]
    for call in calls:
        call.wait()
    assert calls[0].times.compute >= 0.7 > calls[1].times.compute
    assert calls[1].times.queue > 0.1
    assert calls[1].times.transfer > 0


def test_overlapped_calls_keep_their_order_and_their_results(service):
    calls = [service.count_up.post() for _ in range(40)]
    assert [np.unique(call.wait()).tolist() for call in calls[::-1]] == [
        [40 - n] for n in range(40)
    ]
    assert [call.wait() for call in [service.echo.post(n) for n in range(3000)]] == [*range(3000)]


def test_threads_and_tasks_share_a_service(service):
    async def from_tasks():
        return await asyncio.gather(*(service.echo.call_async(np.full(9000, n)) for n in range(30)))

    with ThreadPoolExecutor(4) as pool:
        numbers = pool.map(service.echo, range(300))
        assert [array[-1] for array in asyncio.run(from_tasks())] == [*range(30)]
        assert [*numbers] == [*range(300)]


def test_the_event_loop_runs_during_a_call(daemon):
    async def main():
        async with await skiff.connect_service_async(daemon.address) as service:
            call = asyncio.ensure_future(service.nap.post(1.0, 7))
            await asyncio.sleep(0.01)
            assert not call.done()
            with pytest.raises(TimeoutError):
                await service.nothing.call_async(timeout=0.05)
            return await call

    assert asyncio.run(main()) == 7


def test_a_task_wakes_when_a_thread_takes_its_reply_or_cancels_it(service, tmp_path):
    async def main(pool):
        calls = [service.nap.post(0.01, tag) for tag in range(20)]
        stuck = service.wait_for.post(str(tmp_path / "never"))
        waiter = pool.submit(stuck.wait, PATIENCE)  # which takes every reply
        assert await asyncio.wait_for(asyncio.gather(*calls), PATIENCE) == [*range(20)]
        asyncio.get_running_loop().call_later(0.05, pool.submit, stuck.cancel)
        with pytest.raises(skiff.SupersededError):
            await stuck.wait_async(PATIENCE)
        assert isinstance(waiter.exception(), skiff.SupersededError)

    with ThreadPoolExecutor(2) as pool:
        asyncio.run(main(pool))


def test_a_waiting_task_uses_no_processor_time(service):
    began = time.thread_time()
    assert asyncio.run(service.nap.call_async(1.0, 7)) == 7
    assert time.thread_time() - began < 0.2


def test_threads_share_one_call_and_its_large_result(service):
    with ThreadPoolExecutor(4) as pool:
        for value in range(10):
            call = service.echo.post(np.full(LARGE, value))
            results = [*pool.map(call.wait, [PATIENCE] * 4)]
            assert all(each is results[0] for each in results)
            assert (results[0] == value).all()


def test_a_result_outlasts_its_service(daemon, leak_check):
    before = skiff.live_resources()["endpoints"]
    result = skiff.connect_service(daemon.address, PATIENCE).echo(np.ones(LARGE))
    assert eventually(lambda: skiff.live_resources()["endpoints"] <= before)
    result += 1
    assert (result == 2).all()


def test_threads_offer_at_once(service):
    def offer_and_look(tag):
        service.weigh.offer(np.full(20_000, float(tag)))
        return service.weigh.newest()

    with ThreadPoolExecutor(4) as pool:
        assert all(0 <= call.wait() < 500 for call in pool.map(offer_and_look, range(500)) if call)
    service.weigh.offer(np.full(1, 500.0))
    assert eventually(lambda: (call := service.weigh.newest()) and call.wait() == 500)


def test_only_the_newest_offer_runs(service):
    assert service.nap.newest() is None
    busy = service.nap.post(1.0, 0)
    for tag in range(1, 50):
        service.nap.offer(0, tag)
    busy.wait()
    seen = []
    assert eventually(lambda: seen.append(service.nap.newest()) or seen[-1])
    assert (seen[-1].wait(), service.nap.newest()) == (49, None)
    assert service.started().tolist() == [0, 49]


def test_offers_behind_a_long_call_hold_few_copies(service):
    for value in range(40):
        service.weigh.offer(np.full(LARGE, float(value)), 0.5 * (value == 0))
        time.sleep(0.1 * (value == 0))
    assert eventually(lambda: skiff.live_resources()["windows"] <= 9)
    assert eventually(lambda: (call := service.weigh.newest()) and call.wait() == 39)


@pytest.mark.parametrize("service", ["shm", "tcp"], indirect=True)
def test_a_cancelled_call_never_sees_changed_arguments(service):
    zeros = np.zeros(20_000_000)
    call = service.weigh.post(zeros)
    time.sleep(0.003)
    call.cancel()
    zeros[::-1] = 1
    assert 1 not in service.started()


def test_nor_does_one_whose_cancellation_is_held_up(service, tmp_path):
    first, _second = (service.wait_for.post(str(tmp_path / name)) for name in "12")
    [window] = send_by_hand(service, b"weigh", np.zeros(LARGE), PATIENCE)
    (tmp_path / "1").touch()
    first.wait()
    time.sleep(0.1)  # its argument is fetched while the second runs
    window.close()  # and no forget comes, as when that waits behind a full queue of messages
    (tmp_path / "2").touch()
    assert service.started().size == 0


def test_arguments_are_refused_as_a_window_refuses_them(service):
    assert_each_raises(
        (TypeError, "mask", lambda: service.echo(np.ma.masked_equal([1, 2], 2))),
        (TypeError, "timedelta64", lambda: service.echo(np.timedelta64(1))),
    )


def test_an_argument_may_move_once_the_call_has_returned(service):
    for _ in range(20):
        data = bytearray(LARGE)
        assert len(service.echo(data)) == LARGE
        data.clear()


def test_a_deadline_is_judged_by_when_the_daemon_answered(service):
    timely, late = service.count_up.post(timeout=1), service.nap.post(1.1, timeout=1)
    time.sleep(1.3)
    assert timely.wait().min() == 1
    with pytest.raises(TimeoutError, match="deadline"):
        late.wait()


def test_ctrl_c_ends_a_call_and_a_crash_ends_them_all(service, tmp_path):
    with ended_by_ctrl_c():
        service.nap(1.0)
    assert service.echo(2) == 2
    service.wait_for.post(str(tmp_path / "posted"))  # or the second post could meet the crash
    calls = [service.crash.post(), service.echo.post(np.ones(LARGE))]
    (tmp_path / "posted").touch()
    for call in calls:
        with pytest.raises(ConnectionError):
            call.wait(PATIENCE)


def test_a_crash_wakes_the_tasks(service):
    async def main():
        calls = service.nap.call_async(0.1), service.crash.call_async(), service.echo.call_async(1)
        return await asyncio.wait_for(asyncio.gather(*calls, return_exceptions=True), PATIENCE)

    assert all(isinstance(each, ConnectionError) for each in asyncio.run(main())[1:])


def test_a_close_wakes_threads_and_tasks(service, tmp_path):
    async def main(pool):
        waiter = pool.submit(service.wait_for, str(tmp_path / "never"))
        asyncio.get_running_loop().call_later(0.1, service.close)
        with pytest.raises(skiff.ClosedError):
            await service.wait_for.call_async(str(tmp_path / "never"), timeout=PATIENCE)
        assert isinstance(waiter.exception(PATIENCE), skiff.ClosedError)

    with ThreadPoolExecutor(1) as pool:
        asyncio.run(main(pool))
    with pytest.raises(skiff.ClosedError):
        service.nothing()


@pytest.mark.parametrize("function", ["nap.offer(60)", "crash.offer()"])
def test_the_exit_neither_waits_for_an_offer_nor_reports_it(daemon, function):
    program = (
        f"import skiff, sys, time; s = skiff.connect_service(sys.argv[1]); s.{function};"
        "time.sleep(0.3)"
    )
    result = outcome(sys.executable, "-Pc", program, daemon.address, timeout=PATIENCE)
    assert (result.returncode, result.stderr) == (0, "")


def test_posted_calls_run_before_a_close_or_an_exit(daemon, tmp_path):
    with skiff.connect_service(daemon.address, PATIENCE) as service:
        service.touch.post(str(tmp_path / "closed"), 0.1)
        kept = service.echo.post(np.ones(LARGE))
    assert kept.wait().min() == 1
    program = "import skiff, sys; skiff.connect_service(sys.argv[1]).touch.post(sys.argv[2], 0.1)"
    output_of(sys.executable, "-Pc", program, daemon.address, tmp_path / "exited")
    assert sorted(each.name for each in tmp_path.iterdir()) == ["closed", "exited"]


@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_and_before_the_exit_of_a_child(daemon, tmp_path, method):
    program = f"""
import multiprocessing, skiff, sys
def work(address, path):
    skiff.connect_service(address).touch.post(path, 0.2)
if __name__ == "__main__":
    multiprocessing.get_context("{method}").Process(target=work, args=sys.argv[1:]).start()
"""
    (tmp_path / "program.py").write_text(program)
    output_of(sys.executable, "-P", tmp_path / "program.py", daemon.address, tmp_path / "exited")
    assert (tmp_path / "exited").exists()


def test_a_close_that_gives_up_a_posted_call_says_so(service, tmp_path):
    call = service.wait_for.post(str(tmp_path / "never"))
    with pytest.raises(TimeoutError, match="posted calls"):
        service.close(0)
    with pytest.raises(skiff.ClosedError):
        call.wait()


def test_a_plain_listener_is_no_service():
    with skiff.listen() as listener, pytest.raises(ConnectionError, match="skiff serve"):
        skiff.connect_service(listener.address, PATIENCE)


@pytest.mark.parametrize("link", ["shm", "tcp"])
def test_from_c(daemon, monkeypatch, link):
    monkeypatch.setenv("SKIFF_TRANSPORT", link)
    assert output_of(built(ROOT / "tests/c/service.c"), daemon.address) == ""


def test_the_particle_viewer_draws_in_order_and_keeps_its_pace(daemon):
    began = time.monotonic()
    output = output_of(built(ROOT / "examples/particle_viewer.c"), daemon.address, "20")
    times = [float(each) for each in re.findall(r"(?m)^([\d.]+) s: 10000 particles", output)]
    assert len(times) == 20
    assert times == sorted(set(times))
    assert time.monotonic() - began > 20 / 60
