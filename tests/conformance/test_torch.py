"""CPU tensors go in without a copy. Only this process imports PyTorch, which is slow to load."""

import contextlib
import importlib

import numpy as np
import pytest
from support import PATIENCE
from support.arrays import assert_same
from support.errors import assert_each_raises
from support.roles import Client

import skiff

pytestmark = pytest.mark.not_in_guest


@pytest.fixture(scope="module")
def torch():
    return importlib.import_module("torch")


def test_a_tensor_as_a_window(torch, listener, spawn):
    tensor = torch.ones(3, 4)
    listener.register(tensor, "grid", access="rw")
    client = spawn(Client, address=listener.address, window="grid")
    tensor[0] = 5
    client.call(lambda here: here.grid.write(np.full((3, 4), 2, "float32"), op="prod"))
    assert tensor[:, 0].tolist() == [10, 2, 2]
    assert_same(client.call(lambda here: here.grid.read()), tensor.numpy())


def test_tensors_as_source_and_destination(torch, serve, target):
    grid = serve(np.zeros((4, 3), "float32"))
    tensor = torch.arange(24.0).reshape(6, 4)[3:].T
    grid.write(tensor)
    grid.write(tensor, op="sum")
    grid[0] = torch.ones(3, dtype=torch.float64)
    expected = 2 * tensor.numpy()
    expected[0] = 1
    assert_same(target.contents(), expected)

    storage = torch.zeros(4, 6)
    out = storage[:, ::2]
    assert grid.read(out=out) is out
    assert_same(storage.numpy()[:, ::2], expected)
    assert not storage[:, 1::2].any()


def test_lazily_negated_and_tracked_tensors_are_right_or_refused(torch, serve, target):
    grid = serve(np.zeros(2, "float32"))
    negated = torch.tensor([1 + 2j, 3 + 4j]).conj().imag
    for tensor in (negated, torch.ones(2, requires_grad=True)):
        with contextlib.suppress(TypeError, ValueError):
            grid.write(tensor)
            assert target.contents().tolist() == tensor.tolist()


def test_bfloat16(torch, listener, connect):
    tensor = torch.zeros(4, 5, dtype=torch.bfloat16)
    listener.register(tensor, "grid", access="rw")
    grid = connect(listener).window("grid")
    assert (grid.dtype, grid.shape) == ("bfloat16", (4, 5))

    values = torch.arange(20, dtype=torch.bfloat16).reshape(4, 5)
    grid.write(values)
    assert torch.equal(tensor, values)
    assert torch.equal(grid.read(np.s_[:, 2], out=torch.empty_like(values[:, 2])), values[:, 2])
    with pytest.raises(TypeError, match="out="):
        grid.read()
    for same_size in (np.zeros((4, 5), "float16"), np.zeros((4, 5), "uint16")):
        with pytest.raises(TypeError, match="bfloat16"):
            grid.write(same_size)
    assert torch.equal(tensor, values)


@pytest.mark.filterwarnings("ignore")  # of PyTorch's prototypes
def test_tensors_without_memory_are_refused(torch, listener, connect):
    class Wrapper(torch.Tensor):
        """As a DTensor or a FakeTensor, its data_ptr() is only its offset."""

        @classmethod
        def __torch_dispatch__(cls, *args, **kwargs):
            raise NotImplementedError

    listener.register(values := np.zeros(4, "float32"), "grid", access="rw")
    peer = connect(listener)
    grid = peer.window("grid", PATIENCE)

    def refuse(tensor):
        assert_each_raises(
            *(
                (TypeError, "no memory|dense", call)
                for call in (
                    lambda: listener.register(tensor, "other"),
                    lambda: grid.write(tensor, op="sum"),
                    lambda: grid.post_read(out=tensor),
                    lambda: grid.__setitem__(..., tensor),
                    lambda: grid[tensor],
                    lambda: peer.send(tensor),
                    lambda: peer.chain().write(grid, tensor),
                )
            )
        )
        return tensor

    emptied, shrunk = torch.ones(8)[4:], torch.ones(8)[4:]
    emptied.untyped_storage().resize_(0)
    shrunk.untyped_storage().resize_(31)
    for tensor in (
        *(emptied, shrunk, torch.ones(8, device="meta")[4:], torch.ones(4).to_sparse()),
        torch.Tensor._make_wrapper_subclass(Wrapper, (4,), strides=(1,), storage_offset=136),
        torch.ones(2, 2).to_sparse_csr(),
        torch.nested.nested_tensor([torch.ones(2), torch.ones(2)]),
        torch.quantize_per_tensor(torch.ones(4), 1, 0, torch.quint8),
    ):
        refuse(tensor)
    torch.vmap(refuse)(torch.ones(2, 4))
    torch.func.functionalize(lambda tensor: refuse(tensor[4:]))(torch.ones(8))
    assert not values.any()

    class Plain(torch.Tensor):
        pass

    grid.write(torch.nn.Parameter(torch.ones(4), requires_grad=False))
    grid.write(torch.ones(4).as_subclass(Plain), op="sum")
    assert values.tolist() == [2] * 4


@pytest.mark.parametrize("transport", ["shm", "tcp"], indirect=True)
def test_a_model_with_tied_and_transposed_parameters(torch, listener, connect):
    def model():
        layers = torch.nn.Sequential(torch.nn.Linear(6, 6), torch.nn.Linear(6, 6))
        layers[1].weight = layers[0].weight
        layers.add_module("norm", torch.nn.BatchNorm1d(6))
        layers.add_module("conv", torch.nn.Conv2d(3, 4, 2).to(memory_format=torch.channels_last))
        layers.turned = torch.nn.Parameter(torch.randn(3, 5).T)
        return layers

    theirs, ours = model(), model()
    listener.register_all(theirs.state_dict(keep_vars=True), "policy")
    peer = connect(listener)
    remote, batch = peer.windows("policy"), peer.batch()
    for key, tensor in ours.state_dict().items():
        batch.read(remote[key], out=tensor)
    loss = ours[0](torch.ones(6, requires_grad=True)).sum()
    batch.run()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict(), rtol=0, atol=0)
    unique = {each.data_ptr(): each.nbytes for each in ours.state_dict().values()}
    assert peer.stats()["bytes_read"] == sum(unique.values())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("transport", ["shm"], indirect=True)
def test_tensors_in_skiffs_memory(torch, listener, connect):
    for shape in [(), 0, (3, 0), 5]:
        assert skiff.torch.empty(shape).shape == torch.empty(shape).shape
    tensor = skiff.torch.zeros((2, 3), dtype=torch.bfloat16)
    assert (tensor.dtype, tensor.tolist()) == (torch.bfloat16, [[0] * 3] * 2)
    listener.register(tensor, "grid", "rw")
    grid = connect(listener).window("grid")
    grid.write(torch.full((2, 3), 1.5).to(torch.float8_e4m3fn))
    assert (grid.path, tensor.tolist()) == ("mapped", [[1.5] * 3] * 2)
    assert torch.nn.Parameter(tensor).data_ptr() == tensor.data_ptr()
    with pytest.raises(TypeError, match=r"torch\.dtype"):
        skiff.torch.zeros(1, "float32")
