# Copies `current` to `fresh`. `baseline` is the caller's own buffer, at the same offset.
ctypedef void (*Fill)(char* fresh, const char* current, char* baseline,
                      size_t length) noexcept nogil

# Whether userfaultfd can make other threads' stores wait during a remap.
cdef extern bint remap_keeps_stores() noexcept nogil
# Replaces the pages at `address` with the writable mapping `fresh`, keeping their contents (by a
# plain copy if `fill` is NULL). It consumes `fresh`, even when it fails part of the way. EBUSY: the
# pages were replaced, but another thread's stores may be lost.
cdef extern int remap_pages(char* address, size_t length, int protection, bint is_shared,
                            char* fresh, Fill fill, char* baseline) noexcept nogil
