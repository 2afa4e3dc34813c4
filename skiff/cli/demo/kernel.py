"""The demo's kernel step: a clipped update, applied on a device as the data arrives."""

import numpy as np

import skiff
from skiff.cli.demo.timing import median_seconds
from skiff.cli.output import say, say_wrapped

ELEMENTS = 1 << 20
LIMIT = 0.5
PARAMETERS = "float* dst, const float* src, float limit"
BODY = "dst[i] += src[i] > limit ? limit : src[i];"


def _run_on(peer: skiff.Endpoint, device: skiff.Device) -> bool:
    clip = skiff.Kernel(PARAMETERS, BODY)
    update = np.random.default_rng(0).random(ELEMENTS, np.float32)
    weights, staging = (peer.zeros(ELEMENTS, "float32", device=device.name) for _ in range(2))

    def fused() -> None:
        weights.write(update, op=clip, args=(LIMIT,))

    def unfused() -> None:
        staging.write(update)
        clip(weights, staging, LIMIT)

    fused()
    unfused()
    matches = np.array_equal(weights.read(), 2 * np.minimum(update, LIMIT))
    say_wrapped(
        f"\nKernel on {device.name} ({device.detail}), over {peer.transport}:\n    {BODY}\n"
        f"On {update.nbytes >> 20} MiB it took {median_seconds(fused) * 1e3:.3g} ms as part of the"
        f" write, and {median_seconds(unfused) * 1e3:.3g} ms as a write and then a launch."
    )
    return matches


def run_kernel(peer: skiff.Endpoint) -> list[str]:
    """Uses the first device that can compile the kernel, the host last. Returns the mismatches."""
    usable = [device for device in skiff.devices() if device.usable]
    for device in sorted(usable, key=lambda device: device.name == "cpu"):
        try:
            return [] if _run_on(peer, device) else [f"kernel on {device.name}"]
        except skiff.CompileError as error:
            say(f"Skipping the kernel on {device.name}: {error}")
    return []
