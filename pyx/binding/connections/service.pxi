# The client of a daemon's functions, over skiff_service.h. skiff.service.client wraps it.
from libc.errno cimport EINPROGRESS

from pyx.includes.service_api cimport *

cdef object wire = None, Times = None  # of skiff.service, which `import skiff` does not load
cdef set posting_clients = set()  # each ServiceClient with a posted call under way


@cython.final
@cython.no_gc_clear
cdef class Call(Handle):
    """A call of a daemon's function, from `Function.post` or `Function.newest`.

    Wait for it, or await it. A posted call runs even if the program drops it.
    """
    cdef skiff_reply* handle  # NULL once it has ended and no thread uses it
    cdef ServiceClient client
    cdef str name
    cdef int users  # threads that use the handle, and may let go of the GIL
    cdef bint has_ended
    cdef list allocations  # under the large results, while another thread may copy those
    cdef object result, error
    cdef readonly object times
    """The seconds spent in `transfer`, `queue` and `compute`, as a named tuple.

    It is None until the call is done, and if the daemon never answered.
    """

    def __dealloc__(self):
        skiff_reply_free(self.handle)

    def __repr__(self):
        return f"<skiff.Call of {self.name}>"

    def done(self):
        """Returns whether the call has ended. From then on its arguments are yours again."""
        return self.complete(0, now())

    def wait(self, timeout=None):
        """Waits for the call to end, and returns the function's result.

        Args:
            timeout: The seconds to wait, or None for no limit. After it the call goes on.

        Raises:
            TimeoutError: This timeout ran out, or the call missed its own deadline.
            SupersededError: The call was cancelled.
            ServiceError: The function raised, or returned the wrong type.
            TypeError: The arguments do not suit the function.
            ConnectionError: The worker has ended, or the service was closed.
        """
        return self.outcome(self.complete(parse_timeout(timeout), now()))

    async def wait_async(self, timeout=None):
        """The awaitable form of `wait`. `await call` does the same without a timeout."""
        cdef double limit = deadline_after(parse_timeout(timeout)), since = now(), left
        while not self.complete(0, since) and time_left(limit) > 0:
            if not self.has_ended:
                left = time_left(min(limit, self.info().deadline))
                await _wait_until(self.client.endpoint, lambda: self.poll(), left, self)
        return self.outcome(self.has_ended)

    def __await__(self):
        return self.wait_async().__await__()

    def cancel(self):
        """Gives up the call, unless the daemon has answered it. Its arguments are yours again.

        A function that has started still runs to its end, and its result is dropped.
        """
        if self.has_ended:
            return
        self.users += 1
        with nogil:
            skiff_reply_cancel(self.handle)
        self.end_use()
        wake_tasks(self.client.endpoint)

    cdef ReplyInfo info(self) noexcept:
        cdef ReplyInfo info
        skiff_reply_info(self.handle, &info)
        return info

    cdef bint is_ready(self) noexcept:
        return self.has_ended or self.info().is_ready

    cdef bint poll(self) noexcept:
        """Whether `complete` would not wait. For an event loop that watches the endpoint."""
        skiff_service_poll(self.client.handle)
        return self.is_ready()

    cdef bint complete(self, double timeout, double since) except -1:
        """False at the timeout, with the call still under way."""
        cdef double limit = deadline_after(timeout)
        cdef int code
        while not self.has_ended:
            self.users += 1
            try:
                with nogil:
                    code = skiff_reply_wait_step(self.handle, min(timeout, WAIT_SLICE), since)
                if code != -EINPROGRESS:
                    self.record_outcome(code)
            finally:
                self.end_use()
            PyErr_CheckSignals()
            timeout = time_left(limit)
            if timeout == 0:
                break
        return self.has_ended

    cdef int end_use(self) except -1:
        self.users -= 1
        if self.has_ended and self.users == 0:
            skiff_reply_free(self.handle)
            self.handle, self.allocations = NULL, None
        drop_released()
        return self.client.drop_answered_calls()

    cdef int record_outcome(self, int code) except -1:
        text = engine_message() if code < 0 else None
        cdef ReplyInfo info = self.info()
        result = error = times = None
        if info.is_refused:
            error = wire.error_for(-code, *[self.value_at(at, False) for at in range(info.count)])
        elif code == -ETIMEDOUT or code == -ECANCELED:
            error = wire.error_for(-code, text)
        elif code < 0:
            error = unless_exiting(_errors.exception_for(-code, text))
        else:
            values = [self.value_at(at, True) for at in range(info.count)]
            result = tuple(values) if info.is_tuple else values[0]
        if info.is_answered:
            times = Times(info.times.transfer, info.times.queue, info.times.compute)
        if not self.has_ended:  # another thread may have been quicker
            self.result, self.error, self.times, self.has_ended = result, error, times, True

    cdef object value_at(self, uint32_t index, bint takes_data):
        cdef const skiff_value* value = skiff_reply_peek(self.handle, index)
        cdef const char* data = <const char*>value.data
        cdef const cnp.npy_intp* shape = <const cnp.npy_intp*>value.shape
        if value.kind == SKIFF_NONE:
            return None
        if value.kind == SKIFF_BOOLEAN:
            return value.integer != 0
        if value.kind == SKIFF_INTEGER:
            return value.integer
        if value.kind == SKIFF_REAL:
            return value.real
        if value.kind == SKIFF_TEXT:
            return data[:value.length].decode("utf-8", "surrogateescape")
        if value.kind == SKIFF_BLOB:
            return data[:value.length]
        cdef cnp.dtype dtype = wire.DTYPES[value.type]
        cdef Allocation allocation = Allocation()
        self.allocations.append(allocation)
        if takes_data:
            allocation.memory = skiff_reply_take_data(self.handle, index)
            allocation.is_from_malloc = True
        if allocation.memory != NULL:
            return array_over(allocation, allocation.memory, dtype, value.ndim, shape, NULL, True)
        cdef cnp.ndarray array = new_array(dtype, value.ndim, shape)
        memcpy(cnp.PyArray_DATA(array), data, value.length)
        return array

    cdef object outcome(self, bint has_ended):
        if not has_ended:
            raise TimeoutError(f"timed out waiting for {self.name}, which goes on")
        if self.error is not None:
            raise self.error
        return self.result


