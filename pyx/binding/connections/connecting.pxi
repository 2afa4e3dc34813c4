# The side that connects.


cdef int wait_for_connection(void* endpoint, double timeout) noexcept nogil:
    return skiff_connect_wait(<skiff_endpoint*>endpoint, timeout)


def _start_connecting(address, dict settings, bytes greeting=b""):
    cdef bytes text = to_engine(address, "the address")
    cdef const char* where = text
    cdef Settings chosen = Settings(settings)
    cdef Endpoint endpoint = Endpoint.__new__(Endpoint)
    cdef int code
    endpoint.route = route_to(address, settings, chosen)
    chosen.options.greeting = PyBytes_AS_STRING(greeting)
    chosen.options.greeting_length = len(greeting)
    with nogil:
        code = skiff_connect_start(where, &chosen.options, &endpoint.handle)
    check(code)
    mark_open(endpoint)
    return endpoint


cdef bint names_a_host(object address) except -1:
    """Whether the address needs resolving, which may block."""
    host = to_engine(address, "the address").rpartition(b":")[0]
    return not address.startswith(("[", "unix:/")) and host.strip(b"0123456789.") != b""


@cython.final
@cython.internal
cdef class Tries:
    """The tries of one call to connect."""
    cdef object address
    cdef bint waits
    cdef double began, deadline
    cdef object cause  # the last failure that a listener which is still starting would explain

    def __cinit__(self, address, timeout, wait):
        self.address, self.waits = address, wait
        self.began, self.deadline = now(), deadline_after(parse_timeout(timeout))

    cdef object timeout(self):
        return None if isinf(self.deadline) else time_left(self.deadline)

    cdef object too_late(self):
        if self.cause is None:
            return timed_out(f"a connection to {self.address}")
        return TimeoutError(ETIMEDOUT, f"timed out waiting for a listener: {self.cause}")

    cdef object pause(self, object error):
        """The seconds until the next try, or None if there is none."""
        if not (self.waits and listener_may_come(error.errno or 0)):
            return None
        self.cause = error.strerror
        return min(pause_after(now() - self.began), time_left(self.deadline))

    cdef int check_time(self) except -1:
        if time_left(self.deadline) == 0:
            raise self.too_late()
        return 0


cdef Endpoint start_interruptibly(Tries tries, dict settings, bytes greeting):
    """A name server that does not answer would hold up both the timeout and Ctrl-C."""
    resolving = _start_in_thread(_start_connecting, tries.address, settings, greeting)
    try:
        return resolving.result(tries.timeout())
    except TimeoutError:
        raise tries.too_late() from None


cdef Endpoint connect_once(Tries tries, dict settings, bytes greeting):
    cdef Endpoint endpoint
    if tries.waits and names_a_host(tries.address):
        endpoint = start_interruptibly(tries, settings, greeting)
    else:
        endpoint = _start_connecting(tries.address, settings, greeting)
    try:
        if not wait_until(wait_for_connection, endpoint.handle, time_left(tries.deadline)):
            raise tries.too_late()
    except BaseException:
        endpoint.disconnect()
        raise
    return endpoint


async def _connect_once(Tries tries, dict settings):
    cdef Endpoint endpoint
    if names_a_host(tries.address):
        resolving = in_thread(_start_connecting, tries.address, settings)
        try:
            endpoint = await load_asyncio().wait_for(resolving, tries.timeout())
        except TimeoutError:
            raise tries.too_late() from None
    else:
        endpoint = _start_connecting(tries.address, settings)
    try:
        if not await _wait_until(
            endpoint, lambda: succeeded(skiff_connect_wait(endpoint.handle, 0)),
            time_left(tries.deadline),
        ):
            raise tries.too_late()
    except BaseException:
        endpoint.disconnect()
        raise
    return endpoint


def connect(address, timeout=None, *, wait=False, **settings):
    """Connects to the listener at "host:port" or "unix:/path". Any setting may be a keyword.

    With `wait`, it tries again until the timeout while the listener refuses or cannot be reached.
    """
    return connect_with(b"", address, timeout, settings | {"wait": wait})


def connect_with(bytes greeting not None, address, timeout, dict keywords not None):
    """The keywords are those of `connect`."""
    settings = dict(keywords)
    cdef Tries tries = Tries(address, timeout, settings.pop("wait", False))
    while True:
        try:
            return connect_once(tries, settings, greeting)
        except ConnectionError as error:
            pause = tries.pause(error)
            if pause is None:
                raise
        time.sleep(pause)
        tries.check_time()


async def connect_async(address, timeout=None, *, wait=False, **settings):
    cdef Tries tries = Tries(address, timeout, wait)
    while True:
        try:
            return await _connect_once(tries, settings)
        except ConnectionError as error:
            pause = tries.pause(error)
            if pause is None:
                raise
        await load_asyncio().sleep(pause)
        tries.check_time()
