from libc.stdint cimport uint64_t

from forwarder.scif.base.readiness cimport Readiness


ctypedef void (*CloseCallback)(uint64_t inode) noexcept nogil
ctypedef void (*ConnectCallback)(int socket) noexcept nogil

# The agent calls the first when an epd may have had its last close, and the second for each client.
cdef extern void agent_init(CloseCallback on_close, ConnectCallback on_connect) noexcept nogil
# Names a new epd after our agent, which then watches for its last close. Hold the table's lock.
cdef extern int agent_watch(Readiness* readiness) noexcept nogil
# The id of this process's agent, once it has opened an endpoint.
cdef extern uint64_t agent_id() noexcept nogil
# The id of the agent of the process that opened the epd; 0 if it is not an epd.
cdef extern uint64_t agent_of(int epd) noexcept nogil
# Returns a socket. ECONNREFUSED: its process has gone, or is on another host.
cdef extern int agent_connect(uint64_t agent) noexcept nogil
cdef extern void agent_after_fork() noexcept nogil
cdef extern void fill_random(void* place, size_t length) noexcept nogil
