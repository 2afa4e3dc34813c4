"""Listening, connecting, and the control messages that bootstrap and abort a group."""
from libc.errno cimport EAFNOSUPPORT, EPROTO, ETIMEDOUT
from libc.stdio cimport snprintf
from libc.string cimport memcmp, memcpy, memset

from pyx.base.errors cimport fail, last_error
from pyx.base.sockets cimport ADDRESS_TEXT
from pyx.group.core.addresses cimport with_port_of
from pyx.group.core.deadline cimport deadline_interval, deadline_retry
from pyx.group.core.types cimport CONTROL_TEXT, FOR_CONTROL, REJECT
from pyx.includes.api cimport (
    skiff_close, skiff_connect_start, skiff_describe, skiff_endpoint_info, skiff_listen,
    skiff_listener_address, skiff_options, skiff_recv, skiff_send, skiff_shutdown,
)


cdef extern from *:
    const char* MAGIC '"skiff group 1\\0\\0"'

cdef const double CONTROL_TIMEOUT = 1  # for a send, and for a shutdown


cdef skiff_options options_of(const Group* group, Purpose purpose) noexcept nogil:
    settings = group.control_settings if purpose == FOR_CONTROL else group.settings
    return skiff_options(sizeof(skiff_options), 0, settings, 0, -1, NULL, 0)


cdef int group_listen(const Group* group, const char* address, Purpose purpose,
                      skiff_listener** listener, char* bound) noexcept nogil:
    cdef skiff_options options = options_of(group, purpose)
    cdef const char* port = address if purpose == FOR_CONTROL else <const char*>":0"
    cdef bint is_any = address[0] == c'*' and address[1] == c':'
    cdef char chosen[ADDRESS_TEXT]
    with_port_of(<const char*>"[::]:0" if is_any else address, port, chosen)
    cdef int result = skiff_listen(chosen, &options, listener)
    if is_any and result == -EAFNOSUPPORT:
        with_port_of("0.0.0.0:0", port, chosen)
        result = skiff_listen(chosen, &options, listener)
    if result == 0:
        with_port_of(address, skiff_listener_address(listener[0]), bound)
    return result


cdef int group_connect(const Group* group, const char* address, Purpose purpose, uint64_t unique_id,
                       skiff_endpoint** endpoint) noexcept nogil:
    cdef skiff_options options = options_of(group, purpose)
    cdef Identity identity
    memcpy(identity.magic, MAGIC, sizeof(identity.magic))
    identity.job, identity.unique_id = group.job, unique_id
    identity.rank, identity.size = group.rank, group.size
    identity.purpose, identity.nonce = purpose, group.nonce
    options.greeting, options.greeting_length = &identity, sizeof(identity)
    return skiff_connect_start(address, &options, endpoint)


cdef bint identity_of(const Group* group, skiff_endpoint* endpoint,
                      Identity* identity) noexcept nogil:
    cdef skiff_endpoint_info info
    info.size, identity.unique_id = sizeof(info), 0
    if skiff_describe(endpoint, &info) < 0 or info.greeting_length != sizeof(Identity):
        return False
    memcpy(identity, info.greeting, sizeof(Identity))
    if memcmp(identity.magic, MAGIC, sizeof(identity.magic)) != 0:
        return False
    if identity.purpose != <unsigned>FOR_CONTROL:
        return identity.unique_id == group.unique_id
    if identity.unique_id:
        return identity.unique_id in (group.unique_id, group.job)
    return identity.job == group.job or identity.job == 0 or group.job == 0


cdef int send_control(skiff_endpoint* endpoint, ControlKind kind, int code, uint64_t calls,
                      const char* text) noexcept nogil:
    cdef ControlMessage message
    memset(&message, 0, sizeof(message))
    message.kind, message.code, message.calls = kind, code, calls
    snprintf(message.text, CONTROL_TEXT, "%.*s", CONTROL_TEXT - 1, text)
    return skiff_send(endpoint, &message, sizeof(message), CONTROL_TIMEOUT)


cdef int recv_control(skiff_endpoint* endpoint, ControlMessage* message,
                      double timeout) noexcept nogil:
    cdef uint64_t length = 0
    cdef int result = skiff_recv(endpoint, message, sizeof(ControlMessage), timeout, &length)
    message.text[CONTROL_TEXT - 1] = 0
    return result or (0 if length == sizeof(ControlMessage)
                      else fail(EPROTO, "a rank broke the protocol"))


cdef int await_control(const Deadline* deadline, skiff_endpoint* endpoint, ControlKind kind,
                       ControlMessage* message) noexcept nogil:
    cdef int result = recv_control(endpoint, message, deadline_interval(deadline))
    while deadline_retry(deadline, &result):
        result = recv_control(endpoint, message, deadline_interval(deadline))
    if result == 0 and message.kind == <unsigned>REJECT:
        return fail(message.code if message.code > 0 else EPROTO, "%s", message.text)
    return result or (0 if message.kind == <unsigned>kind
                      else fail(EPROTO, "a rank broke the protocol"))


cdef void group_disconnect(skiff_endpoint* endpoint) noexcept nogil:
    cdef char kept[CONTROL_TEXT]
    snprintf(kept, sizeof(kept), "%.*s", CONTROL_TEXT - 1, last_error())
    skiff_shutdown(endpoint, CONTROL_TIMEOUT)
    skiff_close(endpoint)
    fail(ETIMEDOUT, "%s", kept)
