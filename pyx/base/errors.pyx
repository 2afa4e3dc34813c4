"""Each thread's last error, and the check on structs that callers pass."""
from libc.errno cimport EINTR, EINVAL, EMFILE, ENFILE, ENOMEM, errno
from libc.stdint cimport uint32_t
from libc.stdio cimport snprintf
from libc.string cimport memcpy, memset, strcpy, strerror, strlen, strstr

from pyx.base.exhaustion cimport mappings_are_short
from pyx.includes.limits cimport append_descriptor_remedy, append_mapping_remedy
from pyx.includes.startup cimport at_load
from pyx.includes.stdc cimport va_end, va_list, va_start, vsnprintf


cdef extern from * nogil:
    """
    enum { ERROR_CAPACITY = 8192 };
    static __thread char thread_error[ERROR_CAPACITY];
    """
    enum:
        ERROR_CAPACITY
    char thread_error[ERROR_CAPACITY]


cdef at_load touch_thread_error() noexcept nogil:
    # glibc allocates thread-local storage at its first use, and aborts if memory has run out.
    thread_error[0] = 0


cdef void record(const char* format, va_list arguments) noexcept nogil:
    # Through a copy, so that the last error may be one of the arguments.
    cdef char text[ERROR_CAPACITY]
    vsnprintf(text, sizeof(text), format, arguments)
    strcpy(thread_error, text)


cdef void append(const char* separator, const char* text) noexcept nogil:
    cdef size_t used = strlen(thread_error)
    snprintf(&thread_error[used], ERROR_CAPACITY - used, "%s%s", separator, text)


cdef int add_remedy(int code) noexcept nogil:
    """Appends how to raise a limit that has been reached, unless the text says so. Returns
    -code."""
    cdef int saved = errno
    if code == EMFILE and strstr(thread_error, "ulimit -n") == NULL:
        append_descriptor_remedy(thread_error, ERROR_CAPACITY)
    elif code == ENFILE and strstr(thread_error, "file-max") == NULL:
        append("; ", "raise the machine's limit with `sysctl fs.file-max`")
    elif code == ENOMEM and strstr(thread_error, "max_map_count") == NULL and mappings_are_short():
        append_mapping_remedy(thread_error, ERROR_CAPACITY)
    (&errno)[0] = saved
    return -code


cdef int fail(int code, const char* format, ...) noexcept nogil:
    cdef va_list arguments
    va_start(arguments, format)
    record(format, arguments)
    va_end(arguments)
    return add_remedy(code)


cdef int fail_system(const char* format, ...) noexcept nogil:
    cdef int code = errno
    cdef va_list arguments
    va_start(arguments, format)
    record(format, arguments)
    va_end(arguments)
    append(": ", strerror(code))
    return add_remedy(code)


cdef int fail_memory() noexcept nogil:
    return fail(ENOMEM, "out of memory")


cdef int fail_wait(int result) noexcept nogil:
    return fail(-result, "interrupted by a signal" if result == -EINTR else "timed out")


cdef const char* last_error() noexcept nogil:
    return thread_error


cdef public const char* skiff_last_error() noexcept nogil:
    return thread_error


cdef int check_struct(const void* theirs) noexcept nogil:
    if theirs == NULL or (<const uint32_t*>theirs)[0] < sizeof(uint32_t):
        return fail(EINVAL, "a struct is missing or its size field is not set; use SKIFF_INIT")
    return 0


cdef int struct_import(void* ours, size_t size, const void* theirs) noexcept nogil:
    if check_struct(theirs) < 0:
        return -EINVAL
    cdef size_t given = (<const uint32_t*>theirs)[0]
    cdef size_t at
    for at in range(size, given):
        if (<const char*>theirs)[at] != 0:
            return fail(EINVAL, "a struct sets a field that this libskiff lacks; upgrade Skiff")
    if given < size:
        memset(ours, 0, size)
    memcpy(ours, theirs, min(size, given))
    return 0


cdef int struct_export(void* theirs, const void* ours, size_t size) noexcept nogil:
    if check_struct(theirs) < 0:
        return -EINVAL
    cdef uint32_t given = (<uint32_t*>theirs)[0]
    memcpy(theirs, ours, min(size, <size_t>given))
    (<uint32_t*>theirs)[0] = given
    return 0
