# The compiler then keeps every path to a failure out of the code that usually runs.
cdef extern from *:
    """
    __attribute__((cold)) int fail(int code, const char *format, ...);
    __attribute__((cold)) int fail_system(const char *format, ...);
    """

# Both record this thread's last error and return -code. fail_system appends errno's text, and
# takes errno as the code. Where descriptors or mappings have run out, both add limit and remedy.
cdef extern int fail(int code, const char* format, ...) noexcept nogil
cdef extern int fail_system(const char* format, ...) noexcept nogil
cdef extern int fail_memory() noexcept nogil
cdef extern int fail_wait(int result) noexcept nogil  # -EINTR or -ETIMEDOUT
cdef extern const char* last_error() noexcept nogil

# Structs that start with their size: copy what both sides know, and zero the rest.
cdef extern int struct_import(void* ours, size_t size, const void* theirs) noexcept nogil
cdef extern int struct_export(void* theirs, const void* ours, size_t size) noexcept nogil
