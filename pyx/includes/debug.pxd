# Assertions. They are compiled only with -DSKIFF_DEBUG=ON, as `make test` builds, and are never for
# checking what a user or a peer has given.
cdef extern from * nogil:
    """
    #ifdef SKIFF_DEBUG
    #include <stdio.h>
    #include <stdlib.h>
    #define IS_DEBUG_BUILD 1
    #define check(condition) ((condition) ? (void)0 : (dprintf(2, \\
        "skiff: assertion failed in %s (%s:%d)\\n", __func__, __FILE__, __LINE__), abort()))
    #else
    #define IS_DEBUG_BUILD 0
    #define check(condition) ((void)sizeof(condition))
    #endif
    """
    const bint IS_DEBUG_BUILD
    void check(bint condition)
