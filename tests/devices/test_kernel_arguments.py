"""Arguments that do not suit a kernel are refused here, by the parameter's name."""

import numpy as np
from support.errors import assert_each_raises

import skiff

from .kernels import ABOVE, AXPY, CLIP, kernel


def test_a_launch(serve, target, connect):
    ones = np.ones(8, "float32")
    y, short = serve(ones), serve(ones[:7], "short")
    doubles, fixed = serve(np.ones(8), "doubles"), serve(ones, "fixed", access="r")
    elsewhere, axpy = connect(target).window("grid"), kernel(AXPY)
    narrow = skiff.Kernel("float* y, unsigned char n", "y[i] = n;")
    assert_each_raises(
        (TypeError, r"3 arguments \(y, x, a\), not 2", lambda: axpy(y, y)),
        (TypeError, "'x' is a pointer.*ndarray", lambda: axpy(y, ones, 1)),
        (TypeError, "'x' points to float32.*'doubles' holds float64", lambda: axpy(y, doubles, 1)),
        (TypeError, "'a' must be", lambda: axpy(y, y, y)),
        (TypeError, "'a' must be", lambda: axpy(y, y, "1")),
        (OverflowError, "'a'.*float32", lambda: axpy(y, y, 1e39)),
        (OverflowError, "'n'.*uint8", lambda: narrow(y, -1)),
        (TypeError, "'n' must be an integer", lambda: narrow(y, 1.5)),
        (PermissionError, "'y'.*const", lambda: axpy(fixed, y, 1)),
        (ValueError, "'x'.*another endpoint", lambda: axpy(y, elsewhere, 1)),
        (ValueError, r"x\[i\] for 8 .*'short' has 7", lambda: axpy(y, short, 1)),
        (ValueError, "count", lambda: axpy(y, y, 1, count=-1)),
        (TypeError, "count", lambda: axpy(y, y, 1, count=2.0)),
        (ValueError, "count", lambda: axpy(y, y, 1, count=(1, 1, 1, 1))),
        (ValueError, "group", lambda: axpy(y, y, 1, group=0)),
    )
    assert target.contents().tolist() == [1] * 8

    axpy(y, short, 1, count=7)
    skiff.Kernel("float* y, const float* x", "y[i] += x[i / 2]; // not x[i]")(y, short)
    assert target.contents().tolist() == [3] * 7 + [2]


def test_a_write_and_a_read(serve, target):
    ones = np.ones(8, "float32")
    grid, short, doubles = serve(ones), serve(ones[:7], "short"), serve(np.ones(8), "doubles")
    clip, above = kernel(CLIP), kernel(ABOVE)
    weigh = skiff.Kernel("float* dst, const float* src, const float* w", "dst[i] = src[i] * w[i];")
    assert_each_raises(
        (TypeError, r"1 in args \(limit\), not 0", lambda: grid.write(ones, op=clip)),
        (TypeError, "tuple", lambda: grid.write(ones, op=clip, args=1.0)),
        (TypeError, "'src'.*local array", lambda: grid.write(np.ones(8), op=clip, args=(1,))),
        (TypeError, "'dst'.*'doubles'", lambda: doubles.write(ones, op=clip, args=(1,))),
        (TypeError, "'src'.*'doubles'", lambda: doubles.read(op=clip, args=(1,))),
        (TypeError, "first two", lambda: grid.write(ones, op=skiff.Kernel("float* x", ";"))),
        (ValueError, "scale", lambda: grid.write(ones, op=clip, args=(1,), scale=2)),
        (ValueError, "args", lambda: grid.write(ones, op="sum", args=(1,))),
        (ValueError, "shape", lambda: grid.write(ones[:7], op=clip, args=(1,))),
        (ValueError, r"w\[i\]", lambda: grid.write(ones, op=weigh, args=(short,))),
        (ValueError, "all 8", lambda: grid.read(out=ones[:7], op=above, args=(1,))),
        (TypeError, "Kernel", lambda: grid.read(op="sum")),
    )
    assert target.contents().tolist() == [1] * 8


def test_a_definition():
    assert_each_raises(
        (ValueError, "quaternion", lambda: skiff.Kernel("float* x, quaternion q", ";")),
        (TypeError, "body", lambda: skiff.Kernel("float* x", None)),
        (TypeError, "parameters", lambda: skiff.Kernel(["float* x"], ";")),
        (ValueError, "absent", lambda: skiff.Kernel.opencl("__kernel void f(int n) {}", "absent")),
        (TypeError, "bytes", lambda: skiff.Kernel.opencl_binary("a.aocx", "f", "int* x")),
    )
