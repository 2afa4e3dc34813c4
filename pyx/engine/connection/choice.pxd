from pyx.engine.connection.types cimport Handshake

# An `entry` is one item of the transport setting, and has room for PATH_MAX bytes.
cdef extern bint entry_at(const char* entries, size_t index, char* entry) noexcept nogil
cdef extern void entry_names(const char* entries, char* names, size_t capacity) noexcept nogil
cdef extern bint choice_next(const Handshake* handshake, char* entry) noexcept nogil
cdef extern bint choice_is_automatic(const char* entries, const Handshake* handshake) noexcept nogil
cdef extern int choice_check_worth(const char* entries, const Handshake* handshake) noexcept nogil
cdef extern int choice_find(const char* entries, const char* name, char* entry) noexcept nogil
cdef extern int choice_check_reach(const Handshake* handshake) noexcept nogil
cdef extern int choice_check_allowed(const char* entries, const Handshake* handshake) noexcept nogil
cdef extern int fail_unencrypted(const char* name) noexcept nogil
cdef extern bint choices_can_encrypt(const char* entries, const Handshake* handshake) noexcept nogil
