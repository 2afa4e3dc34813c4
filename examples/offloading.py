"""Work for `skiff bench` to time: `--service offloading.py:spectrum` or `--kernel ...:relax`."""

import numpy as np
from numpy.typing import NDArray

import skiff

relax = skiff.Kernel(
    "float* x, int rounds", "for (int r = 0; r < rounds; r++) x[i] = sqrt(x[i] + 1.0f);"
)


def spectrum(signal: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.abs(np.fft.rfft(signal)).astype(np.float32)
