"""Runs the program's callbacks, on a thread of their own, so that one may block or call OpenCL."""
from libc.stdlib cimport free, malloc

from forwarder.opencl.cl cimport AN_EVENT
from forwarder.opencl.client.events cimport event_tell
from forwarder.opencl.client.model cimport Event, Object
from forwarder.opencl.client.objects cimport driver_lock, driver_unlock, driver_wait, drop, hold
from pyx.includes.atomic cimport atomic_get, atomic_set
from pyx.includes.linux cimport pthread_cond_broadcast, pthread_cond_t
from pyx.includes.threads cimport thread_spawn

ctypedef void (*OnStatus)(void* event, int status, void* data) noexcept nogil
ctypedef void (*OnEnd)(void* object, void* data) noexcept nogil
ctypedef void (*OnFault)(const char* text, const void* details, size_t size,
                         void* data) noexcept nogil

cdef pthread_cond_t arrived
cdef Callback* oldest
cdef Callback* newest
cdef bint running, stopped


cdef Callback* callback_new(void* object, void* function, void* data) noexcept nogil:
    cdef Callback* callback = <Callback*>malloc(sizeof(Callback))
    if callback != NULL:
        callback[0] = Callback(NULL, <Object*>object, function, data, 0, NULL)
    return callback


cdef void callback_run(Callback* callback) noexcept nogil:
    cdef bint of_event = callback.object.kind == AN_EVENT
    if of_event and callback.status < 0:
        event_tell(<Event*>callback.object)
    driver_unlock()
    if callback.text != NULL:
        (<OnFault>callback.function)(callback.text, NULL, 0, callback.data)
    elif of_event:
        (<OnStatus>callback.function)(callback.object, callback.status, callback.data)
    else:
        (<OnEnd>callback.function)(callback.object, callback.data)
    driver_lock()
    free(callback.text)
    free(callback)


cdef void* run_all(void* unused) noexcept nogil:
    global oldest
    driver_lock()
    while not atomic_get(&stopped):
        if oldest == NULL:
            driver_wait(&arrived)
            continue
        callback, oldest = oldest, oldest.next
        object = callback.object
        callback_run(callback)
        drop(object)
    driver_unlock()
    return NULL


cdef void callback_defer(Callback* callback) noexcept nogil:
    global newest, oldest, running
    hold(callback.object)
    callback.next = NULL
    if oldest == NULL:
        oldest = callback
    else:
        newest.next = callback
    newest = callback
    if not atomic_get(&stopped):
        running = running or thread_spawn("opencl-callback", run_all, NULL) == 0
        pthread_cond_broadcast(&arrived)


cdef void callbacks_stop() noexcept nogil:
    atomic_set(&stopped, True)
