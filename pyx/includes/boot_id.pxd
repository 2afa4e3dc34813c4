# It is inline, so that each library has its own copy.
from libc.stdio cimport FILE, fclose, fopen, fread


cdef inline void read_boot_id(char* text, size_t capacity) noexcept nogil:
    """What names this run of the kernel. The text is left alone if that cannot be read."""
    cdef FILE* file = fopen("/proc/sys/kernel/random/boot_id", "re")
    if file != NULL:
        text[fread(text, 1, capacity - 1, file)] = 0
        fclose(file)
