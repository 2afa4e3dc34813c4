# What listeners and endpoints share: they own windows, and close when collected or at exit.


@cython.internal
@cython.no_gc_clear
cdef class WindowOwner(Handle):
    """What a `Listener` and an `Endpoint` have in common."""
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
        """Whether this side has closed it. A lost peer shows as a `ConnectionError` instead."""
        return self.is_closed

    def register(self, array, name, access="r", *, stream=None):
        """Lets peers reach an array in place, and returns its `Window`.

        A listener's window serves every peer, and an endpoint's only that endpoint's peer. The
        window keeps the array alive, and stays open until it or its owner is closed.

        Args:
            array: A C-contiguous array, on the host or on a device.
            name: The name by which peers find it, of 1 to 255 bytes.
            access: What peers may do: "r", "w" or "rw".
            stream: For an array on a device, the stream or queue whose work each of the peers'
                operations waits for.

        Raises:
            ValueError: The name is taken, the array is not contiguous, or it is read-only and
                `access` has "w".
            TypeError: The array is of a kind that Skiff cannot use.
        """
        return register_windows(self, [prepare_window(self, array, name, access, stream, False)])[0]

    def register_all(self, arrays, name, access="r", *, stream=None):
        """Registers many arrays at once, and returns their `WindowSet`.

        Each becomes the window "NAME/KEY". Peers see all of them or none, through
        `Endpoint.windows`. If one cannot be registered, none is.

        Args:
            arrays: A mapping from text keys to arrays, such as a model's `state_dict()`. They may
                share memory, be transposed, or require grad.
            name: What the windows' names start with.
            access: What peers may do: "r", "w" or "rw".
            stream: For arrays on a device, the stream or queue whose work each of the peers'
                operations waits for.

        Raises:
            ValueError: A name is taken or too long, the mapping is empty, or an array has gaps
                between its elements.
            TypeError: A key is not text, or an array is of a kind that Skiff cannot use.
        """
        return register_set(self, arrays, name, access, stream)

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback, /):
        exit_block(self, error)

    async def __aenter__(self):
        return self

    async def __aexit__(self, kind, error, traceback, /):
        try:
            await self.close_async(close_timeout_after(error))
        except Exception as failure:
            if error is None:
                raise
            note_failed_close(error, failure, type(self).__name__.lower())


cdef int mark_open(WindowOwner owner) except -1:
    owner.is_closed = False
    open_owners[id(owner)] = owner
    return watch_for_exit()


cdef int mark_closed(WindowOwner owner) except -1:
    """Follows the engine's shutdown."""
    owner.is_closed = True
    open_owners.pop(id(owner), None)
    owner.windows.clear()
    if isinstance(owner, Endpoint):
        release_finished(<Endpoint>owner)
    wake_tasks(owner)
    drop_released()
