# A peer's window, used like an array.

cdef double NO_WAIT = 1e-9  # seconds; a look-up with timeout 0 would ask the peer after a miss

cdef struct WindowLookup:
    skiff_endpoint* endpoint
    const char* name  # NULL searches by offset
    uint64_t offset
    skiff_remote_info info


cdef int wait_for_window(void* subject, double timeout) noexcept nogil:
    cdef WindowLookup* lookup = <WindowLookup*>subject
    lookup.info.size = sizeof(lookup.info)
    timeout = max(timeout, NO_WAIT)
    if lookup.name == NULL:
        return skiff_remote_await(lookup.endpoint, lookup.offset, timeout, &lookup.info)
    return skiff_remote_find(lookup.endpoint, lookup.name, timeout, &lookup.info)


@cython.final
@cython.no_gc_clear
cdef class RemoteWindow(Handle):
    """An array in the peer's memory, from `Endpoint.window`, `zeros` or `empty`.

    `window[at]` reads into a new read-only array, and `window[at] = value` writes, broadcasting and
    casting as `numpy.copyto` does. An index has integers, slices, None, `...`, and one integer
    array or mask, each on any axis. Each call is one operation, however many blocks it touches.

    An operation that the window's `access` forbids raises `PermissionError`, and one on a window
    that its owner has closed raises `ClosedError`. After a timeout or Ctrl-C the local array is
    yours again, but the operation may still take effect, in whole or in part.

    A listener's or a daemon's window can be pickled. The copy connects by itself at its first use.
    """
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
    """Its name, or None if it was allocated without one."""
    cdef readonly uint64_t nbytes
    """The size of the whole window in bytes."""
    cdef readonly str device
    """Where the peer holds it, such as "cpu" or "cuda:0"."""
    cdef readonly str access
    """What we may do: "r", "w" or "rw"."""
    cdef bint is_contiguous  # in C order; otherwise its axes are permuted
    cdef bint is_on_device
    cdef bint is_replica  # of a ClusterArray, which alone may change it
    cdef RemoteAllocation allocation
    cdef str path_name
    cdef str reason
    cdef SharedConnection connection  # only a reference has one
    cdef uint64_t connected_in  # the fork_generation for which `endpoint` and `id` hold, or 0

    # Without this, `array += window` and its kin would fetch the whole window unseen.
    __array_ufunc__ = None

    def __cinit__(self):
        self.connected_in = fork_generation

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

    @property
    def shape(self):
        """The length of each axis."""
        return shape_tuple(self.axes.ndim, self.lengths)

    @property
    def ndim(self):
        """The number of axes."""
        return self.axes.ndim

    @property
    def size(self):
        """The number of elements."""
        return cnp.PyArray_MultiplyList(self.lengths, self.axes.ndim)

    @property
    def dtype(self):
        """The NumPy dtype of the elements, or the name of one that NumPy lacks."""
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
        cdef WindowLookup lookup
        cdef int code
        ensure_connected(self, INFINITY)
        lookup.endpoint, lookup.name, lookup.offset = self.endpoint.handle, NULL, self.offset
        with nogil:
            code = wait_for_window(&lookup, 0)
        if code == 0:
            self.take_path(&lookup.info)

    cdef int take_path(self, const skiff_remote_info* info) except -1:
        if info.id == self.id:
            self.path_name = from_engine(info.path_name)
            self.reason = from_engine(info.path_reason)

    def __len__(self):
        if self.axes.ndim == 0:
            raise TypeError(f"{self.label()} has no dimensions; read it with window[()]")
        return self.lengths[0]

    def __iter__(self):
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, at):
        ensure_connected(self, INFINITY)
        # Read-only, so that `window[0] += x` fails in place of changing a copy.
        array = read_now(self, at, None, Ellipsis, None, (), None, 0, INFINITY)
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
              tag=None, narrow=False, stream=None, timeout=None):
        """Stores `data[local_at]` in `window[at]`, and returns once the data has landed.

        With a built-in `op` the peer stores `op(window[at], scale * data[local_at])`, atomically
        for each element.

        Args:
            data: An array on the host or on a device, of the window's dtype. Floats of 32 bits or
                fewer are converted to it.
            at: A NumPy index into the window, by default all of it.
            local_at: A NumPy index into `data`, which must select the same shape.
            op: "sum", "prod", "min", "max", or a `Kernel` that runs on the data as it lands.
            scale: A factor for the data, with a built-in `op`.
            args: A kernel's arguments, after its destination and its source.
            notify: Whether to end one `Window.wait` at the peer once the data has landed.
            tag: With `notify`, an unsigned 64-bit integer for that `wait` to return.
            narrow: Whether the data may be rounded to a dtype that cannot hold all its values.
            stream: For an array on a device, the CUDA stream or OpenCL queue whose work comes
                first. None is the current one of the array's library, and False waits for nothing.
            timeout: The seconds to wait, or None to wait while the peer lives.

        Raises:
            ValueError: The shapes differ.
            TypeError: The dtypes differ, or `data` is not a usable array.
            IndexError: An index is out of range.
        """
        cdef double seconds = ensure_connected(self, parse_timeout(timeout))
        cdef uint32_t flags = write_flags(notify, narrow) | SKIFF_AWAITED
        pending = start_write(self, data, at, local_at, op, scale, args, tag, stream, flags)
        finish(pending, seconds, "a write")

    async def write_async(self, data, at=..., *, local_at=..., op=None, scale=None, args=(),
                          notify=False, tag=None, narrow=False, stream=None, timeout=None):
        """The awaitable form of `write`."""
        cdef double seconds = parse_timeout(timeout)
        if must_connect(self):
            seconds = await _ensure_all_connected((self,), seconds)
        cdef uint32_t flags = write_flags(notify, narrow)
        pending = start_write(self, data, at, local_at, op, scale, args, tag, stream, flags)
        await _finish(self.endpoint, pending, seconds, "a write")

    @cython.binding(False)
    @cython.embedsignature(True)
    def post_write(self, data, at=..., *, local_at=..., op=None, scale=None, args=(),
                   notify=False, tag=None, narrow=False, stream=None):
        """Starts a `write`, and returns its `Request`. Leave `data` unchanged until it is done."""
        cdef uint32_t flags = write_flags(notify, narrow)
        ensure_connected(self, INFINITY)
        if not flags and tag is None and has_no_options(local_at, op, scale, args, stream):
            coalesced = coalesce_write(self, data, at)
            if coalesced is not None:
                return coalesced
        pending = start_write(self, data, at, local_at, op, scale, args, tag, stream, flags)
        return new_request(self.endpoint, pending, None)

    def enqueue_write(self, data, at=..., *, local_at=..., op=None, scale=None, args=(),
                      notify=False, tag=None, narrow=False, stream=None, timeout=None):
        """Puts a `write` on a CUDA stream, and returns at once.

        It follows the stream's earlier work, and the later work follows its landing. If it fails,
        the stream goes on, and the endpoint's next transfer, `fence` or `close` raises the error.

        Args:
            stream: The CUDA stream, by default the current one of the array's library.
            timeout: The seconds that it may take once the stream has reached it, or None to wait
                while the peer lives.
        """
        cdef Plan plan
        cdef LocalArray local
        ensure_connected(self, INFINITY)
        array = local_array(data, stream_for_array(data, stream), &local)
        _parts = plan_write(&plan, self, &local, at, local_at, op, scale, args, tag,
                            write_flags(notify, narrow))
        enqueue_on_array(self, &plan.transfer, array, args, stream, timeout)

    @cython.binding(False)
    @cython.embedsignature(True)
    def read(self, at=..., *, out=None, local_at=..., op=None, args=(), narrow=False, stream=None,
             timeout=None):
        """Reads `window[at]` into a new array, or into `out[local_at]`.

        Args:
            at: A NumPy index into the window, by default all of it.
            out: A writable array on the host or on a device, of the window's dtype. Floats of 32
                bits or fewer are converted to its own.
            local_at: A NumPy index into `out`, which must select the same shape.
            op: A `Kernel` that the peer runs on the elements. Only its output travels.
            args: The kernel's arguments, after its destination and its source.
            narrow: Whether the data may be rounded to a dtype that cannot hold all its values.
            stream: For an array on a device, the CUDA stream or OpenCL queue whose work comes
                first. None is the current one of the array's library, and False waits for nothing.
            timeout: The seconds to wait, or None to wait while the peer lives.

        Returns:
            The new array, or `out`. A kernel that filters gives only the elements that it kept, in
            one dimension.

        Raises:
            ValueError: The shapes differ, or `out` is read-only.
            TypeError: The dtypes differ, or NumPy lacks the dtype and there is no `out`.
            IndexError: An index is out of range.
        """
        cdef double seconds = ensure_connected(self, parse_timeout(timeout))
        return read_now(self, at, out, local_at, op, args, stream, read_flags(narrow), seconds)

    async def read_async(self, at=..., *, out=None, local_at=..., op=None, args=(), narrow=False,
                         stream=None, timeout=None):
        """The awaitable form of `read`."""
        cdef double seconds = parse_timeout(timeout)
        if must_connect(self):
            seconds = await _ensure_all_connected((self,), seconds)
        out = destination(self, at, out, local_at, op)
        pending = start_read(self, at, out, local_at, op, args, stream, read_flags(narrow))
        await _finish(self.endpoint, pending, seconds, "a read")
        return result_of(out)

    def post_read(self, at=..., *, out=None, local_at=..., op=None, args=(), narrow=False,
                  stream=None):
        """Starts a `read`, and returns its `Request`, whose result is the array."""
        ensure_connected(self, INFINITY)
        out = destination(self, at, out, local_at, op)
        pending = start_read(self, at, out, local_at, op, args, stream, read_flags(narrow))
        return new_request(self.endpoint, pending, out)

    def enqueue_read(self, at=..., *, out, local_at=..., op=None, args=(), narrow=False,
                     stream=None, timeout=None):
        """Puts a `read` into `out` on a CUDA stream, as `enqueue_write` does, and returns `out`."""
        cdef Plan plan
        ensure_connected(self, INFINITY)
        if out is None or type(destination(self, at, out, local_at, op)) is FilterResult:
            raise result_known_too_late()
        parts = plan_read(&plan, self, at, out, local_at, op, args, stream_for_array(out, stream),
                          read_flags(narrow))
        note_change(read_array(parts))
        enqueue_on_array(self, &plan.transfer, read_array(parts), args, stream, timeout)
        return out

    def reduce(self, op, at=..., *, timeout=None):
        """Has the peer reduce `window[at]` to one number, and returns it as NumPy would.

        Args:
            op: "sum", "prod", "min" or "max".
            at: A NumPy index into the window, by default all of it.
            timeout: The seconds to wait, or None to wait while the peer lives.

        Raises:
            TypeError: The window does not hold integers or floats in native byte order.
            ValueError: `at` selects nothing for "min" or "max".
        """
        cdef double seconds = ensure_connected(self, parse_timeout(timeout))
        accumulator = new_accumulator(self)
        finish(start_reduce(self, op, at, accumulator, SKIFF_AWAITED), seconds, "a reduction")
        return reduction_result(accumulator, self.element_type, op)

    async def reduce_async(self, op, at=..., *, timeout=None):
        """The awaitable form of `reduce`."""
        cdef double seconds = parse_timeout(timeout)
        if must_connect(self):
            seconds = await _ensure_all_connected((self,), seconds)
        accumulator = new_accumulator(self)
        pending = start_reduce(self, op, at, accumulator, 0)
        await _finish(self.endpoint, pending, seconds, "a reduction")
        return reduction_result(accumulator, self.element_type, op)

    def fetch_add(self, value, at=..., *, timeout=None):
        """Adds to one element atomically, and returns what it held before.

        Args:
            value: The number to add.
            at: An index that selects exactly one element.
            timeout: The seconds to wait, or None to wait while the peer lives.

        Raises:
            NumberRangeError: The value does not fit the window's dtype.
        """
        return self.atomic(SKIFF_FETCH_ADD, None, value, at, parse_timeout(timeout))

    async def fetch_add_async(self, value, at=..., *, timeout=None):
        """The awaitable form of `fetch_add`."""
        return await _atomic(self, SKIFF_FETCH_ADD, None, value, at, parse_timeout(timeout))

    def compare_swap(self, expected, value, at=..., *, timeout=None):
        """Stores one element atomically if it holds `expected`, and returns what it held before.

        Args:
            expected: The number whose bits the element must have.
            value: The number to store.
            at: An index that selects exactly one element.
            timeout: The seconds to wait, or None to wait while the peer lives.

        Raises:
            NumberRangeError: A number does not fit the window's dtype.
        """
        return self.atomic(SKIFF_COMPARE_SWAP, expected, value, at, parse_timeout(timeout))

    async def compare_swap_async(self, expected, value, at=..., *, timeout=None):
        """The awaitable form of `compare_swap`."""
        return await _atomic(self, SKIFF_COMPARE_SWAP, expected, value, at, parse_timeout(timeout))

    def notify(self, timeout=None, *, tag=None):
        """Ends one `Window.wait` at the peer, after everything issued before has landed.

        Args:
            timeout: The seconds to wait, or None to wait while the peer lives.
            tag: An unsigned 64-bit integer for that `wait` to return.

        Raises:
            OSError: The peer has 65,536 of this endpoint's tags unread. The errno is ENOSPC.
        """
        cdef double seconds = ensure_connected(self, parse_timeout(timeout))
        finish(start_notify(self, tag, SKIFF_AWAITED), seconds, "a notification to land")

    async def notify_async(self, timeout=None, *, tag=None):
        """The awaitable form of `notify`."""
        cdef double seconds = parse_timeout(timeout)
        if must_connect(self):
            seconds = await _ensure_all_connected((self,), seconds)
        await _finish(self.endpoint, start_notify(self, tag, 0), seconds, "a notification to land")

    def free(self, timeout=None):
        """Closes a window that `Endpoint.zeros` or `empty` made, and frees its memory."""
        cdef double seconds = ensure_connected(self, parse_timeout(timeout))
        finish(start_free(self, SKIFF_AWAITED), seconds, "a window to be freed")

    async def free_async(self, timeout=None):
        """The awaitable form of `free`."""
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
    window.is_contiguous = True
    for axis in reversed(range(<int>info.ndim)):
        window.lengths[axis] = info.shape[axis]
        window.strides[axis] = (info.strides[axis] if info.shape[axis] > 1 and info.length
                                else stride)
        window.is_contiguous &= window.strides[axis] == stride
        stride *= window.lengths[axis]
    window.axes = Axes(info.ndim, &window.lengths[0], &window.strides[0])
    return window
