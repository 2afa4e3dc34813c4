"""Copies with non-temporal stores, which need not fetch the cache lines that they overwrite.

memcpy does that too, but only in one large call, and a transfer is copied in parts.
"""
from libc.string cimport memcpy


cdef extern from * nogil:
    """
    #if defined(__SSE2__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    #include <emmintrin.h>
    static inline void stream_line(char *target, const char *source) {
        for (int at = 0; at < 64; at += 16)
            _mm_stream_si128((void *)(target + at), _mm_loadu_si128((const void *)(source + at)));
    }
    #define store_fence() _mm_sfence()
    #define CAN_STREAM 1
    #else
    #define stream_line(target, source) ((void)0)
    #define store_fence() ((void)0)
    #define CAN_STREAM 0
    #endif
    """
    bint CAN_STREAM
    void stream_line(char* target, const char* source)
    void store_fence()

cdef enum:
    LINE = 64


cdef void stream_copy(char* target, const char* source, uint64_t length) noexcept nogil:
    cdef uint64_t done = min(-<size_t>target % LINE, length) if CAN_STREAM else length
    memcpy(target, source, done)
    while length - done >= LINE:
        stream_line(target + done, source + done)
        done += LINE
    store_fence()
    memcpy(target + done, source + done, length - done)
