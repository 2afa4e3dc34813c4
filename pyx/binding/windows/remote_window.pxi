# A peer's window, used like an array.

cdef double NO_WAIT = 1e-9  # a look-up with timeout 0 would ask the peer after a miss

cdef struct Search:
    skiff_endpoint* endpoint
    const char* name  # NULL searches by offset
    uint64_t offset
    skiff_remote_info info


cdef int wait_for_window(void* subject, double timeout) noexcept nogil:
    cdef Search* search = <Search*>subject
    search.info.size = sizeof(search.info)
    timeout = max(timeout, NO_WAIT)
    if search.name == NULL:
        return skiff_remote_await(search.endpoint, search.offset, timeout, &search.info)
    return skiff_remote_find(search.endpoint, search.name, timeout, &search.info)


@cython.final
@cython.no_gc_clear
cdef class RemoteWindow(Handle):
    """An array in the peer's memory. Index it, or call its methods."""
    cdef Endpoint endpoint
    cdef uint64_t id
    cdef uint64_t offset
    cdef int64_t itemsize
    cdef cnp.dtype element
    cdef int element_type  # SKIFF_BYTES if the engine cannot compute with it
    cdef object foreign_name
    cdef Axes axes
    cdef cnp.npy_intp lengths[SKIFF_MAX_DIMS]
    cdef cnp.npy_intp strides[SKIFF_MAX_DIMS]
    cdef readonly object name
    cdef readonly uint64_t nbytes
    cdef readonly str device
    cdef readonly str access
    cdef bint is_on_device
    cdef bint is_replica  # of a ClusterArray, which alone may change it
    cdef RemoteAllocation allocation
    cdef str path_name
    cdef str reason
    cdef SharedConnection connection  # only a reference has one
    cdef uint64_t connected_in  # the process_number for which `endpoint` and `id` hold, or 0

    # Without this, `array += window` and its kin would fetch the whole window unseen.
    __array_ufunc__ = None

    def __cinit__(self):
        self.connected_in = process_number

    def __repr__(self):
        name = "" if self.name is None else f" {self.name!r}"
        path = "not connected" if must_connect(self) else f"path={self.path!r}"
        return (
            f"<skiff.RemoteWindow{name} shape={self.shape} dtype={self.dtype} "
            f"device={self.device!r} access={self.access!r} {path}>"
        )

    def __reduce__(self):
        return _new_reference, reference_fields(self)

    cdef str label(self):
        return "the unnamed window" if self.name is None else f"window {self.name!r}"

    cdef inline int require_changeable(self) except -1:
        if unlikely(self.is_replica):
            raise PermissionError(
                EPERM, "changing one copy of a shard would make the copies differ; "
                "write to the ClusterArray, or use Cluster.run"
            )
        return 0

    @property
    def shape(self):
        return shape_tuple(self.axes.ndim, self.lengths)

    @property
    def ndim(self):
        return self.axes.ndim

    @property
    def size(self):
        return cnp.PyArray_MultiplyList(self.lengths, self.axes.ndim)

    @property
    def dtype(self):
        """A NumPy dtype, or the name of one that NumPy lacks."""
        return self.foreign_name or self.element

    @property
    def path(self):
        """How the bytes travel, such as "mapped", "cross-memory", "cuda-ipc" or "stream"."""
        self.refresh_path()
        return self.path_name

    @property
    def path_reason(self):
        """Why each faster path was refused."""
        self.refresh_path()
        return self.reason

    cdef int refresh_path(self) except -1:
        cdef Search search
        cdef int code
        ensure_connected(self, INFINITY)
        search.endpoint, search.name, search.offset = self.endpoint.handle, NULL, self.offset
        with nogil:
            code = wait_for_window(&search, 0)
        if code == 0:
            self.take_path(&search.info)
        return 0

    cdef int take_path(self, const skiff_remote_info* info) except -1:
        if info.id == self.id:
            self.path_name = from_engine(info.path_name)
            self.reason = from_engine(info.path_reason)
        return 0

    def __len__(self):
        if self.axes.ndim == 0:
            raise TypeError(f"{self.label()} has no dimensions; read it with window[()]")
        return self.lengths[0]

    def __iter__(self):
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, at):
        ensure_connected(self, INFINITY)
        # Read-only, so that `window[0] += x` fails in place of changing a copy.
        array = read_now(self, at, None, Ellipsis, None, (), None, INFINITY)
        cnp.PyArray_CLEARFLAGS(<cnp.ndarray>array, cnp.NPY_ARRAY_WRITEABLE)
        return array

    def __setitem__(self, at, value):
        ensure_connected(self, INFINITY)
        assign(self, at, value)

    def __iadd__(self, other):
        raise TypeError("a window has no in-place operators; use window.write(x, op='sum')")

    def __array__(self, dtype=None, copy=None):
        if copy is not None and not copy:
            raise ValueError("a remote window cannot become an array without a copy")
        array = np.asarray(self.read(), dtype)
        array.flags.writeable = bool(copy)
        return array

    # As built-in methods, the commonest three are a tenth quicker to call.
    @cython.binding(False)
    @cython.embedsignature(True)
    def write(self, data, at=..., *, local_at=..., op=None, scale=None, args=(), notify=False,
              stream=None, timeout=None):
        """Stores `data[local_at]` in `window[at]`, or with `op`, `op(window[at], scale * data)`.

        `op` may be a `Kernel`, which takes `args`. Returns once the data has landed. `notify` then
        wakes one `Window.wait` at the peer.
        """
        cdef double seconds = ensure_connected(self, parse_timeout(timeout))
        pending = start_write(
            self, data, at, local_at, op, scale, args, parse_notify(notify), stream, SKIFF_AWAITED
        )
        finish(pending, seconds, "a write")

    async def write_async(self, data, at=..., *, local_at=..., op=None, scale=None, args=(),
                          notify=False, stream=None, timeout=None):
        cdef double seconds = parse_timeout(timeout)
        if must_connect(self):
            seconds = await _ensure_all_connected((self,), seconds)
        cdef bint notifies = parse_notify(notify)
        pending = start_write(self, data, at, local_at, op, scale, args, notifies, stream, 0)
        await _finish(self.endpoint, pending, seconds, "a write")

    @cython.binding(False)
    @cython.embedsignature(True)
    def post_write(self, data, at=..., *, local_at=..., op=None, scale=None, args=(),
                   notify=False, stream=None):
        """Starts a `write`. Leave `data` unchanged until the request is done."""
        cdef bint notifies = parse_notify(notify)
        ensure_connected(self, INFINITY)
        if not notifies and has_no_options(local_at, op, scale, args, stream):
            joined = join_write(self, data, at)
            if joined is not None:
                return joined
        pending = start_write(self, data, at, local_at, op, scale, args, notifies, stream, 0)
        return new_request(self.endpoint, pending, None)

    @cython.binding(False)
    @cython.embedsignature(True)
    def read(self, at=..., *, out=None, local_at=..., op=None, args=(), stream=None, timeout=None):
        """Returns `window[at]` as a new array, or fills `out[local_at]` and returns `out`.

        With a `Kernel` as `op`, the peer sends what that makes of the elements.
        """
        cdef double seconds = ensure_connected(self, parse_timeout(timeout))
        return read_now(self, at, out, local_at, op, args, stream, seconds)

    async def read_async(self, at=..., *, out=None, local_at=..., op=None, args=(), stream=None,
                         timeout=None):
        cdef double seconds = parse_timeout(timeout)
        if must_connect(self):
            seconds = await _ensure_all_connected((self,), seconds)
        out = destination(self, at, out, local_at, op)
        pending = start_read(self, at, out, local_at, op, args, stream, 0)
        await _finish(self.endpoint, pending, seconds, "a read")
        return result_of(out)

    def post_read(self, at=..., *, out=None, local_at=..., op=None, args=(), stream=None):
        """Starts a `read`. The request's result is the array."""
        ensure_connected(self, INFINITY)
        out = destination(self, at, out, local_at, op)
        pending = start_read(self, at, out, local_at, op, args, stream, 0)
        return new_request(self.endpoint, pending, out)

    def reduce(self, op, at=..., *, timeout=None):
        """The "sum", "prod", "min" or "max" of `window[at]`, computed by the peer."""
        cdef double seconds = ensure_connected(self, parse_timeout(timeout))
        accumulator = new_accumulator(self)
        finish(start_reduce(self, op, at, accumulator, SKIFF_AWAITED), seconds, "a reduction")
        return reduction_result(accumulator, self.element_type, op)

    async def reduce_async(self, op, at=..., *, timeout=None):
        cdef double seconds = parse_timeout(timeout)
        if must_connect(self):
            seconds = await _ensure_all_connected((self,), seconds)
        accumulator = new_accumulator(self)
        pending = start_reduce(self, op, at, accumulator, 0)
        await _finish(self.endpoint, pending, seconds, "a reduction")
        return reduction_result(accumulator, self.element_type, op)

    def fetch_add(self, value, at=..., *, timeout=None):
        """Adds `value` to one element atomically, and returns what it held before."""
        return self.atomic(SKIFF_FETCH_ADD, None, value, at, parse_timeout(timeout))

    async def fetch_add_async(self, value, at=..., *, timeout=None):
        return await _atomic(self, SKIFF_FETCH_ADD, None, value, at, parse_timeout(timeout))

    def compare_swap(self, expected, value, at=..., *, timeout=None):
        """Stores `value` in one element if it holds `expected`, and returns what it held before."""
        return self.atomic(SKIFF_COMPARE_SWAP, expected, value, at, parse_timeout(timeout))

    async def compare_swap_async(self, expected, value, at=..., *, timeout=None):
        return await _atomic(self, SKIFF_COMPARE_SWAP, expected, value, at, parse_timeout(timeout))

    def notify(self, timeout=None):
        """Wakes one `Window.wait` at the peer, after everything issued before has landed."""
        cdef double seconds = ensure_connected(self, parse_timeout(timeout))
        finish(start_notify(self, SKIFF_AWAITED), seconds, "a notification to land")

    async def notify_async(self, timeout=None):
        cdef double seconds = parse_timeout(timeout)
        if must_connect(self):
            seconds = await _ensure_all_connected((self,), seconds)
        await _finish(self.endpoint, start_notify(self, 0), seconds, "a notification to land")

    def free(self, timeout=None):
        """Closes a window that `Endpoint.zeros` or `empty` made, and frees its memory."""
        cdef double seconds = ensure_connected(self, parse_timeout(timeout))
        finish(start_free(self, SKIFF_AWAITED), seconds, "a window to be freed")

    async def free_async(self, timeout=None):
        cdef double seconds = parse_timeout(timeout)
        if must_connect(self):
            seconds = await _ensure_all_connected((self,), seconds)
        await _finish(self.endpoint, start_free(self, 0), seconds, "a window to be freed")

    cdef object atomic(self, uint32_t kind, object expected, object value, object at,
                       double timeout):
        timeout = ensure_connected(self, timeout)
        old = new_element(self)
        pending = start_atomic(self, kind, expected, value, at, old, SKIFF_AWAITED)
        finish(pending, timeout, "an atomic operation")
        return scalar_of(old, self.element_type)


