cdef enum:
    KEY_LENGTH = 32

# Reads the key at `path`, which is created first if it is the default one and is missing.
cdef extern int key_load(const char* path, unsigned char* key) noexcept nogil
