# All of these need the service's lock.
from libc.stdint cimport uint64_t

from pyx.service.model cimport Reply, Service

# Takes over the message, and never waits.
cdef extern int send_message(Service* service, char* message, uint64_t length) noexcept nogil
cdef extern void forget(Service* service, uint64_t id) noexcept nogil
cdef extern void free_idle_buffers(Service* service) noexcept nogil
cdef extern void reply_open(Reply* reply) noexcept nogil
# Takes one reply, or waits for the thread that does. False at the limit, or after a signal.
cdef extern bint receive_reply(Service* service, double limit) noexcept nogil
# Whether the call has ended by `limit`; a signal ends the wait early. Its caller has waited `since`
# then. Unless `limit` is 0, both let go of the lock while they wait.
cdef extern bint reply_complete(Reply* reply, double limit, double since) noexcept nogil
# Ends a call that has not been answered with this result, and the last error's text.
cdef extern void reply_fail(Reply* reply, int result) noexcept nogil
# The same for every open call, without telling the daemon.
cdef extern void fail_open_calls(Service* service, int result) noexcept nogil
cdef extern void close_windows(Reply* reply, double timeout) noexcept nogil
cdef extern void reply_destroy(Reply* reply) noexcept nogil
