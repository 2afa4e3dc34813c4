"""Makes a CUDA stream wait for a window's notification."""
from libc.errno cimport EINTR, ESTALE, ETIMEDOUT
from libc.stdlib cimport calloc, free

from pyx.base.errors cimport fail, fail_memory
from pyx.base.system cimport deadline_after
from pyx.base.thread_pool cimport thread_pool_run
from pyx.engine.api.notifications cimport notification_take
from pyx.engine.core.endpoint cimport endpoint_error
from pyx.engine.core.failure cimport (
    endpoint_note_enqueued, failure_keep, failure_take, wait_failure_of,
)
from pyx.engine.core.locks cimport endpoint_lock, endpoint_unlock
from pyx.engine.core.references cimport window_check, window_unreference
from pyx.engine.core.tags cimport notifications_unread
from pyx.engine.core.types cimport Window
from pyx.includes.api cimport skiff_window
from pyx.includes.atomic cimport atomic_add, atomic_get, atomic_set, atomic_set_pointer
from pyx.includes.threads cimport now
from pyx.memory.cuda.context cimport is_cuda
from pyx.memory.cuda.enqueued cimport (
    Enqueued, enqueued_drop, enqueued_finish, enqueued_init, enqueued_launch,
)

cdef const double SLICE = 0.05  # seconds, after which it looks whether another waiter took one

cdef struct EnqueuedWait:
    Enqueued call
    Window* window  # referenced
    double timeout
    int is_counted  # in the window's `enqueued_waits`


cdef void finish(EnqueuedWait* wait, int result) noexcept nogil:
    if result == -ETIMEDOUT:
        fail(ETIMEDOUT, "no notification came within its timeout")
    if result < 0:
        failure_keep(wait_failure_of(wait.window), result, "wait")
    atomic_set(&wait.call.count_seen, -1)
    enqueued_finish(&wait.call)


cdef void wait_for_stream(void* context, int unused) noexcept nogil:
    cdef EnqueuedWait* wait = <EnqueuedWait*>context
    cdef double deadline = deadline_after(wait.timeout)
    cdef int result = -EINTR
    while result == -EINTR or (result == -ETIMEDOUT and now() < deadline):
        atomic_set(&wait.call.count_seen, atomic_get(&wait.window.notifications.taken))
        result = notification_take(wait.window, NULL, NULL, min(deadline, now() + SLICE), NULL)
    finish(wait, result)


cdef void reached(Enqueued* call, int result) noexcept nogil:
    cdef EnqueuedWait* wait = <EnqueuedWait*>call
    if result == 0 and notifications_unread(&wait.window.notifications) > 0:
        if notification_take(wait.window, NULL, NULL, 0, NULL) == 0:
            finish(wait, 0)
            return
    result = result or thread_pool_run(wait_for_stream, wait, 0)
    if result < 0:
        finish(wait, result)


cdef void destroy(Enqueued* call) noexcept nogil:
    cdef Window* window = (<EnqueuedWait*>call).window
    atomic_add(&window.enqueued_waits, -(<EnqueuedWait*>call).is_counted)
    window_unreference(window)
    free(call)


cdef int check_waitable(Window* window) noexcept nogil:
    cdef int result = failure_take(wait_failure_of(window))
    if result == 0 and atomic_get(&window.deregistered):
        return fail(ESTALE, "the window is closed")
    if (result == 0 and window.endpoint != NULL and atomic_get(&window.endpoint.error)
            and notifications_unread(&window.notifications) == 0):
        endpoint_lock(window.endpoint)
        result = endpoint_error(window.endpoint)
        endpoint_unlock(window.endpoint)
    return result


cdef public int skiff_window_enqueue_wait(skiff_window* handle, void* stream,
                                          double timeout) noexcept nogil:
    cdef Window* window = <Window*>handle
    cdef int result = window_check(window) or check_waitable(window)
    if result < 0:
        return result
    cdef EnqueuedWait* wait = <EnqueuedWait*>calloc(1, sizeof(EnqueuedWait))
    if wait == NULL:
        return fail_memory()
    cdef Enqueued* call = &wait.call
    atomic_add(&window.references, 1)
    wait.window, wait.timeout = window, timeout
    call.reached, call.destroy, call.references, call.holds_stream = reached, destroy, 1, True
    call.awaited_count, call.count_seen = &window.notifications.arrived, -1
    if window.endpoint != NULL:
        endpoint_note_enqueued(window.endpoint)
    device = window.start.device if is_cuda(window.start.device) else NULL
    settings = window.endpoint.settings if window.endpoint != NULL else window.listener.settings
    result = enqueued_init(call, device, stream, settings)
    if result == 0 and call.graph == NULL:
        wait.is_counted = 1
        atomic_set_pointer(&window.wait_stream, stream)
        atomic_add(&window.enqueued_waits, 1)
    result = result or enqueued_launch(call)
    enqueued_drop(call)
    return result
