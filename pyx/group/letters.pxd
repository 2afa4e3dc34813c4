from libc.stdint cimport uint32_t, uint64_t

from pyx.group.model cimport Member, Run

# Opens the link, and says whether it carries letters: both sides give the same answer.
cdef extern bint letters_open(Run* run, uint32_t rank) noexcept nogil
cdef extern void letters_close(Member* member) noexcept nogil

# Of at most MAX_NOTE bytes. A rank may have two with another that are not answered yet.
cdef extern void letter_post(Run* run, uint32_t rank, const void* data,
                             uint64_t length) noexcept nogil
# NULL once the run has failed. The letter may be changed where it lies.
cdef extern char* letter_await(Run* run, uint32_t rank, uint64_t* length) noexcept nogil
# Copies one that we posted, as that rank has changed it. The latest has the age 0.
cdef extern void letter_reread(Run* run, uint32_t rank, unsigned age, void* data,
                               uint64_t length) noexcept nogil
