"""A program's own streams and graphs, made through the stand-in."""

import contextlib
from ctypes import byref, c_size_t, c_uint, c_void_p

from support import eventually

from several_gpus.transfers import address_of

NON_BLOCKING, NOT_READY = 1, 600


class Stream:
    """`handle` is what Skiff takes. No context stays current between the calls."""

    def __init__(self, driver, device=0, default=False):
        self._driver, self._context, self._words = driver, c_void_p(), []
        assert driver.cuInit(0) == 0
        assert driver.cuDevicePrimaryCtxRetain(byref(self._context), device) == 0
        self._stream = c_void_p(1)  # the legacy default stream
        if not default:
            assert self._call("cuStreamCreate", byref(self._stream), NON_BLOCKING) == 0
        self.handle = self._stream.value

    def _call(self, name, *arguments):
        assert self._driver.cuCtxPushCurrent_v2(self._context) == 0
        status = getattr(self._driver, name)(*arguments)
        assert self._driver.cuCtxPopCurrent_v2(None) == 0
        return status

    def hold(self):
        """Keeps it busy until `release`."""
        self._words.append(c_uint(0))
        assert self._call("hold_stream", self._stream, byref(self._words[-1])) == 0

    def release(self):
        self._words[-1].value = 1

    def is_busy(self):
        return self._call("cuStreamQuery", self._stream) == NOT_READY

    def synchronize(self):
        assert eventually(lambda: not self.is_busy()), "the stream did not go on"

    def fill(self, array, byte):
        target, size = c_void_p(address_of(array)), c_size_t(array.nbytes)
        assert self._call("cuMemsetD8Async", target, byte, size, self._stream) == 0

    def copy(self, target, source):
        addresses = c_void_p(address_of(target)), c_void_p(address_of(source))
        size = c_size_t(source.nbytes)
        assert self._call("cuMemcpyDtoDAsync_v2", *addresses, size, self._stream) == 0

    @contextlib.contextmanager
    def capturing(self):
        """Gives a graph, which has the block's work afterwards."""
        graph = c_void_p()
        assert self._call("cuStreamBeginCapture_v2", self._stream, 0) == 0
        yield graph
        assert self._call("cuStreamEndCapture", self._stream, byref(graph)) == 0

    def replay(self, graph):
        assert self._call("cuGraphLaunch", graph, self._stream) == 0

    def destroy(self, graph):
        self.synchronize()
        assert self._driver.cuGraphDestroy(graph) == 0
