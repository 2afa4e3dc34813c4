"""The user's own code, run where a window lives."""

import asyncio
import pickle
import re

import numpy as np
import pytest
from support.arrays import MIB, assert_same, noise
from support.devices import PERMISSIVE, fetch, on, put

import skiff

from .kernels import ABOVE, AXPY, BROKEN, CLIP, kernel

everywhere = on(cpu="shm", opencl="tcp", cuda="shm")


@on(cpu="shm tcp striped ucx", opencl="shm striped", cuda="shm tcp striped")
def test_on_a_write_of_many_pieces(serve, target):
    model, update = noise(5 * MIB // 4 + 7, "float32"), noise(5 * MIB // 4 + 7, "float32", 1)
    grid, clip = serve(model), kernel(CLIP)
    grid.write(update, op=clip, args=(1.5,), notify=True)
    target.take_notification()
    grid.write(update[:3], at=np.s_[1:4], op=clip, args=[-2])
    model += np.minimum(update, 1.5)
    model[1:4] += np.minimum(update[:3], -2)
    assert_same(target.contents(), model)


@on(cpu="striped", opencl="tcp", cuda="shm striped")
def test_i_counts_within_at_and_types_may_differ(serve, target):
    model = noise((1500, 1001), "int64") >> 8
    grid, table = serve(model), serve(np.arange(256, dtype="int32") ** 2, "table", access="r")
    write = skiff.Kernel(
        "long* dst, const unsigned char* src, const int* table", "dst[i] += table[src[i]] + i;"
    )
    read = skiff.Kernel("short* dst, const long* src", "dst[i] = (src[i] + i) & 0x7fff;")
    for at in (..., np.s_[::-2, 3::2], [7, 1400, 2]):
        shape = model[at].shape
        codes, index = noise(shape[::-1], "uint8").T, np.arange(np.prod(shape)).reshape(shape)
        grid.write(codes, at, op=write, args=(table,))
        model[at] += codes.astype("int64") ** 2 + index
        assert_same(grid.read(at, op=read), (model[at] + index & 0x7FFF).astype("int16"))
    assert_same(target.contents(), model)


@on(cpu="tcp", opencl="tcp", cuda="shm")
def test_a_row_that_repeats_is_worked_on_each_time(serve, target):
    model, rows = np.zeros((5, 300), "float32"), np.arange(20) % 3
    update = noise((20, 300), "float32")
    serve(model).write(update, rows, op=kernel(CLIP), args=(1,))
    np.add.at(model, rows, np.minimum(update, 1))
    assert_same(target.contents(), model)


@on(cpu="shm striped udp", opencl="shm tcp", cuda="shm tcp striped")
def test_a_filter_over_many_pieces(serve, peer):
    values = noise((1300, 1001), "float32")
    grid, above = serve(values, access="r"), kernel(ABOVE)
    assert_same(grid.read(op=above, args=(15,)), values[values > 15])
    assert peer.stats()["link_bytes_received"] < values.nbytes / 4
    for at, limit in [(..., -99), (..., 99), (np.s_[::-3, 7:], 0), (np.s_[:0], 0)]:
        part = values[at]
        assert_same(grid.post_read(at, op=above, args=(limit,)).wait(), part[part > limit])

    out, expected = np.full(2000, 77, "float32"), values[0][values[0] > 0]
    kept = grid.read(0, out=out, op=above, args=(0,))
    assert_same(kept, expected)
    assert np.shares_memory(kept, out) and (out[1001:] == 77).all()


@on(cpu="shm", opencl="tcp", cuda="shm")
@pytest.mark.parametrize("size", [999, MIB // 2 + 1])
def test_what_a_read_leaves_unassigned_is_zero(serve, target, peer, connect, size):
    """It is never what another client's transfer left in the owner's buffers."""
    positive = skiff.Kernel("float* dst, const float* src", "if (src[i] > 0) dst[i] = src[i];")
    secret, values = serve(np.full(size, 777, "float32"), "secret"), noise(size, "float32")
    serve(values)
    other = connect(target)
    grid = other.window("grid")
    for read in (
        lambda: grid.read(op=positive),
        lambda: other.chain().read(grid, op=positive).notify(grid).run()[0],
    ):
        assert (secret.read(op=positive) == 777).all()
        assert_same(read(), np.where(values > 0, values, np.float32(0)))


@on(opencl="tcp", cuda="shm tcp")
def test_with_local_buffers_on_the_device(device, serve):
    values = noise(MIB // 2 + 1, "float32")
    grid, local = serve(np.zeros_like(values)), put(values, device)
    grid.write(local, op=kernel(CLIP), args=(3,))
    kept = grid.read(out=local, op=kernel(ABOVE), args=(0,))
    assert_same(fetch(kept), np.minimum(values, 3)[values > 0])


@on(cpu="shm", opencl="shm", cuda="shm")
def test_a_write_whose_kernel_changes_its_source_spares_our_array(device, serve, target):
    values = noise(MIB // 2 + 1, "float32")
    grid, local = serve(np.zeros_like(values)), put(values, device)
    grid.write(local, op=skiff.Kernel("float* dst, float* src", "src[i] *= 2; dst[i] = src[i];"))
    assert_same(target.contents(), 2 * values)
    assert_same(fetch(local), values)


@on(cpu="shm", opencl="tcp", cuda="shm tcp")
def test_alone_in_every_form(serve, target, peer):
    x, y = noise(100_003, "float32"), noise(100_003, "float32", 1)
    xs, ys, axpy = serve(x, "x", access="r"), serve(y), kernel(AXPY)
    axpy(ys, xs, 2)
    axpy.post(ys, xs, np.float32(0.5), count=1000)
    asyncio.run(pickle.loads(pickle.dumps(axpy)).call_async(ys, xs, -1.0))
    axpy(ys, xs, 5, count=0)
    y += x
    y[:1000] += x[:1000] / 2
    assert_same(target.contents(), y)
    assert peer.stats()["launches"] >= 3


@on(cpu="shm", opencl="shm", cuda="shm")
def test_a_launch_takes_its_turn_among_transfers(serve):
    ones = np.ones(MIB // 4, "float32")
    xs, ys, axpy = serve(0 * ones, "x"), serve(0 * ones), kernel(AXPY)
    reads = []
    for step in range(1, 6):
        xs.post_write(step * ones)
        axpy.post(ys, xs, 1)
        reads.append(ys.post_read())
    assert [set(read.wait().tolist()) for read in reads] == [{1}, {3}, {6}, {10}, {15}]


@everywhere
def test_a_preamble_and_numbers_of_every_width(serve, target):
    grid = serve(np.zeros(5))
    fill = skiff.Kernel(
        "double* x, signed char a, unsigned short b, long c, float d, double e",
        "x[i] = i == 0 ? a : i == 1 ? b : i == 2 ? twice(c) : i == 3 ? sqrt(d) : e;",
        preamble="double twice(long n) { return 2.0 * n; }",
    )
    fill(grid, -128, 65535, -(1 << 40), 6.25, 0.1)
    assert target.contents().tolist() == [-128, 65535, -(1 << 41), 2.5, 0.1]


@everywhere
def test_what_opencl_alone_would_read_differently(serve, target):
    grid = serve(np.zeros(4, "uint64"))
    hashed = skiff.Kernel(
        "unsigned long long* x, bool on",
        "union { float f; int i; } bits = {0}; unsigned long long h = i * 0x9E3779B97F4A7C15ULL;"
        "x[i] = on * clamp((h >> 60) + (~0LLU >> 63) + bits.i, INT32_MAX);",
        preamble="long clamp(long x, long most) { return min(x, most); }",
    )
    hashed(grid, True)
    assert target.contents().tolist() == [(i * 0x9E3779B97F4A7C15 >> 60) % 16 + 1 for i in range(4)]


@on(cpu="shm")
@pytest.mark.parametrize(
    ("preamble", "body", "message"),
    [
        ("", "int keep; keep = 0;", "declares 'keep'"),
        ("", "for (size_t i = 0; i < 4; i++) x[i] = 1;", "declares 'i'"),
        ("", "int other, keep; keep = 0;", "body:1"),
        ("#define DROP keep = 0", "DROP;", "keep"),
        ("", "int k = 0; x[i] = min(k++, 4);", "'\\+\\+' in an argument of min"),
        ("int roll(int* s) { return ++*s; }", "int s = 0; x[i] = abs(roll(&s));", "'roll'.*twice"),
        ("", "x[i] = 1;\n/* open", r"body:2.*comment"),
        ("float one(void) { 1; }", "x[i] = one();", "preamble:1.*return"),
    ],
)
def test_a_mistake_that_would_run_wrongly_is_refused(serve, preamble, body, message):
    with pytest.raises(ValueError, match=message):
        skiff.Kernel("float* x", body, preamble)(serve(np.zeros(4, "float32")))


WHOLE = {
    "opencl:0": """
        __kernel void turn(__global int* out, __global const int* in, int width) {
            __local int tile[16];
            size_t x = get_global_id(0), y = get_global_id(1);
            tile[get_local_id(0)] = in[y * width + x];
            barrier(CLK_LOCAL_MEM_FENCE);
            out[y * width + x] = tile[get_local_size(0) - 1 - get_local_id(0)];
        }""",
    "cuda:0": """
        __global__ void turn(int* out, const int* in, int width) {
            extern __shared__ int tile[];
            int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y;
            tile[threadIdx.x] = in[y * width + x];
            __syncthreads();
            out[y * width + x] = tile[blockDim.x - 1 - threadIdx.x];
        }""",
}


@on(opencl="tcp", cuda="shm")
def test_a_whole_kernel_with_groups(device, serve, target):
    values = noise((5, 64), "int32")
    source, grid = serve(values, "in"), serve(0 * values)
    is_cuda = device == "cuda:0"
    turn = (skiff.Kernel.cuda if is_cuda else skiff.Kernel.opencl)(WHOLE[device], "turn")
    assert turn.parameters == ("out", "in", "width")
    turn(grid, source, 64, count=(64, 5), group=(16, 1), shared_bytes=64 * is_cuda)
    assert_same(target.contents(), values.reshape(5, 4, 16)[..., ::-1].reshape(5, 64))

    on_host = serve(values, "host", device="cpu")
    with pytest.raises(ValueError, match=r"(?i)cpu|host"):
        turn(on_host, on_host, 64)
    with pytest.raises(ValueError, match=r"(?i)device|cpu"):
        turn(grid, on_host, 64)


@everywhere
def test_a_compile_error_has_the_log_with_our_line_numbers(serve, device, target):
    grid = serve(np.zeros(4, "float32"))
    with pytest.raises(skiff.CompileError, match="undeclared_name") as caught:
        kernel(BROKEN)(grid)
    ignores_line = device.startswith("opencl") and str(caught.value).startswith("<kernel>:")
    assert re.search(r"body[:(]3\b", str(caught.value)) or ignores_line  # as NVIDIA's OpenCL does
    assert not grid.read().any()


def test_a_write_whose_kernel_does_not_compile_leaves_the_endpoint_usable(serve):
    grid = serve(np.zeros(MIB, "float32"))
    broken = skiff.Kernel(CLIP[0], "dst[i] = oops(src[i]);", preamble="\n\nfloat oops(float x) {?}")
    with pytest.raises(skiff.CompileError, match=r"preamble:3\b"):
        grid.write(np.ones(MIB, "float32"), op=broken, args=(1,))
    with pytest.raises(skiff.CompileError):
        grid.read(op=broken, args=(1,))
    assert not grid.read().any()


def test_source_as_an_editor_saves_it(serve, target):
    grid = serve(np.zeros(4, "float32"))
    preamble = "\ufeff#define TWICE(x) \\\r\n  (2 * (x))\r\n"
    skiff.Kernel("float* x,\r\n float a", "\ufeff// é\r\nx[i] = TWICE(a); // end", preamble)(
        grid, 4
    )
    assert target.contents().tolist() == [8] * 4


@everywhere
def test_a_second_process_finds_the_build_in_the_cache(device, node, connect, tmp_path):
    def files():
        return {file: file.stat().st_ino for file in tmp_path.rglob("*") if file.is_file()}

    seen = []
    for _ in range(2):
        target = node().listen(kernel_cache=tmp_path, **PERMISSIVE)
        grid = connect(target).zeros(4, "float32", device=device)
        grid[...] = 1
        skiff.Kernel("float* x", "x[i] += 2; // new to both processes")(grid)
        assert grid.read().tolist() == [3] * 4
        seen.append(files())
    assert seen[0] and seen[1] == seen[0]


def test_a_missing_compiler_is_named(node, connect, tmp_path):
    target = node().listen(c_compiler="no-such-cc", kernel_cache=tmp_path, **PERMISSIVE)
    grid = connect(target).zeros(4, "float32")
    with pytest.raises((OSError, ValueError), match="no-such-cc"):
        skiff.Kernel("float* x", "x[i] = 404;")(grid)


@on(cpu="shm", cuda="shm")
def test_a_plain_listener_runs_and_allocates_nothing(device, node, connect):
    target = node().listen()
    target.register(np.zeros(4, "float32"), device)
    peer = connect(target)
    grid, clip = peer.window("grid"), kernel(CLIP)
    for call in (
        lambda: grid.write(np.ones(4, "float32"), op=clip, args=(1,)),
        lambda: grid.read(op=clip, args=(1,)),
        lambda: clip(grid, grid, 1),
        lambda: peer.chain().launch(clip, grid, grid, 1).run(),
        lambda: peer.chain().wait(grid).notify(grid).leave(),
    ):
        with pytest.raises(PermissionError, match="allow_kernels"):
            call()
    with pytest.raises(PermissionError, match="allow_allocation"):
        peer.zeros(4)
    assert not target.contents().any()
    assert peer.chain().write(grid, np.ones(4, "float32")).read(grid).run()[0].all()


@on(cuda="shm")
def test_a_host_source_of_several_parts(device, serve, target):
    """It goes to the GPU 32 MiB at a time, and the window must not be able to tell."""
    count = 20 * MIB + 3
    grid = serve(np.ones(2 * count, "float32"))
    data = (np.arange(2 * count) % 251).astype("float16")[::2]
    index = skiff.Kernel(
        "float* dst, const half* src", "dst[i] += half_to_float(src[i]) * (i % 7);"
    )
    expected = np.ones(2 * count, "float32")
    expected[::2] += data.astype("float32") * (np.arange(count) % 7).astype("float32")
    expected[count:] += 2 * data.astype("float32")

    grid.write(data, at=np.s_[::2], op=index, notify=True)
    grid.write(data.astype("float32"), at=np.s_[count:], op="sum", scale=2)
    target.take_notification()
    with pytest.raises(TimeoutError):
        target.take_notification(timeout=0)
    np.testing.assert_array_equal(target.contents(), expected)
