from libc.stdint cimport uint64_t

from forwarder.scif.core.endpoint cimport Endpoint, Route


ctypedef void (*EndpointCallback)(Endpoint* endpoint) noexcept nogil

# Installs the fork handlers. The callbacks run at an endpoint's last close, and when we exit.
cdef extern void table_init(EndpointCallback on_close, EndpointCallback on_exit) noexcept nogil
# Returns the epd of a new endpoint, which lives until its last close. The caller gets a reference.
cdef extern int table_open(Route route, Endpoint** endpoint) noexcept nogil
# Gives a reference, or EBADF or ENOTTY. Unless `verified`, it assumes that the number has not been
# closed with close() or dup2(): checking is a system call, which would slow a small transfer.
cdef extern int table_find(int epd, bint verified, Endpoint** endpoint) noexcept nogil
# The epd's endpoint if it uses shm, or NULL. Hold the table's lock for as long as you use it.
cdef extern Endpoint* table_find_shm(int epd) noexcept nogil
# A reference to the connected endpoint that has this key, or NULL.
cdef extern Endpoint* table_find_key(const uint64_t* key) noexcept nogil
# Closes the descriptor, and the endpoint if that was the last close. It drops the reference.
# ENODEV if a lost peer may still reach the program's memory.
cdef extern int table_close(Endpoint* endpoint, int epd) noexcept nogil
# Closes the endpoint in the background, if its epd has been closed for the last time.
cdef extern void table_reap(uint64_t inode) noexcept nogil
# A fork waits for this lock.
cdef extern void table_lock() noexcept nogil
cdef extern void table_unlock() noexcept nogil
# During a fork some windows' pages are replaced by private copies, so no call may return.
cdef extern void table_wait_for_fork() noexcept nogil
# If an exit handler makes a call after the flush at exit, this schedules another flush.
cdef extern void table_flush_again() noexcept nogil
# Call it once the engine has a listener or a link, so that the flush runs before the engine stops.
cdef extern void flush_at_exit() noexcept nogil
