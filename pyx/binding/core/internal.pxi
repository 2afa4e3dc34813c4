# Private calls, by which Skiff's Python modules treat arrays as a window does.

def host_array(data):
    """An ndarray over `data`, or over a copy if it is on a device."""
    cdef LocalArray local
    array = local_array(data, None, &local)
    return copy_to_host(<View>array) if type(array) is View else np.asarray(array)


def array_from(values):
    """As numpy.asarray."""
    refuse_nested_masks(values)
    return np.asarray(values)


def portable_body(Kernel kernel not None):
    """Empty for any other kind of kernel."""
    return from_engine(kernel.definition[1]) if kernel.definition[0] == SKIFF_PORTABLE else ""


def cast_for(RemoteWindow window not None, value):
    """The ndarray that `window[...] = value` would broadcast."""
    return host_array(cast_for_assignment(window, value))


def read_only(RemoteWindow window not None):
    """Another handle on the window, through which nothing can change it."""
    cdef RemoteWindow view = RemoteWindow.__new__(RemoteWindow)
    view.endpoint, view.allocation = window.endpoint, window.allocation
    view.id, view.offset, view.nbytes = window.id, window.offset, window.nbytes
    view.name, view.device, view.is_on_device = window.name, window.device, window.is_on_device
    view.path_name, view.reason = window.path_name, window.reason
    view.itemsize, view.element = window.itemsize, window.element
    view.element_type, view.foreign_name = window.element_type, window.foreign_name
    view.lengths, view.strides = window.lengths, window.strides
    view.is_contiguous = window.is_contiguous
    view.axes = Axes(window.axes.ndim, &view.lengths[0], &view.strides[0])
    view.access, view.is_replica = "r", True
    return view


def are_open(Endpoint endpoint not None, windows):
    """Whether the peer has closed none of them by now."""
    cdef RemoteWindow window
    cdef WindowLookup lookup
    finish(post_fence(endpoint, SKIFF_FENCE_PEER, SKIFF_AWAITED), INFINITY, "the peer")
    for window in windows:
        lookup.endpoint, lookup.name, lookup.offset = endpoint.handle, NULL, window.offset
        if not wait_until(wait_for_window, &lookup, 0):
            return False
    return True


async def receive_into(Endpoint endpoint not None, out):
    """As `recv_async`, for a message of the length of `out`. Cancelling it may lose the message."""
    cdef skiff_transfer transfer
    cdef LocalArray local
    array = local_array(out, None, &local)
    await _wait_until(endpoint, lambda: has_message(endpoint), INFINITY)
    begin_transfer(&transfer, SKIFF_RECV, 0)
    transfer.local, transfer.length = local.data, bytes_of(&local)
    cdef Pending receive = post(endpoint, &transfer, array)
    await _finish(endpoint, receive, INFINITY, "a message")
    if <uint64_t>skiff_request_length(receive.handle) != transfer.length:
        raise ConnectionError("the peer broke the protocol with a message of the wrong length")


def post_partial_reduce(RemoteWindow window not None, op, at):
    """The request gives a 0-d array of the 8-byte type in which the peer has reduced."""
    accumulator = new_accumulator(window)
    return new_request(window.endpoint, start_reduce(window, op, at, accumulator, 0), accumulator)


def finish_reduce(RemoteWindow window not None, op, total):
    """What `window.reduce` would return, from such partial results combined."""
    return reduction_result(np.asarray(total), window.element_type, op)
