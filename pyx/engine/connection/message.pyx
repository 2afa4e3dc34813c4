"""Writes the handshake's messages."""
from libc.stdio cimport snprintf
from libc.string cimport memcpy, memset, strcpy

from pyx.base.settings.store cimport setting_number
from pyx.base.settings.transports cimport entry_names
from pyx.base.tls cimport tls_write
from pyx.engine.connection.options cimport terms_of
from pyx.engine.core.handshake_wire cimport PROTOCOL_VERSION
from pyx.includes.api cimport skiff_settings_get
from pyx.includes.transport_api cimport SKIFF_TOKEN_LENGTH


cdef const char* our_choices(Connection* connection) noexcept nogil:
    return skiff_settings_get(terms_of(connection).settings, "transport")


cdef void parley_begin(Connection* connection, Parley* parley, unsigned kind) noexcept nogil:
    """Fills in what every message says."""
    memset(parley, 0, sizeof(Parley))
    parley.version, parley.kind = PROTOCOL_VERSION, kind
    parley.message_buffer = <size_t>setting_number(terms_of(connection).settings, "message_buffer")
    memcpy(parley.token, connection.handshake.tokens[0], SKIFF_TOKEN_LENGTH)
    strcpy(parley.transport, connection.handshake.transport_name)
    strcpy(parley.workspace, connection.handshake.workspace)
    entry_names(our_choices(connection), parley.choices, sizeof(parley.choices))


cdef int parley_say(Connection* connection, unsigned kind, const char* text) noexcept nogil:
    cdef Parley parley
    parley_begin(connection, &parley, kind)
    snprintf(parley.text, sizeof(parley.text), "%s", text)
    return tls_write(connection.handshake.tls, &parley, sizeof(parley))
