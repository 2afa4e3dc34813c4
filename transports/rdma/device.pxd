from pyx.includes.api cimport skiff_settings
from pyx.includes.linux cimport sockaddr
from transports.rdma.verbs cimport ibv_context, rdma_cm_id, rdma_event_channel

cdef extern int events_open(rdma_event_channel** out) noexcept nogil
# An id that is bound to an active port which the settings allow: at `preferred`, if that will do.
cdef extern int device_bind(const skiff_settings* settings, const sockaddr* preferred,
                            rdma_event_channel* events, rdma_cm_id** out) noexcept nogil
cdef extern void device_describe(rdma_cm_id* id, char* text, size_t capacity) noexcept nogil
# This process's own context on the id's device. It stays open.
cdef extern ibv_context* device_context(const rdma_cm_id* id) noexcept nogil
# Both word errno. The second names the limit on locked memory, if that may be the cause.
cdef extern int fail_verbs(int code, const char* what) noexcept nogil
cdef extern int fail_locking(int code, const char* what) noexcept nogil
