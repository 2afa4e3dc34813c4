# skiff_service.h for Cython, which documents its own names, and then the private calls that the
# Python binding needs besides.
from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t

from pyx.includes.api cimport skiff_endpoint


cdef extern from "skiff_service.h" nogil:
    enum:
        SKIFF_MAX_VALUES, SKIFF_MAX_VALUE_DIMS
        SKIFF_NONE, SKIFF_BOOLEAN, SKIFF_INTEGER, SKIFF_REAL, SKIFF_TEXT, SKIFF_BLOB, SKIFF_ARRAY
        SKIFF_DEFAULT, SKIFF_BOOL8, SKIFF_COMPLEX64, SKIFF_COMPLEX128

    ctypedef struct skiff_service
    ctypedef struct skiff_reply

    ctypedef struct skiff_value:
        uint32_t kind
        uint16_t type
        uint16_t ndim
        int64_t integer
        double real
        const void* data
        uint64_t length
        uint64_t shape[SKIFF_MAX_VALUE_DIMS]
        void (*release)(void* context) noexcept nogil
        void* context

    ctypedef struct skiff_times:
        double transfer
        double queue
        double compute

    void skiff_service_close(skiff_service* service)
    int skiff_service_newest(skiff_service* service, const char* function, skiff_reply** reply)
    void skiff_reply_free(skiff_reply* reply)


cdef enum:
    # A kind of argument that travels as a typed window, such as an array on a device. Its `data`
    # points to a skiff_window_spec, which lacks only the name and the release.
    VALUE_WINDOW = 8
    # The bytes of values that any message may carry. Longer values may go through windows.
    MAX_INLINE = 64 << 10

# How a call is made.
cdef enum:
    CALL_IS_OFFER = 1  # as by skiff_service_offer, so it gives no reply
    CALL_BLOCKS = 2  # its caller goes straight on to wait
    # An argument may be a VALUE_WINDOW. If one goes in a window and is that, or has `integer` set,
    # its owner may want to move it: so the answered call waits until the daemon has let go.
    CALL_HAS_PRIVATE_VALUES = 4

cdef struct ReplyInfo:
    double deadline  # as now() counts
    skiff_times times
    bint is_ready  # the reply and its results are in, or the call has failed
    bint is_answered
    bint is_refused  # the error is the daemon's, and the values are its texts
    bint is_tuple
    uint32_t count  # of the values

# A service on an endpoint that stays the caller's, and must outlast the service and its replies.
cdef extern int skiff_service_attach(skiff_endpoint* endpoint,
                                     skiff_service** service) noexcept nogil
# Fails the calls that have not been answered, with EBADF.
cdef extern void skiff_service_abort(skiff_service* service) noexcept nogil
cdef extern int skiff_service_start(skiff_service* service, const char* function,
                                    const skiff_value* arguments, uint32_t count, double timeout,
                                    unsigned mode, skiff_reply** reply) noexcept nogil
# For an event loop that watches the endpoint: takes the replies that have arrived.
cdef extern void skiff_service_poll(skiff_service* service) noexcept nogil
# As skiff_reply_wait, but a signal also gives EINPROGRESS. The caller has waited `since` then.
cdef extern int skiff_reply_wait_step(skiff_reply* reply, double timeout,
                                      double since) noexcept nogil
# Fails a call that has not been answered, with ECANCELED.
cdef extern void skiff_reply_cancel(skiff_reply* reply) noexcept nogil
cdef extern void skiff_reply_info(skiff_reply* reply, ReplyInfo* info) noexcept nogil
# One of the values of a call that has succeeded, or that the daemon has refused.
cdef extern const skiff_value* skiff_reply_peek(skiff_reply* reply, uint32_t index) noexcept nogil
# The data of a result that was read from a window, which the caller must then free. Else NULL.
cdef extern void* skiff_reply_take_data(skiff_reply* reply, uint32_t index) noexcept nogil
