# With `cold`, the compiler moves the error paths out of the hot code.
cdef extern from *:
    """
    __attribute__((cold)) int fail(int code, const char *format, ...);
    __attribute__((cold)) int fail_system(const char *format, ...);
    """

# Both set this thread's last error and return -code. fail_system takes errno as the code, and
# appends its text. If descriptors or mappings have run out, both add the limit and how to raise it.
cdef extern int fail(int code, const char* format, ...) noexcept nogil
cdef extern int fail_system(const char* format, ...) noexcept nogil
cdef extern int fail_memory() noexcept nogil
cdef extern int fail_wait(int result) noexcept nogil  # -EINTR or -ETIMEDOUT
cdef extern const char* last_error() noexcept nogil

# For the API's structs, which start with their size. They copy the fields that both the caller's
# version and ours have, and struct_import zeroes the rest.
cdef extern int struct_import(void* ours, size_t size, const void* theirs) noexcept nogil
cdef extern int struct_export(void* theirs, const void* ours, size_t size) noexcept nogil
