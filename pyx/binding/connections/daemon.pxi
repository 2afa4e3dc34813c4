# The daemon's dispatcher and its workers' listeners, over skiff_door.h. Private to skiff.daemon.
from pyx.includes.door_api cimport *
from pyx.includes.transport_api cimport SKIFF_TOKEN_LENGTH


@cython.final
cdef class Dispatcher(Handle):
    """A daemon's port, where each connection request waits to be accepted or refused."""
    cdef skiff_listener* handle
    cdef readonly str address

    def __dealloc__(self):
        skiff_listener_close(self.handle)

    def next_request(self):
        """The fields of a skiff.daemon.server.ConnectionRequest, or None."""
        cdef skiff_knock request
        request.size = sizeof(request)
        if not found(skiff_door_next(self.handle, &request)):
            return None
        return (request.id, from_engine(request.peer_address), from_engine(request.workspace),
                request.forwarder, request.scif_client, request.inquirer, request.encrypted,
                request.room, (<char*>request.token)[:SKIFF_TOKEN_LENGTH])

    def accept(self, uint64_t request_id, workspace):
        """The descriptor of the client's socket, or None if the client has gone."""
        cdef bytes name = to_engine(workspace, "the workspace")
        cdef int descriptor = skiff_door_admit(self.handle, request_id, name)
        return descriptor if found(descriptor) else None

    def refuse(self, uint64_t request_id, reason):
        cdef bytes text = to_engine(reason, "the reason")
        found(skiff_door_refuse(self.handle, request_id, text))

    def stats(self):
        return listener_counts(self.handle)

    def close(self):
        skiff_listener_shutdown(self.handle)


@cython.final
cdef class WorkerListener(Handle):
    """A listener with no port of its own, which is given the sockets that a dispatcher accepts."""
    cdef skiff_listener* handle

    def __dealloc__(self):
        with nogil:
            skiff_listener_timed_shutdown(self.handle, SHORT_CLOSE_TIMEOUT)
            skiff_listener_close(self.handle)

    @property
    def pointer(self):
        """The address of its skiff_listener, for a library that accepts from it."""
        return <size_t>self.handle

    @property
    def allocated(self):
        return skiff_room_allocated(self.handle)

    def stats(self):
        return listener_counts(self.handle)

    def accept(self, double timeout):
        """None at the timeout."""
        cdef skiff_endpoint* handle
        cdef int code
        with nogil:
            code = skiff_accept(self.handle, timeout, &handle)
        return adopt_endpoint(<size_t>handle) if succeeded(code) else None

    def add_socket(self, int descriptor, bytes token):
        """Takes over the descriptor. The token is None for a client's first socket."""
        cdef const unsigned char* token_bytes = NULL
        if token is not None:
            if len(token) != SKIFF_TOKEN_LENGTH:
                raise ValueError(f"a token has {SKIFF_TOKEN_LENGTH} bytes, not {len(token)}")
            token_bytes = token
        check(skiff_room_enter(self.handle, descriptor, token_bytes))


def open_dispatcher(address, int event_fd):
    """It signals `event_fd` when a connection request comes."""
    cdef bytes where = to_engine(address, "the address")
    cdef Dispatcher dispatcher = Dispatcher.__new__(Dispatcher)
    check(skiff_door_open(where, NULL, event_fd, &dispatcher.handle))
    dispatcher.address = from_engine(skiff_listener_address(dispatcher.handle))
    return dispatcher


def open_worker_listener(uint32_t listener_id, dict settings not None):
    cdef Settings chosen = Settings(settings)
    cdef WorkerListener listener = WorkerListener.__new__(WorkerListener)
    check(skiff_room_open(listener_id, &chosen.options, &listener.handle))
    return listener


def adopt_endpoint(size_t pointer):
    """Takes over a skiff_endpoint that a library has accepted from a worker's listener."""
    cdef Endpoint endpoint = Endpoint.__new__(Endpoint)
    endpoint.handle = <skiff_endpoint*>pointer
    mark_open(endpoint)
    return endpoint


def send_disconnect_reason(int descriptor, reason):
    cdef bytes text = to_engine(reason, "the reason")
    skiff_door_dismiss(descriptor, text)


def longest_kernel_time():
    """For how many seconds the oldest of the kernels that now run for peers has run."""
    return skiff_longest_kernel()
