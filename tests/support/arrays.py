"""Test data."""

import numpy as np

import skiff
from support import SHRINK

MIB = 1 << 20
# How many elements make a transfer large.
BULK = MIB // SHRINK
INTEGER_TYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NUMBER_TYPES = [*INTEGER_TYPES, "float32", "float64"]
UFUNCS = {"sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum}


def noise(shape, dtype="int64", seed=0):
    """Integers over their whole range, or floats whose sums and products need no rounding."""
    random = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return (random.integers(-64, 64, shape) / 4).astype(dtype)
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def zeros_in(memory, shape, dtype):
    return (skiff.zeros if memory == "skiff" else np.zeros)(shape, dtype)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
