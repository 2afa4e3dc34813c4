from libc.stdint cimport uint64_t

from forwarder.scif.core.endpoint cimport Endpoint, Way


ctypedef void (*EndpointCallback)(Endpoint* endpoint) noexcept nogil

# Installs the fork handlers. The callbacks run at an endpoint's last close, and when we exit.
cdef extern void table_init(EndpointCallback on_close, EndpointCallback on_exit) noexcept nogil
# Returns the epd of a new endpoint, which lives until its last close. The caller gets a reference.
cdef extern int table_open(Way way, Endpoint** endpoint) noexcept nogil
# Gives a reference, or EBADF or ENOTTY. Unless `verified`, it trusts that the number has not been
# closed behind its back: a system call is a large part of a small transfer's time.
cdef extern int table_find(int epd, bint verified, Endpoint** endpoint) noexcept nogil
# With the table's lock, which keeps it alive: the instant endpoint of that number, or NULL.
cdef extern Endpoint* table_peek(int epd) noexcept nogil
# A reference to the connected endpoint that has this key, or NULL.
cdef extern Endpoint* table_find_key(const uint64_t* key) noexcept nogil
# Closes the descriptor, and ends the endpoint if nothing else holds it. It drops the reference.
# ENODEV if a lost peer may still reach the program's memory.
cdef extern int table_close(Endpoint* endpoint, int epd) noexcept nogil
# Ends the endpoint in the background, if its epd has been closed for the last time.
cdef extern void table_reap(uint64_t inode) noexcept nogil
# No fork happens in between.
cdef extern void table_lock() noexcept nogil
cdef extern void table_unlock() noexcept nogil
# During a fork some windows' pages are out of the program's sight, so no call may return.
cdef extern void table_await_fork() noexcept nogil
# If an exit handler is calling after the endpoints were flushed, that is done again when it ends.
cdef extern void table_flush_again() noexcept nogil
# Call it once the engine has a listener or a connection, so that it runs before the engine stops.
cdef extern void flush_at_exit() noexcept nogil
