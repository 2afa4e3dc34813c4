# All of these need the service's lock.
from libc.stdint cimport uint64_t

from pyx.service.model cimport Reply, Service

# Takes over the message, and never waits.
cdef extern int send_message(Service* service, char* message, uint64_t length) noexcept nogil
cdef extern void forget(Service* service, uint64_t id) noexcept nogil
cdef extern void free_parcels(Service* service) noexcept nogil
cdef extern void reply_open(Reply* reply) noexcept nogil
# Whether the call has ended by `limit`. It lets go of the lock while it waits.
cdef extern bint reply_settle(Reply* reply, double limit) noexcept nogil
cdef extern void reply_destroy(Reply* reply) noexcept nogil
# Every open call gets this result, with the last error's text.
cdef extern void fail_open_calls(Service* service, int result) noexcept nogil
cdef extern void take_back_windows(Reply* reply) noexcept nogil
