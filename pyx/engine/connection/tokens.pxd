from libc.stdint cimport uint32_t

from pyx.engine.core.types cimport Connection, Handshake

cdef enum:
    TOKEN_MARK = 83  # a token's first byte, which TLS never starts with

# These need the control lock.
cdef extern int tokens_generate(Connection* connection) noexcept nogil
cdef extern void tokens_enable(Handshake* handshake) noexcept nogil
cdef extern Connection* token_redeem(Connection* joiner) noexcept nogil
cdef extern uint32_t token_worker_id(const unsigned char* token) noexcept nogil
