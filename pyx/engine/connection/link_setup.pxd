from libc.stdint cimport uint32_t

from pyx.engine.core.types cimport Connection, Handshake
from pyx.includes.transport_api cimport skiff_link_setup

cdef enum:
    TOKEN_MARK = 83  # a token's first byte, which TLS never starts with

# These need the control lock.
cdef extern bint needs_tls_link(const Handshake* handshake) noexcept nogil
cdef extern skiff_link_setup link_setup_of(Connection* connection) noexcept nogil
cdef extern int link_setup_probe(Connection* connection, const char* entry) noexcept nogil
cdef extern void link_setup_unwatch(Handshake* handshake) noexcept nogil
cdef extern void link_setup_drop(Handshake* handshake) noexcept nogil
cdef extern int link_setup_finish(Connection* connection, const unsigned char* token) noexcept nogil
cdef extern void link_setup_hand_over(Connection* connection) noexcept nogil
cdef extern int tokens_generate(Connection* connection) noexcept nogil
cdef extern void tokens_enable(Handshake* handshake) noexcept nogil
cdef extern Connection* token_redeem(Connection* joiner) noexcept nogil
cdef extern uint32_t token_worker_id(const unsigned char* token) noexcept nogil

# For a transport that has `wrap_socket`. Each leaves its result in the handshake's `link`.
cdef extern int socket_link_open(Connection* connection) noexcept nogil
cdef extern int socket_link_encrypt(Handshake* handshake) noexcept nogil
