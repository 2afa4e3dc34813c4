"""skiff_door.h's calls, with which a daemon passes its clients to worker processes.

The dispatcher (a door in that header) listens on the daemon's port, and reports each connection
request (a knock). An admitted socket goes to a worker listener (a room), which has no port.
"""
from libc.errno cimport EBADF, EINVAL, ENOENT
from libc.stdint cimport uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcmp, memcpy, memset, strcpy, strlen
from posix.fcntl cimport fcntl

from pyx.base.errors cimport fail, fail_system, last_error, struct_export
from pyx.base.fork cimport descriptor_close, descriptor_track
from pyx.engine.connection.choice cimport will_be_encrypted
from pyx.engine.connection.connection cimport connection_close, connection_from_socket
from pyx.engine.connection.control cimport control_state
from pyx.engine.connection.disconnect_reason cimport reason_ticket
from pyx.engine.connection.handshake cimport handshake_advance, handshake_start_tls
from pyx.engine.connection.link_setup cimport token_worker_id
from pyx.engine.connection.listener cimport listener_open
from pyx.engine.connection.message cimport message_send
from pyx.engine.core.handshake_wire cimport HANDSHAKE_REDIRECT, HANDSHAKE_REFUSE
from pyx.engine.core.locks cimport control_lock, control_unlock
from pyx.engine.core.references cimport listener_check
from pyx.engine.core.types cimport JOINING, Connection, Handshake, Listener, Role
from pyx.includes.api cimport skiff_listener, skiff_options
from pyx.includes.atomic cimport atomic_get
from pyx.includes.door_api cimport SKIFF_FORWARDER, SKIFF_INQUIRER, SKIFF_SCIF_CLIENT, skiff_knock
from pyx.includes.linux cimport F_DUPFD_CLOEXEC
from pyx.includes.transport_api cimport SKIFF_TOKEN_LENGTH


cdef public int skiff_door_open(const char* address, const skiff_options* options, int event_fd,
                                skiff_listener** out) noexcept nogil:
    if event_fd < 0:
        return fail(EINVAL, "a door's bell must be an eventfd")
    return listener_open(address, options, Role(True, event_fd, 0), out)


cdef int lock_listening(skiff_listener* handle, Connection** parent) noexcept nogil:
    """Finds the listener's connection. On success the control lock is held."""
    cdef Listener* listener = <Listener*>handle
    cdef int result = listener_check(listener)
    if result < 0:
        return result
    control_lock()
    parent[0] = listener.connection
    if parent[0] == NULL:
        control_unlock()
        return fail(EBADF, "the listener is closed")
    return 0


cdef int lock_request(skiff_listener* dispatcher, uint64_t id, Connection** out) noexcept nogil:
    """Finds the connection request with that id, or for 0 the oldest not yet reported. On success
    the control lock is held."""
    cdef Connection* parent = NULL
    cdef int result = lock_listening(dispatcher, &parent)
    if result < 0:
        return result
    cdef Connection* connection = control_state().connections
    out[0] = NULL
    while connection != NULL:
        if connection.parent == parent and connection.handshake.request_id != 0:
            if connection.handshake.request_id == id or not (id or connection.handshake.reported):
                out[0] = connection
        connection = connection.next
    if out[0] == NULL:
        control_unlock()
        return fail(ENOENT, "no such client is at the door")
    return 0


cdef bint has_private_data(const Handshake* handshake, const char* text) noexcept nogil:
    return (handshake.private_data.length == strlen(text)
            and memcmp(handshake.private_data.data, text, strlen(text)) == 0)


cdef public int skiff_door_next(skiff_listener* dispatcher, skiff_knock* out) noexcept nogil:
    cdef Connection* connection = NULL
    cdef skiff_knock request
    cdef int result = lock_request(dispatcher, 0, &connection)
    if result < 0:
        return result
    cdef Handshake* handshake = connection.handshake
    memset(&request, 0, sizeof(request))
    handshake.reported, request.id = True, handshake.request_id
    strcpy(request.peer_address, handshake.peer_address)
    if connection.phase == JOINING:
        request.room = token_worker_id(handshake.tokens[0])
        memcpy(request.token, handshake.tokens[0], SKIFF_TOKEN_LENGTH)
    else:
        strcpy(request.workspace, handshake.workspace)
        request.forwarder = has_private_data(handshake, SKIFF_FORWARDER)
        request.scif_client = has_private_data(handshake, SKIFF_SCIF_CLIENT)
        request.inquirer = has_private_data(handshake, SKIFF_INQUIRER)
        request.encrypted = will_be_encrypted(connection)
    control_unlock()
    return struct_export(out, &request, sizeof(request))


cdef void finish_request(Connection* connection, unsigned kind, const char* text) noexcept nogil:
    """Sends the dispatcher's last message, closes its copy of the socket and unlocks."""
    # If sending fails the socket has ended, and its next owner will find that out.
    if connection.phase != JOINING:
        message_send(connection, kind, text)
    connection_close(connection, 0)
    control_unlock()


cdef public int skiff_door_admit(skiff_listener* dispatcher, uint64_t id,
                                 const char* workspace) noexcept nogil:
    cdef Connection* connection = NULL
    cdef int result = lock_request(dispatcher, id, &connection)
    if result < 0:
        return result
    result = fcntl(connection.socket, F_DUPFD_CLOEXEC, 0)
    if result < 0:
        result = fail_system("it has no room for another connection")
        finish_request(connection, HANDSHAKE_REFUSE, last_error())
        return result
    snprintf(connection.handshake.workspace, sizeof(connection.handshake.workspace), "%s",
             workspace if workspace != NULL else <const char*>"")
    cdef uint64_t ticket = reason_ticket(result)
    memcpy(connection.handshake.tokens[0], &ticket, sizeof(ticket))
    finish_request(connection, HANDSHAKE_REDIRECT, "")
    return result


cdef public int skiff_door_refuse(skiff_listener* dispatcher, uint64_t id,
                                  const char* reason) noexcept nogil:
    cdef Connection* connection = NULL
    cdef int result = lock_request(dispatcher, id, &connection)
    if result == 0:
        finish_request(connection, HANDSHAKE_REFUSE, reason)
    return result


cdef public int skiff_room_open(uint32_t worker_id, const skiff_options* options,
                                skiff_listener** out) noexcept nogil:
    if worker_id == 0:
        return fail(EINVAL, "a room's number must not be 0")
    return listener_open(NULL, options, Role(False, -1, worker_id), out)


cdef public uint64_t skiff_room_allocated(skiff_listener* listener) noexcept nogil:
    return atomic_get(&(<Listener*>listener).remote_allocated)


cdef public int skiff_room_enter(skiff_listener* listener, int socket,
                                 const unsigned char* token) noexcept nogil:
    cdef Connection* parent = NULL
    cdef Connection* connection = NULL
    if descriptor_track(socket) < 0:
        return fail_system("cannot take the socket")
    cdef int result = lock_listening(listener, &parent)
    if result < 0:
        descriptor_close(socket)
        return result
    result = connection_from_socket(parent, socket, &connection)
    if result == 0 and token == NULL:
        connection.shared = True
        result = handshake_start_tls(connection, False)
    elif result == 0:
        memcpy(connection.handshake.tokens[0], token, SKIFF_TOKEN_LENGTH)
        connection.phase, connection.handshake.received = JOINING, SKIFF_TOKEN_LENGTH
    if result == 0:
        handshake_advance(connection)
    elif connection != NULL:
        connection_close(connection, 0)
    control_unlock()
    return result
