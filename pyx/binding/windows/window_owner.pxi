# What listeners and endpoints share: they own windows, and close when collected or at exit.


@cython.internal
@cython.no_gc_clear
cdef class Owner(Handle):
    cdef set windows
    cdef dict watches  # the Watch of each event loop that has a task waiting here
    cdef bint is_closed

    def __cinit__(self):
        self.windows = set()
        self.watches = {}
        self.is_closed = True  # until it has a handle

    def __del__(self):
        if not self.is_closed:
            close_implicitly([self])

    @property
    def closed(self):
        """Whether `close` has been called."""
        return self.is_closed

    def register(self, array, name, access="r", *, stream=None):
        """Lets peers reach `array` in place, under `name`. `access` is "r", "w" or "rw".

        On a device, each of their operations first waits for the work queued on `stream`.
        """
        return register_window(self, array, name, access, stream)

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback, /):
        leave_block(self, error)

    async def __aenter__(self):
        return self

    async def __aexit__(self, kind, error, traceback, /):
        try:
            await self.close_async(closing_time_after(error))
        except Exception as failure:
            if error is None:
                raise
            note_failed_close(error, failure, type(self).__name__.lower())


cdef int mark_open(Owner owner) except -1:
    owner.is_closed = False
    open_owners[id(owner)] = owner
    return watch_for_exit()


cdef int mark_closed(Owner owner) except -1:
    """Follows the engine's shutdown."""
    owner.is_closed = True
    open_owners.pop(id(owner), None)
    owner.windows.clear()
    if isinstance(owner, Endpoint):
        collect(<Endpoint>owner)
    wake_tasks(owner)
    drop_released()
    return 0
