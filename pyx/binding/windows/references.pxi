# A RemoteWindow that is a reference: it comes from a pickle, and connects at its first use in each
# process. A listener's offsets start at random and never repeat, so one identifies its window.
from libc.errno cimport ESTALE

import _thread

cdef tuple ENCRYPT_VALUES = ("false", "auto", "true")  # from the weakest

cdef uint64_t fork_generation = 1  # differs from that of each ancestor
cdef object shared_connections = weakref.WeakValueDictionary()  # by route


def _count_fork():
    global fork_generation
    fork_generation += 1
    for connection in shared_connections.values():
        (<SharedConnection>connection).reset()


os.register_at_fork(after_in_child=_count_fork)


cdef tuple route_to(str address, dict given, Settings chosen):
    """The address and settings to connect again with, from any working directory."""
    settings = {name: setting_text(name, value) for name, value in given.items()}
    # Wherever it was set, since the other process may have other files and variables.
    settings["encrypt"] = from_engine(skiff_settings_get(chosen.handle, "encrypt"))
    if "key_file" in settings and not settings["key_file"].startswith("~"):
        settings["key_file"] = os.path.abspath(settings["key_file"])
    scheme, _, path = address.partition(":")
    if scheme == "unix" and not path.isdigit():  # or it is a host's name and a port
        address = f"unix:{os.path.abspath(path)}"
    return address, settings


cdef dict with_our_encryption(dict settings):
    """Neither the sender's `encrypt` is weakened, nor one that has been set here."""
    for name, _, _, _, value, source in setting_rows({}):
        if name == "encrypt" and source != "default":
            settings["encrypt"] = max(settings["encrypt"], value, key=ENCRYPT_VALUES.index)
    return settings


@cython.final
@cython.internal
cdef class SharedConnection:
    """What references with one route share. It is open while any that has used it lasts."""
    cdef object __weakref__
    cdef str address
    cdef tuple settings  # pairs
    cdef object lock
    cdef set ended  # endpoints that have ended, and that another thread may still be inside
    cdef object latest  # a weak reference to the Endpoint, or None

    def __cinit__(self, address, settings):
        self.address, self.settings, self.ended = address, settings, set()
        self.reset()

    cdef int reset(self) except -1:
        self.lock, self.latest = _thread.allocate_lock(), None

    cdef Endpoint endpoint(self, double deadline):
        cdef Endpoint endpoint
        lock = self.lock
        if not lock.acquire(timeout=min(time_left(deadline), _thread.TIMEOUT_MAX)):
            raise timed_out(f"a connection to {self.address}")
        try:
            endpoint = None if self.latest is None else self.latest()
            if endpoint is None or skiff_state(endpoint.handle) & SKIFF_ENDED:
                settings = with_our_encryption(dict(self.settings))
                endpoint = connect_with(b"", self.address, time_left(deadline), settings)
                self.latest = weakref.ref(endpoint)
            return endpoint
        finally:
            lock.release()


cdef tuple route_of(RemoteWindow window):
    if window.connection is not None:
        return window.connection.address, window.connection.settings
    if window.endpoint.route is None:
        raise TypeError(
            f"{window.label()} cannot be pickled: its endpoint does not come from skiff.connect, "
            "so its owner has no address to connect to. Register the array on a Listener"
        )
    if window.offset < SKIFF_LISTENER_OFFSETS:
        raise TypeError(
            f"{window.label()} cannot be pickled: its owner has registered it for this one "
            "connection. Register the array on the Listener"
        )
    address, settings = window.endpoint.route
    if (workspace := window.endpoint.workspace) is not None:
        settings = settings | {"workspace": workspace}
    return address, tuple(sorted(settings.items()))


cdef tuple reference_fields(RemoteWindow window):
    return (route_of(window), window.offset, window.name, window.shape,
            _dtypes.to_text(window.element), window.itemsize, window.device, window.access,
            window.is_replica, shape_tuple(window.axes.ndim, window.strides))


def _new_reference(route, offset, name, shape, dtype, itemsize, device, access, is_replica,
                   strides):
    cdef skiff_remote_info info
    describe_elements(&info, _dtypes.from_text(dtype, itemsize), shape)
    for axis in range(info.ndim):
        info.strides[axis] = strides[axis]
    cdef RemoteWindow window = new_remote_window(None, &info)
    window.connection = shared_connections.setdefault(route, SharedConnection(*route))
    window.connected_in = 0
    window.offset, window.name, window.access, window.is_replica = offset, name, access, is_replica
    window.device, window.is_on_device = device, device != "cpu"
    return window


cdef inline bint must_connect(RemoteWindow window) noexcept:
    return unlikely(window.connected_in != fork_generation
                    or (window.connection is not None
                        and skiff_state(window.endpoint.handle) & SKIFF_ENDED))


def _connect_reference(RemoteWindow window, double timeout):
    if window.connection is None:
        raise _errors.ClosedError(
            EBADF, f"{window.label()} was inherited through a fork; give the child "
            "copy.copy(window), made before the fork, which connects by itself")
    cdef double deadline = deadline_after(timeout)
    cdef Endpoint endpoint = window.connection.endpoint(deadline)
    cdef WindowLookup lookup
    lookup.endpoint, lookup.name, lookup.offset = endpoint.handle, NULL, window.offset
    cdef bint is_open = wait_until(wait_for_window, &lookup, 0)
    if not is_open:  # its announcement may be on its way
        peer_fence = post_fence(endpoint, SKIFF_FENCE_PEER, SKIFF_AWAITED)
        finish(peer_fence, time_left(deadline), "the peer's windows")
        is_open = wait_until(wait_for_window, &lookup, 0)
    if not (is_open and lookup.info.length == window.nbytes
            and (from_engine(lookup.info.name) or None) == window.name):
        endpoint = None  # or the traceback would keep a daemon's new, empty workspace open
        raise _errors.exception_for(
            ESTALE, f"{window.label()} is no longer at {window.connection.address}: it has "
            "been closed or freed, or its listener or workspace has ended")
    if must_connect(window):  # another thread may have been quicker
        if window.endpoint is not None:
            window.connection.ended.add(window.endpoint)
        window.endpoint, window.id = endpoint, lookup.info.id
        window.connected_in = fork_generation
        window.take_path(&lookup.info)


cdef inline double ensure_connected(RemoteWindow window, double timeout) except -1:
    """Returns what is left of the timeout."""
    if not must_connect(window):
        return timeout
    cdef double deadline = deadline_after(timeout)
    _connect_reference(window, timeout)
    return time_left(deadline)


cdef double ensure_all_connected(tuple values, double timeout) except -1:
    for value in values:
        if type(value) is RemoteWindow:
            timeout = ensure_connected(<RemoteWindow>value, timeout)
    return timeout


cdef bint any_must_connect(tuple values) except -1:
    for value in values:
        if type(value) is RemoteWindow and must_connect(<RemoteWindow>value):
            return True
    return False


async def _ensure_all_connected(tuple values, double timeout):
    return await in_thread(lambda: ensure_all_connected(values, timeout))
