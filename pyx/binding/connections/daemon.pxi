# skiff_door.h, for skiff.daemon.
from pyx.includes.door_api cimport *
from pyx.includes.transport_api cimport SKIFF_TOKEN_LENGTH


@cython.final
cdef class Door(Handle):
    """A daemon's port, where clients wait for its verdict."""
    cdef skiff_listener* handle
    cdef readonly str address

    def __dealloc__(self):
        skiff_listener_close(self.handle)

    def next_knock(self):
        """The fields of skiff.daemon.server.Knock, or None."""
        cdef skiff_knock knock
        knock.size = sizeof(knock)
        if not found(skiff_door_next(self.handle, &knock)):
            return None
        return (knock.id, from_engine(knock.peer_address), from_engine(knock.workspace),
                knock.forwarder, knock.scif_client, knock.inquirer, knock.encrypted, knock.room,
                (<char*>knock.token)[:SKIFF_TOKEN_LENGTH])

    def admit(self, uint64_t knock, workspace):
        """The socket's descriptor, or None if it has gone."""
        cdef bytes name = to_engine(workspace, "the workspace")
        cdef int descriptor = skiff_door_admit(self.handle, knock, name)
        return descriptor if found(descriptor) else None

    def refuse(self, uint64_t knock, reason):
        cdef bytes text = to_engine(reason, "the reason")
        found(skiff_door_refuse(self.handle, knock, text))

    def stats(self):
        return listener_counts(self.handle)

    def close(self):
        skiff_listener_shutdown(self.handle)


@cython.final
cdef class Room(Handle):
    """A worker's listener, which is given its sockets."""
    cdef skiff_listener* handle

    def __dealloc__(self):
        with nogil:
            skiff_listener_timed_shutdown(self.handle, HURRIED_TIME)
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
        """None if nobody has come."""
        cdef skiff_endpoint* handle
        cdef int code
        with nogil:
            code = skiff_accept(self.handle, timeout, &handle)
        return adopt_endpoint(<size_t>handle) if succeeded(code) else None

    def enter(self, int descriptor, bytes token):
        """Takes over the descriptor. The token is None for a client's first socket."""
        cdef const unsigned char* shown = NULL
        if token is not None:
            if len(token) != SKIFF_TOKEN_LENGTH:
                raise ValueError(f"a token has {SKIFF_TOKEN_LENGTH} bytes, not {len(token)}")
            shown = token
        check(skiff_room_enter(self.handle, descriptor, shown))


def open_door(address, int bell):
    cdef bytes where = to_engine(address, "the address")
    cdef Door door = Door.__new__(Door)
    check(skiff_door_open(where, NULL, bell, &door.handle))
    door.address = from_engine(skiff_listener_address(door.handle))
    return door


def open_room(uint32_t number, dict settings not None):
    cdef Settings chosen = Settings(settings)
    cdef Room room = Room.__new__(Room)
    check(skiff_room_open(number, &chosen.options, &room.handle))
    return room


def adopt_endpoint(size_t pointer):
    """Takes over a skiff_endpoint that a library has accepted from a room."""
    cdef Endpoint endpoint = Endpoint.__new__(Endpoint)
    endpoint.handle = <skiff_endpoint*>pointer
    mark_open(endpoint)
    return endpoint


def dismiss(int descriptor, reason):
    cdef bytes text = to_engine(reason, "the reason")
    skiff_door_dismiss(descriptor, text)


def longest_kernel():
    return skiff_longest_kernel()