cdef Call new_service_call(ServiceClient client, str name):
    cdef Call call = Call.__new__(Call)
    call.client, call.name, call.allocations = client, name, []
    return call


@cython.final
@cython.internal
cdef class WindowArgument:
    """What a VALUE_WINDOW points to."""
    cdef skiff_window_spec spec
    cdef skiff_remote_info info


cdef object fill_argument(skiff_value* value, tuple described, bint copies, list in_use):
    """Takes a value from `wire.describe`. Returns a Buffer if the engine is to use it in place."""
    cdef LocalArray local
    cdef WindowArgument window
    memset(value, 0, sizeof(skiff_value))
    value.kind, value.type, shape, payload, value.integer = described
    if value.kind == VALUE_WINDOW:
        window = WindowArgument.__new__(WindowArgument)
        array = local_array(payload, None, &local)
        require_contiguous(&local, "a window's array")
        fill_window_spec(&window.spec, &window.info, &local)
        in_use.append(window)
        value.data, value.integer = &window.spec, 0
        return persistent_buffer(array)
    if value.kind == SKIFF_REAL:
        value.real = payload
    elif not SKIFF_TEXT <= value.kind <= SKIFF_ARRAY:
        value.integer = payload
    else:
        value.data, value.length = cnp.PyArray_DATA(payload), cnp.PyArray_NBYTES(payload)
        for length in shape:
            value.shape[value.ndim] = length
            value.ndim += 1
    return persistent_buffer(payload) if value.length > MAX_INLINE and not copies else None


