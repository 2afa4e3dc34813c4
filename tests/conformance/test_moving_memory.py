"""Memory stays where it is while Skiff uses it, and is its owner's to move again afterwards."""

import asyncio
import copy
import importlib
import io
import mmap
import os
import pickle
import threading
import traceback
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest
from support import PATIENCE
from support.errors import assert_each_raises

import skiff

pytestmark = pytest.mark.not_in_guest
SIZE = 4096


@pytest.fixture(scope="module")
def torch():
    importlib.import_module("torch.multiprocessing")
    return importlib.import_module("torch")


@pytest.fixture
def grid(target, peer):
    target.register(np.full(SIZE, 7, "float32"), "grid", "rw")
    return peer.window("grid")


@pytest.fixture
def stall(target, grid):
    """Later transfers stay unfinished until the target thaws."""

    def stall():
        target.freeze()
        grid.post_write(np.zeros(SIZE, "float32"), op="sum")

    return stall


def assert_stays(torch, tensor):
    address, shape = tensor.data_ptr(), tensor.shape
    assert_each_raises(
        (RuntimeError, "Skiff window, chain", lambda: tensor.resize_(4 * SIZE)),
        (RuntimeError, "Skiff window, chain", lambda: tensor.resize_as_(torch.ones(4 * SIZE))),
        (RuntimeError, "Skiff window, chain", lambda: tensor.set_(torch.ones(SIZE))),
        (RuntimeError, "Skiff window, chain", lambda: tensor.untyped_storage().resize_(0)),
        (RuntimeError, "Skiff window, chain", tensor.share_memory_),
        (RuntimeError, "Skiff window, chain", lambda: ForkingPickler.dumps(tensor[1:])),
        (RuntimeError, "not resizable", lambda: tensor[1:].resize_(4 * SIZE)),
        (RuntimeError, "not resizable", lambda: torch.ones(4 * SIZE, out=tensor[:0])),
        (RuntimeError, "swap", lambda: torch.utils.swap_tensors(tensor, torch.ones(SIZE))),
    )
    assert (tensor.data_ptr(), tensor.shape) == (address, shape)


def assert_moves(tensor):
    assert (vars(tensor), vars(tensor.untyped_storage())) == ({}, {})
    assert tensor[1:].resize_(4 * SIZE).untyped_storage().nbytes() > 16 * SIZE


def test_a_registered_tensor_stays_until_its_last_window_is_closed(torch, listener, connect):
    tensor = torch.ones(SIZE)
    windows = [listener.register(each, str(len(each)), "rw") for each in (tensor, tensor[:5])]
    remote = connect(listener).window(str(SIZE), PATIENCE)
    windows.pop().close(None)
    assert_stays(torch, tensor)
    remote[9] = 5
    assert tensor.resize_(SIZE)[9] == 5
    windows.pop().close(None)
    assert_moves(tensor)


def test_a_registered_tensor_is_saved_copied_and_shared_as_ever(torch, listener):
    tensor = torch.arange(5.0)
    tensor.label = "mine"
    with listener.register(tensor, "grid"):
        torch.save(tensor, saved := io.BytesIO())
        saved.seek(0)
        for other in torch.load(saved), copy.deepcopy(tensor), pickle.loads(pickle.dumps(tensor)):
            assert (other.tolist(), vars(other)) == (tensor.tolist(), {"label": "mine"})
        with pytest.raises(RuntimeError, match="Skiff"):
            tensor.set_()
    with listener.register(tensor.share_memory_(), "grid"):
        assert tensor.share_memory_().is_shared()


def test_an_array_over_a_tensor_keeps_it_in_place(torch, listener):
    tensor = torch.ones(SIZE)
    with listener.register(tensor, "tensor"):
        array = tensor.numpy()
    assert not tensor.untyped_storage().resizable()
    with listener.register(array[1:], "array"), pytest.raises(RuntimeError, match="Skiff"):
        tensor.share_memory_()


def test_a_chains_tensors_stay_until_it_is_closed(torch, peer, grid):
    source, out = torch.ones(SIZE), torch.zeros(SIZE)
    with peer.chain().write(grid, source).read(grid, out=out) as chain:
        assert_stays(torch, source)
        assert_stays(torch, out)
        request = chain.post()
        peer.fence()
    assert out.min() == 1
    request.wait()
    assert_moves(source)
    assert_moves(out)


def test_a_tensor_that_was_given_other_data_is_noticed(torch, listener, connect):
    tensor = torch.ones(SIZE)
    window = listener.register(tensor, "grid", "rw")
    peer = connect(listener)
    remote = peer.window("grid", PATIENCE)
    chain = peer.chain().read(remote, 0, out=(out := torch.zeros(())))
    tensor.data, out.data = torch.zeros(SIZE), torch.zeros(())
    assert remote.read().min() == 1  # the old memory is still there
    remote.notify()
    assert_each_raises(
        (RuntimeError, "other memory", lambda: window.wait(PATIENCE)),
        (RuntimeError, "other memory", chain.run),
    )


