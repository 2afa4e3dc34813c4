"""A SCIF endpoint's allocation and references, and the check of its state."""
from libc.errno cimport ECONNRESET, ENOTCONN
from libc.stdlib cimport calloc, free
from posix.mman cimport munmap
from posix.unistd cimport close

from forwarder.engine cimport transfer_init
from forwarder.scif.base.syscall cimport to_scif_error
from pyx.includes.api cimport (
    SKIFF_FOREVER, skiff_close, skiff_fence, skiff_listener_close, skiff_request_free, skiff_run,
    skiff_settings_free, skiff_transfer,
)
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.includes.linux cimport pthread_rwlock_init


cdef extern from "<pthread.h>" nogil:
    enum:
        PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP
    ctypedef struct pthread_rwlockattr_t:
        pass
    int pthread_rwlockattr_init(pthread_rwlockattr_t* attributes)
    int pthread_rwlockattr_setkind_np(pthread_rwlockattr_t* attributes, int kind)


cdef Endpoint* endpoint_new(Route route) noexcept nogil:
    cdef pthread_rwlockattr_t attributes
    cdef Endpoint* endpoint = <Endpoint*>calloc(1, sizeof(Endpoint))
    if endpoint != NULL:
        endpoint.references, endpoint.route = 1, route
        endpoint.port.socket = endpoint.port.lock_socket = endpoint.readiness.control = -1
        pthread_rwlockattr_init(&attributes)
        # Otherwise threads that transfer without a pause would keep register waiting for ever.
        pthread_rwlockattr_setkind_np(&attributes, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP)
        pthread_rwlock_init(&endpoint.window_lock, &attributes)
    return endpoint


cdef void event_window_release(void* event_window) noexcept nogil:
    if atomic_add(&(<EventWindow*>event_window).references, -1) == 0:
        free(event_window)


cdef void endpoint_release(Endpoint* endpoint) noexcept nogil:
    if atomic_add(&endpoint.references, -1) > 0:
        return
    for index in range(MARK_SLOTS):
        skiff_request_free(endpoint.marks[index].posted)
    skiff_close(endpoint.link)
    if endpoint.staging.memory != NULL:
        munmap(endpoint.staging.memory, STAGING_SIZE)
    skiff_listener_close(endpoint.listener)
    if endpoint.gateway != NULL:
        event_window_release(endpoint.gateway.event_window)
        free(endpoint.gateway)
    if endpoint.readiness.control >= 0:
        close(endpoint.readiness.control)
    skiff_settings_free(endpoint.settings)
    free(endpoint)


cdef int check_connected(Endpoint* endpoint) noexcept nogil:
    if not atomic_get(&endpoint.connected):
        return -ENOTCONN
    if atomic_get(&endpoint.disconnected):  # any call on the link now fails at once with the reason
        return to_scif_error(skiff_fence(endpoint.link)) or -ECONNRESET
    return 0


cdef int run_fence(Endpoint* endpoint, int kind, int flags) noexcept nogil:
    cdef skiff_transfer fence
    transfer_init(&fence, kind)
    fence.flags = flags
    return min(skiff_run(endpoint.link, &fence, SKIFF_FOREVER), 0)
