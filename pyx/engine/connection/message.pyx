"""Writes the handshake's messages."""
from libc.stdio cimport snprintf
from libc.string cimport memcpy, memset, strcpy

from pyx.base.settings.store cimport setting_number
from pyx.base.settings.transports cimport entry_names
from pyx.base.tls cimport tls_write
from pyx.engine.connection.params cimport params_of
from pyx.engine.core.handshake_wire cimport PROTOCOL_VERSION
from pyx.includes.api cimport skiff_settings_get
from pyx.includes.transport_api cimport SKIFF_TOKEN_LENGTH


cdef const char* our_choices(Connection* connection) noexcept nogil:
    return skiff_settings_get(params_of(connection).settings, "transport")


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
