"""Runs code from the how-to pages, with the names that each page takes for granted."""

import importlib
import re
import sys

import numpy as np
import pytest
from support import PATIENCE, ROOT
from support.arrays import assert_same, noise
from support.commands import assert_quiet, output_of

import skiff

from .pages import code_blocks

pytestmark = pytest.mark.not_in_guest

HOW_TO = ROOT / "docs/how-to"


def run_block(page, words, **names):
    """Runs the page's one block that has these words, and returns its variables."""
    [block] = [block for block in code_blocks(HOW_TO / page, "python") if words in block]
    names |= {"np": np, "skiff": skiff}
    exec(block, names)
    return names


@pytest.fixture
def owner():
    with skiff.listen(allow_kernels=True, allow_allocation=True) as listener:
        yield listener


@pytest.fixture
def client(owner):
    with skiff.connect(owner.address) as peer:
        yield peer


def test_the_first_batch():
    assert_quiet(sys.executable, "-P", "-c", code_blocks(HOW_TO / "batches.md", "python")[0])


def test_a_paged_cache(owner, client):
    shape = (2, 10, 4, 8)
    theirs = {key: np.zeros(shape, "float32") for key in "01"}
    ours = {key: noise(shape, "float32", int(key)) for key in theirs}
    windows = owner.register_all(theirs, "cache", "w")
    layers = client.windows("cache", PATIENCE)
    run_block("batches.md", "request_id", peer=client, layers=layers, caches=ours, request_id=7)
    assert windows["0"].wait(PATIENCE) == 7
    for key, cache in ours.items():
        assert_same(theirs[key][:, [9, 2, 5]], cache[:, [0, 1, 4]])


def test_batches_in_a_chain(owner, client):
    owner.register_all({"a": np.ones(2), "b": np.ones(2)}, "set", "rw")
    data = {"x": np.full(2, 5.0), "y": np.full(2, 7.0)}
    remote = client.windows("set", PATIENCE)
    names = run_block("batches.md", "chain()", peer=client, **remote, **data)
    assert (names["new_a"].tolist(), names["new_b"].tolist()) == ([5, 5], [8, 8])


def test_a_batch_from_c(tmp_path):
    [source] = code_blocks(HOW_TO / "batches.md", "c")
    program, libraries = tmp_path / "program", skiff.get_library_dir()
    compiling = ["gcc", "-Wall", "-Wextra", "-Werror", f"-I{skiff.get_include()}", "-x", "c", "-"]
    linking = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lskiff"]
    output_of(*compiling, *linking, "-o", program, input=source)
    assert output_of(program) == re.search(r"printf.*/\* (.*) \*/", source)[1] + "\n"


def test_indexes_conversions_and_tags(owner, client):
    grid, row = np.zeros((10, 8), "float32"), np.full(8, 0.1, "float32")
    window = owner.register(grid, "grid", "rw")
    remote = client.window("grid", PATIENCE)
    run_block("windows.md", "scatters", remote=remote, row=row, cache=np.ones((5, 8), "float32"))
    expected = grid + grid.astype("float16")
    run_block("windows.md", "narrow=True", remote=remote)
    assert grid.any()
    assert_same(grid, expected)
    run_block("windows.md", "tag=", remote=remote, window=window, row=row)
    assert_same(grid[3], row)


def test_adams_first_step_moves_each_weight_by_the_learning_rate(client):
    gradients, rows = np.linspace(-1, 1, 3 * 64, dtype="float32").reshape(3, 64), [31, 2, 49]
    names = run_block("kernels.md", "adam", peer=client, gradients=gradients, step=1)
    for name, values in ("weights", -0.001 * np.sign(gradients)), ("m", 0.1 * gradients):
        expected = np.zeros((1000, 64))
        expected[rows] = values
        np.testing.assert_allclose(names[name].read(), expected, rtol=1e-3)


def test_pytorch(owner, client):
    torch = importlib.import_module("torch")
    model, replica = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2)
    owner.register_all(model.state_dict(), "policy")
    run_block("pytorch.md", "replica", peer=client, replica=replica)
    torch.testing.assert_close(replica.state_dict(), model.state_dict(), rtol=0, atol=0)
    run_block("pytorch.md", "skiff.torch", listener=owner, torch=torch)
    assert client.window("cache", PATIENCE).path == "mapped"
