# glibc's balanced tree.
ctypedef int (*Comparison)(const void*, const void*) noexcept nogil

cdef extern from "<search.h>" nogil:
    void* tsearch(const void* key, void** root, Comparison compare)
    void* tfind(const void* key, void** root, Comparison compare)
    void* tdelete(const void* key, void** root, Comparison compare)
