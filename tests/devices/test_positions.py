"""A kernel in a write or a read finds its element's place in the window."""

import numpy as np
import pytest
from support.arrays import assert_same, noise
from support.devices import on

import skiff

STAMP = ("long* dst, const long* src", "dst[i] = src[i] + position;")
ADAM = (
    "float* w, const float* g, float* m, float* v, float rate",
    """m[position] = 0.5f * m[position] + 0.5f * g[i];
    v[position] = 0.75f * v[position] + 0.25f * g[i] * g[i];
    w[i] -= rate * m[position] / (sqrt(v[position]) + 0.125f);""",
)


@on(cpu="shm tcp striped", opencl="tcp", cuda="shm tcp striped")
def test_every_kind_of_index(serve, target):
    shape, stamp = (1000, 3, 200), skiff.Kernel(*STAMP)
    positions = np.arange(np.prod(shape)).reshape(shape)
    grid, rows = serve(np.zeros(shape, "int64")), np.random.default_rng(0).permutation(1000)
    for at in (..., 7, np.s_[5:9], rows, np.s_[:, [2, 0], 5:], np.s_[::-1, :, ::2], (1, 2, 3)):
        data = noise(positions[at].shape, "int32").astype("int64")
        grid.write(data, at, op=stamp)
        assert_same(np.asarray(target.contents()[at]), np.asarray(data + positions[at]))
        assert_same(grid.read(at, op=stamp), np.asarray(data + 2 * positions[at]))


@on(cpu="tcp", opencl="tcp", cuda="shm")
def test_a_filter_and_a_launch(serve, target):
    grid = serve(np.zeros((70_000, 2), "int64"))
    where = skiff.Kernel(
        "long* dst, const long* src", "dst[i] = position; keep = position % 3 == 0;"
    )
    assert_same(grid.read(np.s_[:, 1], op=where), np.arange(3, 140_000, 6))
    skiff.Kernel(*STAMP)(grid, grid)
    assert_same(target.contents().ravel(), np.arange(140_000))


@on(cpu="shm", opencl="tcp", cuda="shm")
def test_adam_on_some_rows(serve, target):
    w, m, v = noise((50, 8), "float32"), np.zeros((50, 8), "float32"), np.zeros((50, 8), "float32")
    weights, state = serve(w), (serve(m, "m"), serve(v, "v"))
    adam, rows = skiff.Kernel(*ADAM), [31, 2, 31, 49]
    gradients = noise((4, 8), "float32", 1)
    weights.write(gradients, rows, op=adam, args=(*state, 0.5))
    for row, g in zip(rows, gradients, strict=True):
        m[row], v[row] = 0.5 * m[row] + 0.5 * g, 0.75 * v[row] + 0.25 * g * g
        w[row] -= 0.5 * m[row] / (np.sqrt(v[row]) + 0.125)
    assert_same(target.contents("m"), m)
    assert_same(target.contents("v"), v)
    np.testing.assert_allclose(target.contents(), w, rtol=1e-5)
    with pytest.raises(ValueError, match=r"v\[position\].*400.*'short' has 392"):
        weights.write(gradients, rows, op=adam, args=(state[0], serve(v[1:], "short"), 0.5))


@on(cpu="shm")
def test_a_kernel_may_use_the_name_for_its_own(serve, target):
    grid, zeros = serve(np.zeros(3, "int64")), np.zeros(2, "int64")
    parameters, body = "long* dst, const long* src", "dst[i] = position;"
    for kernel, args, expected in [
        (skiff.Kernel(f"{parameters}, long position", body), (7,), [7, 7]),
        (skiff.Kernel(parameters, f"long position = 8; {body}"), (), [8, 8]),
        (skiff.Kernel(parameters, body, "enum { position = 9 };"), (), [9, 9]),
        (skiff.Kernel(parameters, body, "CONSTANT long position = 6;"), (), [6, 6]),
        (skiff.Kernel(parameters, body, "long f(long position) { return position; }"), (), [1, 2]),
    ]:
        grid.write(zeros, np.s_[1:], op=kernel, args=args)
        assert target.contents()[1:].tolist() == expected
