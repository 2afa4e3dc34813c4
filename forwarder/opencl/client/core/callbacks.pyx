"""Runs the program's callbacks on a separate thread, so that they may block or call OpenCL."""
from libc.stdlib cimport free, malloc
from libc.string cimport strdup

from forwarder.opencl.client.core.events cimport event_report
from forwarder.opencl.client.core.objects cimport (
    driver_lock, driver_unlock, driver_wait, drop, hold,
)
from forwarder.opencl.client.core.types cimport Event, Object
from pyx.includes.atomic cimport atomic_get, atomic_set
from pyx.includes.linux cimport pthread_cond_broadcast, pthread_cond_t
from pyx.includes.opencl cimport KIND_EVENT
from pyx.includes.threads cimport thread_spawn

ctypedef void (*OnStatus)(void* event, int status, void* data) noexcept nogil
ctypedef void (*OnDestroy)(void* object, void* data) noexcept nogil
ctypedef void (*OnError)(const char* text, const void* details, size_t size,
                         void* data) noexcept nogil

cdef pthread_cond_t queued
cdef Callback* oldest
cdef Callback* newest
cdef bint running, stopped
cdef Context* contexts


cdef Callback* callback_new(void* object, void* function, void* data) noexcept nogil:
    cdef Callback* callback = <Callback*>malloc(sizeof(Callback))
    if callback != NULL:
        callback[0] = Callback(NULL, <Object*>object, function, data, 0, NULL)
    return callback


cdef void callback_run(Callback* callback) noexcept nogil:
    cdef bint of_event = callback.object.kind == KIND_EVENT
    if of_event and callback.status < 0:
        event_report(<Event*>callback.object)
    driver_unlock()
    if callback.text != NULL:
        (<OnError>callback.function)(callback.text, NULL, 0, callback.data)
    elif of_event:
        (<OnStatus>callback.function)(callback.object, callback.status, callback.data)
    else:
        (<OnDestroy>callback.function)(callback.object, callback.data)
    driver_lock()
    free(callback.text)
    free(callback)


cdef void* callback_thread(void* unused) noexcept nogil:
    global oldest
    driver_lock()
    while not atomic_get(&stopped):
        if oldest == NULL:
            driver_wait(&queued)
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
        running = running or thread_spawn("opencl-callback", callback_thread, NULL) == 0
        pthread_cond_broadcast(&queued)


cdef void callbacks_stop() noexcept nogil:
    atomic_set(&stopped, True)


cdef void contexts_add(Context* context) noexcept nogil:
    global contexts
    context.next, contexts = contexts, context


cdef void contexts_remove(Context* context) noexcept nogil:
    cdef Context** link = &contexts
    while link[0] != context:
        link = &link[0].next
    link[0] = context.next


cdef void contexts_notify(const Node* node, const char* text) noexcept nogil:
    cdef Context* context = contexts
    cdef Callback* callback
    while context != NULL:
        callback = NULL
        if context.notify != NULL and context.nodes & node.bit and context.head.references:
            callback = callback_new(context, context.notify, context.notify_data)
        if callback != NULL:
            callback.text = strdup(text)
            if callback.text != NULL:
                callback_defer(callback)
            else:
                free(callback)
        context = context.next
