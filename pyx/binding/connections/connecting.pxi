# Connects to a listener, and tries again while it may still be starting.


cdef int wait_for_connection(void* endpoint, double timeout) noexcept nogil:
    return skiff_connect_wait(<skiff_endpoint*>endpoint, timeout)


def _start_connecting(address, dict settings, bytes private_data):
    cdef bytes text = to_engine(address, "the address")
    cdef const char* where = text
    cdef Settings chosen = Settings(settings)
    cdef Endpoint endpoint = Endpoint.__new__(Endpoint)
    cdef int code
    endpoint.route = route_to(address, settings, chosen)
    chosen.options.greeting = PyBytes_AS_STRING(private_data)
    chosen.options.greeting_length = len(private_data)
    with nogil:
        code = skiff_connect_start(where, &chosen.options, &endpoint.handle)
    check(code)
    mark_open(endpoint)
    return endpoint


cdef bint names_a_host(object address) except -1:
    """Whether the address needs resolving, which may block."""
    host = to_engine(address, "the address").rpartition(b":")[0]
    return not address.startswith(("[", "unix:/")) and host.strip(b"0123456789.") != b""


async def _connect_once(address, dict settings, bytes private_data, double deadline, bint retries,
                        bint blocks):
    """Returns None at the deadline."""
    cdef Endpoint endpoint
    if (retries or not blocks) and names_a_host(address):
        # A name server that does not answer would hold up the timeout, Ctrl-C and the loop.
        resolving = _start_in_thread(_start_connecting, address, settings, private_data)
        timeout = None if isinf(deadline) else time_left(deadline)
        try:
            if blocks:
                endpoint = resolving.result(timeout)
            else:
                asyncio = load_asyncio()
                endpoint = await asyncio.wait_for(asyncio.wrap_future(resolving), timeout)
        except TimeoutError:
            return None
    else:
        endpoint = _start_connecting(address, settings, private_data)
    is_connected = False
    try:
        if blocks:
            is_connected = wait_until(wait_for_connection, endpoint.handle, time_left(deadline))
        else:
            is_connected = await _wait_until(
                endpoint, lambda: succeeded(skiff_connect_wait(endpoint.handle, 0)),
                time_left(deadline),
            )
    finally:
        if not is_connected:
            endpoint.disconnect()
    return endpoint if is_connected else None


async def _connect(address, timeout, bint retries, dict settings, bytes private_data, bint blocks):
    """With `blocks` it never suspends, and so needs no event loop."""
    cdef double began = now(), deadline = deadline_after(parse_timeout(timeout))
    cause = None  # the last failure that a listener which is still starting would explain
    while cause is None or time_left(deadline) > 0:
        try:
            endpoint = await _connect_once(address, settings, private_data, deadline, retries,
                                           blocks)
        except ConnectionError as error:
            if not (retries and connect_is_retryable(error.errno or 0)):
                raise
            cause = error.strerror
        else:
            if endpoint is not None:
                return endpoint
            break
        pause = min(retry_delay(now() - began), time_left(deadline))
        if blocks:
            time.sleep(pause)
        else:
            await load_asyncio().sleep(pause)
    if cause is None:
        raise timed_out(f"a connection to {address}")
    raise TimeoutError(ETIMEDOUT, f"timed out waiting for a listener: {cause}")


def connect_with(bytes private_data not None, address, timeout, dict keywords not None):
    """As `connect`, whose keywords these are. A daemon chooses a service by `private_data`."""
    settings = dict(keywords)
    retries = settings.pop("wait", False)
    return run_now(_connect(address, timeout, retries, settings, private_data, True))


def connect(address, timeout=None, *, wait=False, **settings):
    """Connects to a listener or a daemon, and returns the `Endpoint`.

    Args:
        address: "host:port", "[ipv6]:port" or "unix:/path".
        timeout: The seconds that connecting may take, or None for no limit.
        wait: Whether to try again, until the timeout, while the listener refuses or cannot be
            reached. A wrong key still fails at once.
        **settings: Any of Skiff's settings, such as `transport="tcp"`.

    Raises:
        ConnectionError: Nothing listens there, the listener refused, or no transport suits both
            sides.
        AuthenticationError: The two sides hold different keys.
        TimeoutError: The timeout ran out. With `wait`, the message gives the last cause.
        ValueError: The address or a setting is bad.
    """
    return connect_with(b"", address, timeout, settings | {"wait": wait})


async def connect_async(address, timeout=None, *, wait=False, **settings):
    """The awaitable form of `connect`."""
    return await _connect(address, timeout, wait, settings, b"", False)
