# Windows that are registered, found and closed together.

cdef Registration prepare_member(WindowOwner owner, str name, object key, object array,
                                 object access, object stream):
    if not isinstance(key, str):
        raise TypeError(f"the keys must be str, not {key!r}")
    if is_from(array, "torch", "Tensor"):
        stream = stream if array.is_cuda else None
        array = array.detach() if array.requires_grad else array
    elif cnp.PyArray_Check(array):
        stream = None
    try:
        return prepare_window(owner, array, f"{name}/{key}", access, stream, True)
    except (TypeError, ValueError) as error:
        raise type(error)(f"{key!r}: {error}") from None


cdef object register_set(WindowOwner owner, object arrays, object name, object access,
                         object stream):
    window_name(name)
    if not isinstance(arrays, Mapping):
        raise TypeError(
            f"register_all takes a mapping from keys to arrays, not {type(arrays).__name__}; "
            "for a model, pass model.state_dict()"
        )
    cdef dict members = dict(arrays)
    if not members:
        raise ValueError("the mapping is empty, so peers would find no window")
    windows = register_windows(owner, [prepare_member(owner, name, key, array, access, stream)
                                       for key, array in members.items()])
    window_set = WindowSet.__new__(WindowSet)
    window_set._name, window_set._windows = name, dict(zip(members, windows))
    return window_set


cdef list begin_closing_all(list windows, double timeout):
    """Returns a Closer for each."""
    cdef Py_ssize_t at, count = len(windows)
    cdef bytearray memory = bytearray(count * sizeof(void*))
    cdef skiff_window** handles = <skiff_window**><char*>memory
    for at in range(count):
        handles[at] = (<Window>windows[at]).handle
    closers = [Closer(window, timeout) for window in windows]
    with nogil:
        skiff_window_withdraw_all(handles, count)
    return closers


class WindowSet(Mapping):
    """The windows from one `register_all`, as a mapping from its keys to each `Window`.

    They stay open until the set, or its listener or endpoint, is closed. It is a context manager.
    """
    __slots__ = ("_name", "_windows", "__weakref__")
    __hash__ = object.__hash__
    __eq__ = object.__eq__

    def __init__(self, *args, **kwargs):
        raise direct_construction_error(self)

    def __repr__(self):
        return f"<skiff.WindowSet {self._name!r} of {len(self)}{' closed' if self.closed else ''}>"

    def __getitem__(self, key):
        return self._windows[key]

    def __iter__(self):
        return iter(self._windows)

    def __len__(self):
        return len(self._windows)

    @property
    def name(self):
        """The name by which peers find it."""
        return self._name

    @property
    def closed(self):
        """Whether all its windows have been closed."""
        return all([window.closed for window in self._windows.values()])

    def close(self, timeout=1.0):
        """Closes all the windows, as `Window.close` does. Peers see them go at once."""
        close_all(begin_closing_all(list(self._windows.values()), parse_timeout(timeout)))

    async def close_async(self, timeout=1.0):
        """The awaitable form of `close`."""
        await _close_all(begin_closing_all(list(self._windows.values()), parse_timeout(timeout)))

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback, /):
        exit_block(self, error)


cdef struct PrefixLookup:
    skiff_endpoint* endpoint
    const char* prefix
    uint64_t* offsets
    size_t capacity
    int64_t count


cdef int wait_for_prefix(void* subject, double timeout) noexcept nogil:
    cdef PrefixLookup* lookup = <PrefixLookup*>subject
    lookup.count = skiff_remote_find_all(lookup.endpoint, lookup.prefix, max(timeout, NO_WAIT),
                                         lookup.offsets, lookup.capacity)
    return <int>min(lookup.count, 0)


cdef dict windows_at(Endpoint endpoint, const uint64_t* offsets, size_t count, Py_ssize_t skipped):
    """By their names, without the first `skipped` characters. None if one has just closed."""
    cdef WindowLookup lookup
    cdef dict windows = {}
    cdef size_t at
    for at in range(count):
        lookup.endpoint, lookup.name, lookup.offset = endpoint.handle, NULL, offsets[at]
        if not succeeded(wait_for_window(&lookup, 0)):
            return None
        window = new_remote_window(endpoint, &lookup.info)
        windows[window.name[skipped:]] = window
    return windows


cdef dict find_set(Endpoint endpoint, object name, double timeout):
    """None at the timeout."""
    cdef bytes prefix = window_name(name) + b"/"
    cdef double deadline = deadline_after(timeout)
    cdef PrefixLookup lookup = PrefixLookup(endpoint.handle, prefix, NULL, 0, 0)
    cdef bytearray memory
    while wait_until(wait_for_prefix, &lookup, time_left(deadline)):
        if <size_t>lookup.count > lookup.capacity:
            memory = bytearray(lookup.count * sizeof(uint64_t))
            lookup.offsets, lookup.capacity = <uint64_t*><char*>memory, lookup.count
        elif windows := windows_at(endpoint, lookup.offsets, lookup.count, len(name) + 1):
            return windows
    return None
