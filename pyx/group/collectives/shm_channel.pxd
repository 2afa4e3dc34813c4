from libc.stdint cimport uint32_t, uint64_t

from pyx.group.core.types cimport Collective, Member

# Connects to that rank, and says whether there is a channel. Both sides get the same result.
cdef extern bint shm_channel_open(Collective* coll, uint32_t rank) noexcept nogil
cdef extern void shm_channel_close(Member* member) noexcept nogil

# At most MAX_MESSAGE bytes. There are two slots, so at most two messages may await a response.
cdef extern void shm_channel_send(Collective* coll, uint32_t rank, const void* data,
                                  uint64_t length) noexcept nogil
# NULL once the collective has failed. The message may be changed in its slot.
cdef extern char* shm_channel_recv(Collective* coll, uint32_t rank, uint64_t* length) noexcept nogil
# Copies one that we sent, as that rank has changed it. The latest has the age 0.
cdef extern void shm_channel_read_back(Collective* coll, uint32_t rank, unsigned age, void* data,
                                       uint64_t length) noexcept nogil
