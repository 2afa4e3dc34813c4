"""Writes the handshake's messages, and checks the hello, which is each side's first."""
from libc.stdint cimport uint64_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy, memset, strcmp, strcpy
from posix.stat cimport stat, struct_stat
from posix.unistd cimport close

from pyx.base.fork cimport fork_zero_in_child
from pyx.base.settings.store cimport setting_number
from pyx.base.settings.transports cimport entry_names
from pyx.base.system cimport core_count
from pyx.base.tls cimport tls_write
from pyx.engine.connection.choice cimport our_choices
from pyx.engine.connection.params cimport params_of
from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.handshake_wire cimport (
    ENCRYPT_AUTO, ENCRYPT_OFF, ENCRYPT_ON, HANDSHAKE_HELLO, PROTOCOL_VERSION, Hello,
)
from pyx.engine.core.locks cimport check_control_locked
from pyx.engine.core.types cimport Handshake
from pyx.engine.core.wire cimport MIN_MESSAGE_BUFFER
from pyx.includes.api cimport SKIFF_MAX_GREETING, skiff_settings, skiff_settings_get
from pyx.includes.boot_id cimport read_boot_id
from pyx.includes.limits cimport descriptor_limit, free_descriptors
from pyx.includes.linux cimport AF_UNIX, EFD_CLOEXEC, eventfd
from pyx.includes.loopback cimport stays_on_this_host
from pyx.includes.startup cimport at_load
from pyx.includes.transport_api cimport SKIFF_TOKEN_LENGTH

cdef const int FREE_PER_STRIPE = 8  # most of the free descriptors stay with the program

cdef char boot_id[40]  # empty until it has been read; under the control lock


cdef void message_init(Connection* connection, HandshakeMessage* message,
                       unsigned kind) noexcept nogil:
    """Fills in the fields that every message has."""
    memset(message, 0, sizeof(HandshakeMessage))
    message.version, message.kind = PROTOCOL_VERSION, kind
    message.message_buffer = <size_t>setting_number(params_of(connection).settings,
                                                    "message_buffer")
    memcpy(message.token, connection.handshake.tokens[0], SKIFF_TOKEN_LENGTH)
    strcpy(message.transport, connection.handshake.transport_name)
    strcpy(message.workspace, connection.handshake.workspace)
    entry_names(our_choices(connection), message.choices, sizeof(message.choices))


cdef int message_send(Connection* connection, unsigned kind, const char* text) noexcept nogil:
    cdef HandshakeMessage message
    message_init(connection, &message, kind)
    snprintf(message.text, sizeof(message.text), "%s", text)
    return tls_write(connection.handshake.tls, &message, sizeof(message))


cdef at_load reset_in_children() noexcept nogil:
    fork_zero_in_child(boot_id, sizeof(boot_id))


cdef unsigned encrypt_mode(const skiff_settings* settings) noexcept nogil:
    if strcmp(skiff_settings_get(settings, "encrypt"), "auto") == 0:
        return ENCRYPT_AUTO
    return ENCRYPT_ON if setting_number(settings, "encrypt") else ENCRYPT_OFF


cdef uint64_t network_namespace() noexcept nogil:
    cdef struct_stat status
    return status.st_ino if stat("/proc/self/ns/net", &status) == 0 else 0


cdef unsigned stripes_affordable() noexcept nogil:
    """How many stripes we can open, keeping half of the descriptor limit for later connections."""
    cdef int lowest_free = eventfd(0, EFD_CLOEXEC)
    if lowest_free < 0:
        return 0
    close(lowest_free)
    return min(free_descriptors() // FREE_PER_STRIPE, max(descriptor_limit() // 2 - lowest_free, 0))


cdef int hello_send(Connection* connection) noexcept nogil:
    check_control_locked()
    cdef Hello* ours = &connection.handshake.ours
    cdef HandshakeMessage message
    params = params_of(connection)
    memcpy(ours.private_data, params.private_data.data, params.private_data.length)
    ours.peer_timeout, ours.encrypt = connection.peer_timeout, encrypt_mode(params.settings)
    if connection.handshake.peer.ss_family == AF_UNIX:
        ours.on_loopback = True
    else:
        ours.on_loopback, ours.network = stays_on_this_host(connection.socket), network_namespace()
    ours.is_dispatcher = connection.parent != NULL and connection.parent.role.is_dispatcher
    ours.streams = <unsigned>setting_number(params.settings, "tcp_streams")
    ours.cores, ours.max_stripes = core_count(), stripes_affordable()
    if not boot_id[0]:
        read_boot_id(boot_id, sizeof(boot_id))
    memcpy(ours.boot_id, boot_id, sizeof(ours.boot_id))
    message_init(connection, &message, HANDSHAKE_HELLO)
    message.body_length = params.private_data.length
    memcpy(message.body, ours, sizeof(Hello))
    return tls_write(connection.handshake.tls, &message, sizeof(message))


cdef int hello_handle(Connection* connection, const HandshakeMessage* message) noexcept nogil:
    cdef Handshake* handshake = connection.handshake
    memcpy(&handshake.theirs, message.body, sizeof(Hello))
    if (message.body_length > SKIFF_MAX_GREETING or message.message_buffer < MIN_MESSAGE_BUFFER
            or handshake.theirs.encrypt > ENCRYPT_ON or not handshake.theirs.peer_timeout > 0):
        return protocol_error("a malformed hello")
    handshake.credit = message.message_buffer
    handshake.private_data.length = message.body_length
    memcpy(handshake.private_data.data, handshake.theirs.private_data, message.body_length)
    strcpy(handshake.peer_choices, message.choices)
    return 0
