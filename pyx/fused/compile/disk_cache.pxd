# Compiled programs under the kernel_cache setting. Any trouble with it only means a miss.
from pyx.base.files cimport Bytes
from pyx.includes.api cimport skiff_settings

cdef enum:
    DIGEST_SIZE = 32

cdef struct Digest:
    unsigned char bytes[DIGEST_SIZE]

# Replaces the digest by the SHA-256 of itself and the data.
cdef extern int digest_add(Digest* digest, const void* data, size_t length) noexcept nogil
cdef extern bint disk_cache_read(const skiff_settings* settings, const Digest* key,
                                 Bytes* binary) noexcept nogil
cdef extern void disk_cache_write(const skiff_settings* settings, const Digest* key,
                                  const Bytes* binary) noexcept nogil
