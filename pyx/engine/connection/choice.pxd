from pyx.engine.core.types cimport Connection, Handshake
from pyx.includes.transport_api cimport skiff_transport

# These need the control lock. `entries` is our transport setting, which our_choices returns. An
# `entry` is one item of it, in a buffer of PATH_MAX bytes.
cdef extern const char* our_choices(Connection* connection) noexcept nogil
cdef extern bint choice_next(Connection* connection, char* entry) noexcept nogil
cdef extern int choice_find(const char* entries, const char* name, char* entry) noexcept nogil
cdef extern bint choice_is_automatic(Connection* connection) noexcept nogil

# Each fails with the reason to skip the transport that is being tried.
cdef extern int choice_check_hardware(Connection* connection) noexcept nogil
cdef extern int choice_check_same_host(Connection* connection) noexcept nogil
cdef extern int choice_check_allowed(Connection* connection) noexcept nogil

# Encryption is wanted if either side's setting is true, or if auto leaves the host.
cdef extern bint wants_encryption(const Handshake* handshake) noexcept nogil
cdef extern bint will_be_encrypted(Connection* connection) noexcept nogil
cdef extern bint can_encrypt(const skiff_transport* transport) noexcept nogil
cdef extern int fail_cannot_encrypt() noexcept nogil
cdef extern int fail_unencrypted(const char* name) noexcept nogil
