"""A client's messages, at a worker that publishes functions."""

import struct
import sys

import atheris
import numpy as np

with atheris.instrument_imports(include=["skiff.service"]):
    import skiff
    from skiff.service import server, wire
    from skiff.service.registry import Published


def scale(x: np.ndarray, by: float = 2.0) -> np.ndarray:
    return x * by


def repeat(text: str, data: bytes, times: int, loudly: bool = False) -> tuple[str, bytes]:
    return text, data * (times % 100_000)


SERVER = server.Server({each.__name__: Published(each.__name__, each) for each in (scale, repeat)})
LISTENER = skiff.listen(transport="shm", spin_time=0)
WINDOWS = {"1.0": np.ones(100, "uint8"), "2.0": np.ones((2, 3), "float32"), "1.1": np.ones(0)}


def about(draw, right, bits):
    return draw.ConsumeUInt(bits // 8) if draw.ConsumeUInt(1) > 240 else right % (1 << bits)


def value(draw):
    kind, code = about(draw, draw.ConsumeUInt(1) % 9, 8), about(draw, 9, 8)
    shape = [about(draw, draw.ConsumeUInt(1) % 5, 64) for _ in range(draw.ConsumeUInt(1) % 3)]
    shape = shape if kind == wire.ARRAY else []
    length = 4 * int(np.prod(shape, dtype=object)) if kind == wire.ARRAY else draw.ConsumeUInt(1)
    in_window = draw.ConsumeUInt(1) > 200
    head = struct.pack(
        f"<BBBB4xQ{len(shape)}Q",
        *(kind, code, about(draw, len(shape), 8), in_window, about(draw, length, 64), *shape),
    )
    has_bytes = wire.TEXT <= kind <= wire.ARRAY and not in_window
    return head + (wire.padded(draw.ConsumeBytes(length % 300)) if has_bytes else b"")


def message(draw):
    name = draw.PickValueInList([b"scale", b"repeat", b"skiff.functions", draw.ConsumeBytes(2)])
    values = [value(draw) for _ in range(draw.ConsumeUInt(1) % 5)]
    header = wire.HEADER.pack(
        about(draw, draw.PickValueInList([wire.CALL, wire.CALL, wire.FORGET]), 8),
        draw.ConsumeUInt(1) % 4,
        about(draw, len(values), 16),
        about(draw, len(name), 32),
        about(draw, draw.ConsumeUInt(1) % 3, 64),
        *(draw.ConsumeFloat() if draw.ConsumeUInt(1) > 200 else 1e9 for _ in range(3)),
    )
    whole = header + wire.padded(name) + b"".join(values)
    return whole[: about(draw, len(whole), 16)]


class Session(server.Session):
    """Ends where it would wait for its client."""

    def _wait_for_message(self):
        self._handle_message(self._endpoint.recv(0))


def try_input(data):
    draw = atheris.FuzzedDataProvider(data)
    with skiff.connect(LISTENER.address, spin_time=0) as client:
        for name, array in WINDOWS.items():
            client.register(array, name)
        while draw.remaining_bytes():
            client.send(message(draw))
        Session(SERVER, LISTENER.accept()).serve()


if __name__ == "__main__":
    atheris.Setup(sys.argv, try_input)
    atheris.Fuzz()
