# Flushes and closes what is still open when the process exits.

cdef object open_owners = weakref.WeakValueDictionary()  # by id
cdef str EXIT_THREAD = "skiff-exit"
cdef object child_finalizer = None
cdef bint follows_forks = False


cdef list list_open_owners():
    """From a copy that is made in one step, since daemon threads may open and close more."""
    owners = [reference() for reference in open_owners.valuerefs()]
    return [owner for owner in owners if owner is not None]


def _close_at_exit():
    global exiting_thread
    exiting_thread = PyThread_get_thread_ident()
    try:
        close_implicitly(list_open_owners())
        leave_all_groups()
        uninstall_all()
    finally:
        stop_scheduling_drops()


cdef list other_threads():
    """Those that the process waits for before it exits."""
    return [thread for thread in threading.enumerate()
            if not thread.daemon and thread.is_alive() and thread is not threading.current_thread()
            and thread.name != EXIT_THREAD]


def _flush_after_threads():
    """It closes only what has failed, since a spawned child goes on to run atexit's handlers."""
    cdef Closer closer
    while threads := other_threads():
        threads[0].join()
    finish_posted_calls(INFINITY)
    closers = implicit_closers(list_open_owners())
    flush_all(closers)
    for closer in closers:
        if closer.state.result < 0:
            (<Endpoint>closer.subject).disconnect()
    with nogil:
        skiff_flush_all()


cdef int flush_on_a_thread() except -1:
    if EXIT_THREAD not in [thread.name for thread in threading.enumerate()]:
        threading.Thread(target=_flush_after_threads, name=EXIT_THREAD, daemon=False).start()


def _flush_in_child():
    """multiprocessing calls this before it joins the child's threads."""
    if other_threads():
        flush_on_a_thread()
    else:
        _flush_after_threads()


def _register_in_child(util):
    global child_finalizer
    child_finalizer = util.Finalize(None, _flush_in_child, exitpriority=-sys.maxsize)


cdef int watch_for_exit() except -1:
    """A child of multiprocessing runs its finalizers, but may skip atexit."""
    global follows_forks
    util = sys.modules.get("multiprocessing.util")
    if not hasattr(util, "Finalize"):  # another thread may be importing it
        return 0
    if not follows_forks:
        # A child forgets its finalizers as it starts, which is after it has imported __main__.
        follows_forks = True
        util.register_after_fork(util, _register_in_child)
    if util.process.parent_process() is None:
        return 0
    if child_finalizer is None or not child_finalizer.still_active():
        _register_in_child(util)
    thread = threading.current_thread()
    if util.is_exiting() and not thread.daemon and thread is not threading.main_thread():
        flush_on_a_thread()  # the finalizers have run, and the child now waits for this thread


atexit.register(_close_at_exit)
atexit.register(lambda: finish_posted_calls(INFINITY))  # it runs before the one above