@pytest.mark.parametrize("how", ["resize", "storage", "share"])
def test_a_move_waits_for_a_posted_transfer(torch, target, grid, stall, how):
    tensor = torch.zeros(SIZE)
    stall()
    request = grid.post_read(out=tensor)
    with pytest.raises(RuntimeError, match="not resizable"):
        tensor[1:].resize_(4 * SIZE)
    thaw = threading.Timer(0.05, target.thaw)
    thaw.start()
    if how == "share":
        tensor.share_memory_()
    else:
        (tensor if how == "resize" else tensor.untyped_storage()).resize_(16 * SIZE)
    thaw.join()
    assert request.done()
    assert (tensor[:SIZE] == 7).all()


def test_a_tensor_is_free_however_its_transfer_ends(torch, target, peer, grid, stall):
    def fenced(tensor):
        request = grid.post_write(tensor, op="sum")
        peer.fence()
        return request

    def cancelled(tensor):
        stall()
        request = grid.post_write(tensor, op="sum")
        request.cancel()
        target.thaw()
        return request

    def refused(tensor):
        with pytest.raises(ValueError) as caught:
            grid.write(tensor, at=0)
        return caught

    for end in (
        grid.write,
        lambda tensor: grid.post_read(out=tensor).wait(),
        lambda tensor: asyncio.run(grid.write_async(tensor, op="sum")),
        *(fenced, refused, cancelled),
    ):
        _kept = end(tensor := torch.ones(SIZE))
        assert_moves(tensor)


def test_a_queue_that_moves_a_tensor_meanwhile_harms_no_transfer(torch, grid):
    for _ in range(10):
        tensor = torch.ones(SIZE)
        feeder = threading.Thread(target=tensor.share_memory_)
        feeder.start()
        while feeder.is_alive():
            grid.write(tensor, op="min")
        assert tensor.is_shared()
    grid.write(tensor, op="min")
    assert (grid.read() == 1).all()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_nothing_is_kept_in_place_in_a_forked_child(torch, target, listener, peer, grid, stall):
    tensors, array = [torch.ones(SIZE) for _ in range(3)], np.ones(SIZE)
    users = [listener.register(tensors[0], "tensor"), listener.register(array, "array")]
    users.append(peer.chain().write(grid, tensors[1]))
    stall()
    users.append(grid.post_read(out=tensors[2]))
    if (child := os.fork()) == 0:
        try:
            for tensor in tensors:
                assert_moves(tensor)
                ForkingPickler.dumps(tensor[1:])
            array.resize(2 * SIZE, refcheck=False)
            with skiff.listen() as own, own.register(tensor := tensors[1], "again"):
                users.pop(2)  # the inherited chain, whose end must not undo the new window's pin
                assert not tensor.untyped_storage().resizable()
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
    target.thaw()
    assert os.waitpid(child, 0)[1] == 0
    assert_stays(torch, tensors[0])


def test_autograd_learns_that_a_tensor_was_filled(torch, peer, grid):
    x, weight = torch.ones(SIZE), torch.ones(SIZE, requires_grad=True)
    with peer.chain().read(grid, out=x) as chain, skiff.Group(0, 1, "127.0.0.1:0") as group:
        for fill in (
            lambda: grid.read(np.s_[1:], out=x[1:]),
            lambda: grid.post_read(out=x).wait(),
            *(chain.run, chain.run, lambda: group.allreduce(x)),
        ):
            loss = (weight * x).sum()
            fill()
            with pytest.raises(RuntimeError, match="modified by an inplace operation"):
                loss.backward()
        loss = (weight * x).sum()
        grid.write(group.broadcast(x))
        loss.backward()
    with torch.inference_mode():
        x = torch.ones(SIZE)
    assert grid.read(out=x).min() == 7


def test_other_owners_cannot_move_a_window(listener):
    array, text, mapping = np.ones(SIZE), bytearray(SIZE), mmap.mmap(-1, SIZE)
    for data, error, move in [
        (array[1:], ValueError, lambda: array.resize(4 * SIZE, refcheck=False)),
        (text, BufferError, text.clear),
        (np.ndarray(SIZE, "uint8", mapping)[1:], BufferError, mapping.close),
    ]:
        with listener.register(data, "grid", "rw"), pytest.raises(error):
            move()
        move()


def test_a_mapping_stays_until_its_posted_transfer_ends(target, peer, grid, stall):
    mapping = mmap.mmap(-1, 4 * SIZE)
    stall()
    _request = grid.post_read(out=np.ndarray(SIZE, "float32", mapping))
    with pytest.raises(BufferError):
        mapping.close()
    target.thaw()
    peer.fence()
    assert np.frombuffer(mapping, "float32").min() == 7
    mapping.close()
