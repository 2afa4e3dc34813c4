from pyx.engine.core.types cimport Handshake
from pyx.includes.transport_api cimport skiff_transport

# A Handshake needs the control lock. `entries` is our transport setting. An `entry` is one item of
# it, in a buffer of PATH_MAX bytes.
cdef extern bint choice_next(const Handshake* handshake, char* entry) noexcept nogil
cdef extern int choice_find(const char* entries, const char* name, char* entry) noexcept nogil
cdef extern bint choice_is_automatic(const char* entries, const Handshake* handshake) noexcept nogil

# Each fails with the reason to skip the transport that is being tried.
cdef extern int choice_check_hardware(const char* entries,
                                      const Handshake* handshake) noexcept nogil
cdef extern int choice_check_same_host(const Handshake* handshake) noexcept nogil
cdef extern int choice_check_allowed(const char* entries, const Handshake* handshake) noexcept nogil

# Encryption is required if either side's setting is true, and also wanted if auto leaves the host.
cdef extern bint requires_encryption(const Handshake* handshake) noexcept nogil
cdef extern bint wants_encryption(const Handshake* handshake) noexcept nogil
cdef extern bint can_encrypt(const skiff_transport* transport) noexcept nogil
cdef extern bint choices_can_encrypt(const char* entries, const Handshake* handshake) noexcept nogil
cdef extern int fail_cannot_encrypt() noexcept nogil
cdef extern int fail_unencrypted(const char* name) noexcept nogil
