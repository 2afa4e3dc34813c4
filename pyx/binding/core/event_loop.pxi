# Awaitable waits. The engine signals an eventfd that the running loop reads, and the waiting tasks
# then check again, so no thread is involved.

cdef struct Wakeup:
    int descriptor
    int64_t is_signalled


cdef void signal_wakeup(void* context, unsigned _state) noexcept nogil:
    <void>_state
    cdef Wakeup* wakeup = <Wakeup*>context
    if not atomic_swap(&wakeup.is_signalled, 1):
        eventfd_write(wakeup.descriptor, 1)


@cython.final
@cython.internal
cdef class Watch:
    """One loop's watch on one endpoint or listener. It lasts while a task waits there."""
    cdef Wakeup wakeup
    cdef skiff_watcher* watcher
    cdef object loop
    cdef dict waiters  # each future, and the Pending or the Call that it waits for, or None
    cdef Py_ssize_t tasks

    def __cinit__(self, loop):
        self.wakeup.descriptor = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)
        if self.wakeup.descriptor < 0:
            raise descriptor_error()
        self.loop = loop
        self.waiters = {}

    def __dealloc__(self):
        self.stop()

    cdef void stop(self) noexcept:
        if self.watcher != NULL:
            skiff_unwatch(self.watcher)
            self.watcher = NULL
        if self.wakeup.descriptor >= 0:
            close_descriptor(self.wakeup.descriptor)
            self.wakeup.descriptor = -1

    def wake_waiters(self):
        cdef uint64_t count
        eventfd_read(self.wakeup.descriptor, &count)
        atomic_set(&self.wakeup.is_signalled, 0)
        # Waking only the requests that have ended keeps a gather of thousands cheap.
        due = [future for future, subject in self.waiters.items() if may_have_ended(subject)]
        for future in due:
            _wake(future)


cdef inline bint may_have_ended(object subject) noexcept:
    if type(subject) is Pending:
        return (<Pending>subject).has_ended()
    return subject is None or (<Call>subject).poll()


def _wake(future):
    if not future.done():
        future.set_result(None)


cdef object load_asyncio():
    import asyncio  # here, to keep `import skiff` cheap
    return asyncio


cdef object run_now(object coroutine):
    """The result of a coroutine that blocks and never suspends, and so needs no event loop."""
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return stop.value


def _start_in_thread(function, *arguments):
    """Returns a concurrent.futures.Future."""
    import concurrent.futures

    def run():
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(function(*arguments))
            except BaseException as error:
                future.set_exception(error)

    future = concurrent.futures.Future()
    try:
        threading.Thread(target=run, name="skiff-call", daemon=True).start()
    except RuntimeError:  # by then some releases of Python start no thread at all
        run()
    return future


async def in_thread(function, *arguments):
    """As asyncio.to_thread, whose executor refuses work once the main thread has ended."""
    return await load_asyncio().wrap_future(_start_in_thread(function, *arguments))


cdef int wake_tasks(WindowOwner owner) except -1:
    """Makes each task that waits on `owner` check again, and forgets loops that were abandoned."""
    cdef Watch watch
    for watch in list(owner.watches.values()):
        if watch.loop.is_closed():
            owner.watches.pop(watch.loop, None)
            watch.stop()
        elif watch.watcher != NULL:
            signal_wakeup(&watch.wakeup, 0)


cdef Watch acquire_watch(WindowOwner owner, object loop):
    cdef Watch watch = owner.watches.get(loop)
    if watch is None:
        wake_tasks(owner)
        watch = Watch(loop)
        if isinstance(owner, Listener):
            check(skiff_listener_watch((<Listener>owner).handle, signal_wakeup, &watch.wakeup,
                                       &watch.watcher))
        else:
            check(skiff_watch((<Endpoint>owner).handle, SKIFF_WATCH_WAITING, signal_wakeup,
                              &watch.wakeup, &watch.watcher))
        loop.add_reader(watch.wakeup.descriptor, watch.wake_waiters)
        owner.watches[loop] = watch
    watch.tasks += 1
    return watch


cdef int release_watch(WindowOwner owner, Watch watch) except -1:
    watch.tasks -= 1
    if watch.tasks == 0 and owner.watches.pop(watch.loop, None) is not None:
        watch.loop.remove_reader(watch.wakeup.descriptor)
        watch.stop()


async def _wait_until(WindowOwner owner, attempt, double timeout, subject=None):
    """Calls `attempt`, which must not block, until its result is true or time is up.

    Returns the last result. Nothing is awaited after it, so a cancellation cannot lose it.
    """
    result = attempt()
    if result or timeout == 0:
        return result
    cdef double deadline = deadline_after(timeout)
    loop = load_asyncio().get_running_loop()
    cdef Watch watch = acquire_watch(owner, loop)
    try:
        while not result and timeout > 0:
            future = loop.create_future()
            timer = None if isinf(timeout) else loop.call_later(timeout, _wake, future)
            watch.waiters[future] = subject
            try:
                await future
            finally:
                watch.waiters.pop(future, None)
                if timer is not None:
                    timer.cancel()
            result = attempt()
            timeout = time_left(deadline)
        return result
    finally:
        release_watch(owner, watch)