@cython.final
@cython.no_gc_clear
cdef class ServiceClient:
    """Makes calls over an endpoint to a daemon's worker."""
    cdef skiff_service* handle
    cdef Endpoint endpoint
    cdef object posted  # the calls under way that must run even if they are dropped, oldest first

    def __cinit__(self, Endpoint endpoint not None):
        global wire, Times
        import skiff.service.wire as wire
        from skiff.service.calls import Times
        self.endpoint, self.posted = endpoint, deque()
        check(skiff_service_attach(endpoint.handle, &self.handle))

    def __dealloc__(self):
        skiff_service_close(self.handle)

    cdef Call start_call(self, str name, object args, object timeout, unsigned mode):
        cdef skiff_value values[SKIFF_MAX_VALUES]
        cdef double seconds = engine_timeout(parse_timeout(timeout))
        cdef bytes text = to_engine(name, "a function's name")
        cdef const char* function = text
        cdef bint is_offer = mode & CALL_IS_OFFER, may_be_slow = False
        cdef Call call = new_service_call(self, name)
        cdef list described = wire.describe(args, is_offer) if args else [], in_use = []
        cdef uint32_t count = len(described), at
        cdef int code
        buffers = [fill_argument(&values[at], described[at], is_offer, in_use)
                   for at in range(count)]
        for at in range(count):
            may_be_slow |= values[at].length > MAX_INLINE or buffers[at] is not None
            if buffers[at] is not None:
                values[at].release, values[at].context = release_hold, hold_array(buffers[at])
        mode |= CALL_HAS_PRIVATE_VALUES
        if may_be_slow:
            with nogil:
                code = skiff_service_start(self.handle, function, values, count, seconds, mode,
                                           &call.handle)
        else:  # taking the GIL back can cost far more than the call
            code = skiff_service_start(self.handle, function, values, count, seconds, mode,
                                       &call.handle)
        try:
            check(code)
        finally:
            drop_released()
        return call

    def call(self, str name, args, timeout):
        cdef Call call = self.start_call(name, args, timeout, CALL_BLOCKS)
        try:
            return call.outcome(call.complete(INFINITY, now()))
        except BaseException:
            call.cancel()
            raise

    async def call_async(self, str name, args, timeout):
        cdef Call call = self.start_call(name, args, timeout, 0)
        try:
            return await call.wait_async()
        except BaseException:
            call.cancel()
            raise

    def post(self, str name, args, timeout):
        cdef Call call = self.start_call(name, args, timeout, 0)
        self.posted.append(call)
        posting_clients.add(self)
        self.drop_answered_calls()
        return call

    def offer(self, str name, args, timeout):
        self.start_call(name, args, timeout, CALL_IS_OFFER)

    def newest(self, str name):
        cdef bytes text = to_engine(name, "a function's name")
        cdef Call call = new_service_call(self, name)
        if check(skiff_service_newest(self.handle, text, &call.handle)) == 0:
            return None
        call.complete(0, now())
        return call

    def finish(self, double timeout):
        """Waits for the posted calls. False if some go on."""
        cdef double deadline = deadline_after(timeout)
        for call in list(self.posted):
            if not (<Call>call).complete(time_left(deadline), now()):
                return False
        return True

    def abort(self):
        """Fails the calls that have not been answered."""
        skiff_service_abort(self.handle)
        posting_clients.discard(self)
        self.posted.clear()

    cdef int drop_answered_calls(self) except -1:
        while self.posted and (<Call>self.posted[0]).is_ready():
            self.posted.popleft()
            if not self.posted:
                posting_clients.discard(self)


def finish_posted_calls(double timeout):
    """Waits for the posted calls of every service, for `timeout` each."""
    for client in list(posting_clients):
        client.finish(timeout)


os.register_at_fork(after_in_child=posting_clients.clear)
