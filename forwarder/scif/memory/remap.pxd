# Gives `fresh` the contents that `current` has. `baseline` is the caller's, and moves with them.
ctypedef void (*Fill)(char* fresh, const char* current, char* baseline,
                      size_t length) noexcept nogil

# Whether a swap keeps what other threads store meanwhile.
cdef extern bint swaps_keep_stores() noexcept nogil
# Puts the writable mapping `fresh` in the place of the pages at `place`, keeping their contents
# (by a plain copy if `fill` is NULL). It uses up `fresh`, even when it fails part of the way.
# EBUSY if a plain copy was made whole, but another thread's stores may be lost.
cdef extern int swap_pages(char* place, size_t length, int protection, bint is_shared, char* fresh,
                           Fill fill, char* baseline) noexcept nogil
