# Reads the kernel's boot id.
from libc.stdio cimport FILE, fclose, fopen, fread


cdef inline void read_boot_id(char* text, size_t capacity) noexcept nogil:
    """The text is left alone if the id cannot be read."""
    cdef FILE* file = fopen("/proc/sys/kernel/random/boot_id", "re")
    if file != NULL:
        text[fread(text, 1, capacity - 1, file)] = 0
        fclose(file)