async def _atomic(RemoteWindow window, uint32_t kind, expected, value, at, double timeout):
    if must_connect(window):
        timeout = await _ensure_all_connected((window,), timeout)
    old = new_element(window)
    pending = start_atomic(window, kind, expected, value, at, old, 0)
    await _finish(window.endpoint, pending, timeout, "an atomic operation")
    return scalar_of(old, window.element_type)


cdef RemoteWindow new_remote_window(Endpoint endpoint, const skiff_remote_info* info):
    cdef RemoteWindow window = RemoteWindow.__new__(RemoteWindow)
    window.endpoint = endpoint
    window.id, window.offset, window.nbytes = info.id, info.offset, info.length
    window.name = from_engine(info.name) or None
    window.device = from_engine(info.device)
    window.is_on_device = window.device != "cpu"
    window.access = {bits: text for text, bits in ACCESS_BITS.items()}.get(info.access, "")
    window.take_path(info)

    window.itemsize = info.itemsize
    window.element = _dtypes.from_text(from_engine(info.dtype), info.itemsize)
    window.foreign_name = _dtypes.foreign_name(window.element)
    window.element_type = element_type_of(window.element)

    cdef cnp.npy_intp stride = info.itemsize
    cdef int axis
    for axis in reversed(range(<int>info.ndim)):
        window.lengths[axis] = info.shape[axis]
        window.strides[axis] = stride
        stride *= window.lengths[axis]
    window.axes = Axes(info.ndim, &window.lengths[0], &window.strides[0])
    return window
