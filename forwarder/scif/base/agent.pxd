from libc.stdint cimport uint64_t

from forwarder.scif.base.readiness cimport Readiness


ctypedef void (*CloseCallback)(uint64_t inode) noexcept nogil
ctypedef void (*ConnectCallback)(int socket) noexcept nogil

# The agent calls the first when an epd may have had its last close, and the second for each client.
cdef extern void keeper_init(CloseCallback on_close, ConnectCallback on_connect) noexcept nogil
# Names a new epd after this process's keeper, which watches for its last close. Call it with the
# table's lock.
cdef extern int keeper_watch(Readiness* readiness) noexcept nogil
# Ours, once there has been an endpoint.
cdef extern uint64_t keeper_id() noexcept nogil
# That of the process that opened the epd; 0 if it is none.
cdef extern uint64_t keeper_of(int epd) noexcept nogil
# Returns a socket. ECONNREFUSED: its process has gone, or is on another host.
cdef extern int keeper_dial(uint64_t keeper) noexcept nogil
cdef extern void keeper_after_fork() noexcept nogil
cdef extern void fill_randomly(void* place, size_t length) noexcept nogil
