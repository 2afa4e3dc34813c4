from pyx.includes.api cimport skiff_settings
from pyx.includes.linux cimport sockaddr
from transports.rdma.verbs cimport ibv_context, rdma_cm_id, rdma_event_channel

cdef extern int events_open(rdma_event_channel** out) noexcept nogil
# Binds a new id to an active port that the settings allow, trying `preferred` first.
cdef extern int device_bind(const skiff_settings* settings, const sockaddr* preferred,
                            rdma_event_channel* events, rdma_cm_id** out) noexcept nogil
cdef extern void device_describe(rdma_cm_id* id, char* text, size_t capacity) noexcept nogil
# This process's own context on the id's device. It stays open.
cdef extern ibv_context* device_context(const rdma_cm_id* id) noexcept nogil
# Both report errno. The second also names the limit on locked memory, if that may be the cause.
cdef extern int fail_verbs(int code, const char* what) noexcept nogil
cdef extern int fail_memlock(int code, const char* what) noexcept nogil
