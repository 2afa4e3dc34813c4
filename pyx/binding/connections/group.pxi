# The ranks of a job, and their collectives.
from pyx.includes.group_api cimport *

import contextlib

import skiff._stores as _stores

cdef double JOIN_TIMEOUT = 300
cdef object open_groups = weakref.WeakSet()


cdef extern from "Python.h":
    int check_signals "PyErr_CheckSignals"()  # leaves a handler's exception for our caller


cdef extern from "<pthread.h>" nogil:
    unsigned long pthread_self()

cdef struct Interruptions:
    int cancellations
    unsigned long main_thread


cdef int is_interrupted(void* context) noexcept nogil:
    """Only the main thread runs handlers, and a daemon thread must not ask for the GIL at exit."""
    cdef Interruptions* interruptions = <Interruptions*>context
    if atomic_get(&interruptions.cancellations) > 0:
        return True
    if pthread_self() != interruptions.main_thread:
        return False
    with gil:
        return check_signals() < 0


cdef inline double engine_timeout(double seconds) noexcept:
    return SKIFF_FOREVER if isinf(seconds) else seconds


cdef inline int check_group(int code) except -1:
    if code == -EINTR and PyErr_Occurred() != NULL:
        return -1
    return check(code)


@cython.final
@cython.internal
cdef class StoreCalls:
    """Lets the engine call a Python store, and keeps the exception that it cannot carry."""
    cdef object store, error


cdef int set_in_store(void* context, const char* key, const char* value) noexcept with gil:
    cdef StoreCalls calls = <StoreCalls>context
    if calls.error is not None or PyErr_Occurred() != NULL:
        return -EINTR
    try:
        calls.store.set(from_engine(key), from_engine(value))
    except BaseException as error:
        calls.error = error
        return -EINTR
    return 0


cdef int get_from_store(void* context, const char* key, char* value,
                        size_t capacity) noexcept with gil:
    cdef StoreCalls calls = <StoreCalls>context
    cdef bytes found
    try:
        found = _stores.read(calls.store, from_engine(key))[:capacity - 1]
    except BaseException as error:
        calls.error = error
        return -EINTR
    memcpy(value, PyBytes_AS_STRING(found), len(found) + 1)
    return 0


@cython.final
@cython.internal
cdef class GroupHandle(Handle):
    """The engine's group, which the endpoints from `Group.peer` keep alive too."""
    cdef skiff_group* handle
    cdef Interruptions interruptions
    cdef object calls  # the queue of the thread that makes the awaitable forms' calls
    cdef object caller
    cdef bint has_left

    def __dealloc__(self):
        with nogil:
            skiff_group_close(self.handle)

    def leave(self):
        self.has_left = True
        with nogil:
            skiff_group_shutdown(self.handle)


cdef int leave_all_groups() except -1:
    for engine_group in list(open_groups):
        engine_group.leave()


@cython.final
cdef class Group:
    """The processes of one job, and their collectives. Making one returns when all have joined.

    Every rank makes the same collective calls in the same order, one at a time. Their arrays are
    C-contiguous, on the host or on a device, and are changed in place. A group is a context
    manager.

    Args:
        rank: This process's number, from 0.
        size: The number of ranks, up to 65,536.
        address: Where rank 0 listens, as "host:port".
        timeout: The seconds to wait for all ranks, or None for no limit. The default is 300.
        **settings: Any of Skiff's settings.
    """
    cdef GroupHandle engine_group
    cdef dict peers
    cdef readonly uint32_t rank
    """This process's number, from 0."""
    cdef readonly uint32_t size
    """The number of ranks."""
    cdef readonly bint closed
    """Whether this rank has closed the group."""
    cdef object __weakref__

    def __init__(self, rank, size, address, timeout=JOIN_TIMEOUT, **settings):
        size = bounded(size, "size", 1, SKIFF_MAX_RANKS)
        self.join(bounded(rank, "rank", 0, size - 1), size, to_engine(address, "the address"),
                  None, timeout, settings)

    @staticmethod
    def from_env(timeout=JOIN_TIMEOUT, **settings):
        """Joins the group of all the processes that mpirun, srun or torchrun has started.

        Args:
            timeout: The seconds to wait for all ranks, or None for no limit. The default is 300.
            **settings: Any of Skiff's settings.
        """
        cdef Group group = Group.__new__(Group)
        group.join(0, 0, None, _stores.launcher_store(parse_timeout(timeout)), timeout, settings)
        return group

    @staticmethod
    def from_store(store, rank, size, timeout=JOIN_TIMEOUT, *, address=None, **settings):
        """Joins a group whose ranks find rank 0 through a key-value store.

        Args:
            store: Any object with the `set`, `get` and `check` of `torch.distributed.Store`.
            rank: This process's number, from 0.
            size: The number of ranks.
            timeout: The seconds to wait for all ranks, or None for no limit. The default is 300.
            address: Where rank 0 listens. The default is a free port of every interface.
            **settings: Any of Skiff's settings.
        """
        cdef Group group = Group.__new__(Group)
        size = bounded(size, "size", 1, SKIFF_MAX_RANKS)
        group.join(bounded(rank, "rank", 0, size - 1), size,
                   None if address is None else to_engine(address, "the address"),
                   _stores.checked(store), timeout, settings)
        return group

    cdef int join(self, uint32_t rank, uint32_t size, bytes address, object store, object timeout,
                  dict settings) except -1:
        cdef double seconds = engine_timeout(parse_timeout(timeout))
        cdef Settings chosen = Settings(settings)
        cdef GroupHandle engine_group = GroupHandle.__new__(GroupHandle)
        cdef StoreCalls calls = StoreCalls.__new__(StoreCalls)
        cdef skiff_store callbacks = skiff_store(sizeof(skiff_store), set_in_store, get_from_store,
                                                 <void*>calls)
        cdef skiff_group_spec spec
        cdef int code
        if self.engine_group is not None:
            raise TypeError("a Group joins once; make another")
        spec.size, spec.rank, spec.ranks, spec.settings = sizeof(spec), rank, size, chosen.handle
        spec.address = NULL if address is None else PyBytes_AS_STRING(address)
        spec.interrupted, spec.context = is_interrupted, &engine_group.interruptions
        calls.store, spec.store = store, NULL if store is None else &callbacks
        engine_group.interruptions.main_thread = threading.main_thread().ident
        with nogil:
            code = skiff_group_join(&spec, seconds, &engine_group.handle)
        if calls.error is not None:
            raise calls.error
        check_group(code)
        self.engine_group, self.peers = engine_group, {}
        self.rank = skiff_group_rank(engine_group.handle)
        self.size = skiff_group_size(engine_group.handle)
        open_groups.add(engine_group)
        return watch_for_exit()

    cdef inline skiff_group* handle(self) noexcept:
        return NULL if self.engine_group is None else self.engine_group.handle

    def __repr__(self):
        return f"<skiff.Group rank {self.rank} of {self.size}{' closed' if self.closed else ''}>"

    cdef int run(self, skiff_collective* call, object timeout) except -1:
        cdef double seconds = engine_timeout(parse_timeout(timeout))
        cdef skiff_group* handle = self.handle()
        cdef int code
        with nogil:
            code = skiff_group_run(handle, call, seconds)
        return check_group(code)

    cdef object run_on(self, skiff_collective* call, object data, object stream, object timeout):
        cdef LocalArray local
        _in_use = local_array(data, stream, &local)
        require_contiguous(&local, "a collective's array")
        if not local.is_writable and local.place == NULL and (
                call.kind == SKIFF_BROADCAST and call.root == self.rank):
            _in_use = local_array(np.array(_in_use), None, &local)
        if not local.is_writable:
            raise ValueError("a collective works in place, and the array is read-only; pass a copy")
        call.data, call.length, call.place = local.data, bytes_of(&local), local.place
        call.ndim, call.shape = local.axes.ndim, <const uint64_t*>local.axes.shape
        call.type = element_type_of(<cnp.dtype>local.dtype)
        if call.type == SKIFF_BYTES:
            label = _dtypes.label(<cnp.dtype>local.dtype)
            if call.kind == SKIFF_ALLREDUCE:
                raise TypeError(
                    f"allreduce takes integers and floats in native byte order, not {label}; "
                    "convert the array, or view it as one of those"
                )
            text = to_engine(label, "a dtype")
            call.dtype = text
        if call.kind == SKIFF_ALLGATHER and (call.ndim == 0 or call.shape[0] % self.size):
            raise ValueError(
                f"allgather needs a first axis with an equal part for each of {self.size} ranks, "
                f"and the array's shape is {shape_tuple(local.axes.ndim, local.axes.shape)}"
            )
        if call.kind != SKIFF_BROADCAST or call.root != self.rank:
            note_change(_in_use)
        self.run(call, timeout)
        return data

    def barrier(self, timeout=None):
        """Returns once every rank has called it."""
        cdef skiff_collective call = collective(SKIFF_BARRIER)
        self.run(&call, timeout)

    def broadcast(self, array, root=0, *, stream=None, timeout=None):
        """Copies the root's array into that of every other rank, and returns `array`.

        Args:
            array: An array of any dtype, with the same shape on every rank.
            root: The rank whose array is copied.
            stream: For an array on a device, the stream or queue whose work comes first.
            timeout: The seconds to wait, or None to wait while the other ranks live.
        """
        cdef skiff_collective call = collective(SKIFF_BROADCAST)
        call.root = bounded(root, "root", 0, self.size - 1)
        return self.run_on(&call, array, stream, timeout)

    def allgather(self, array, *, stream=None, timeout=None):
        """Fills in the other ranks' parts of `array`, and returns it.

        Args:
            array: An array of any dtype, whose first axis has an equal part for each rank. Fill in
                this rank's part first.
            stream: For an array on a device, the stream or queue whose work comes first.
            timeout: The seconds to wait, or None to wait while the other ranks live.
        """
        cdef skiff_collective call = collective(SKIFF_ALLGATHER)
        return self.run_on(&call, array, stream, timeout)

    def allreduce(self, array, op="sum", *, stream=None, timeout=None):
        """Combines all ranks' arrays into each, with the same bits everywhere, and returns `array`.

        Args:
            array: An array of integers or floats.
            op: "sum", "prod", "min" or "max".
            stream: For an array on a device, the stream or queue whose work comes first.
            timeout: The seconds to wait, or None to wait while the other ranks live.
        """
        cdef skiff_collective call = collective(SKIFF_ALLREDUCE)
        call.op = parse_operation(op)
        return self.run_on(&call, array, stream, timeout)

    async def barrier_async(self, timeout=None):
        """The awaitable form of `barrier`."""
        await _on_a_thread(self, lambda: self.barrier(timeout))

    async def broadcast_async(self, array, root=0, *, stream=None, timeout=None):
        """The awaitable form of `broadcast`."""
        return await _on_a_thread(
            self, lambda: self.broadcast(array, root, stream=stream, timeout=timeout))

    async def allgather_async(self, array, *, stream=None, timeout=None):
        """The awaitable form of `allgather`."""
        return await _on_a_thread(
            self, lambda: self.allgather(array, stream=stream, timeout=timeout))

    async def allreduce_async(self, array, op="sum", *, stream=None, timeout=None):
        """The awaitable form of `allreduce`."""
        return await _on_a_thread(
            self, lambda: self.allreduce(array, op, stream=stream, timeout=timeout))

    def peer(self, rank, timeout=None):
        """Returns the `Endpoint` whose other end is that rank's `peer(self.rank)`.

        It is for the program's own windows and messages. Collectives never use it.
        """
        cdef double seconds = engine_timeout(parse_timeout(timeout))
        cdef uint32_t other = bounded(rank, "rank", 0, self.size - 1)
        cdef skiff_group* handle = self.handle()
        cdef skiff_endpoint* link = NULL
        cdef Endpoint endpoint
        cdef int code
        with nogil:
            code = skiff_group_peer(handle, other, seconds, &link)
        check_group(code)
        if other not in self.peers:
            endpoint = Endpoint.__new__(Endpoint)
            endpoint.group, endpoint.handle = self.engine_group, link
            if self.peers.setdefault(other, endpoint) is endpoint:
                mark_open(endpoint)
        return self.peers[other]

    def stats(self):
        """Returns `Endpoint.stats`, summed over the `connections` that collectives have opened."""
        cdef skiff_counters counters
        counters.size = sizeof(counters)
        connections = check(skiff_group_stats(self.handle(), &counters))
        return counts_of(counters) | {"connections": connections}

    def close(self):
        """Closes the endpoints from `peer`, and leaves the group.

        The other ranks still finish the collectives that this rank has finished.
        """
        self.closed = True
        if self.engine_group is None:  # it never joined
            return
        with contextlib.ExitStack() as closings:  # each takes place, whichever fail
            closings.callback(self.engine_group.leave)
            for endpoint in list(self.peers.values()):
                closings.callback(endpoint.close)

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback, /):
        try:
            self.close()
        except Exception as failure:
            if error is None:
                raise
            note_failed_close(error, failure)


cdef inline skiff_collective collective(uint32_t kind) noexcept:
    return skiff_collective(sizeof(skiff_collective), kind, 0, 0, 0, NULL, 0, NULL, 0, NULL, NULL)


def _run_calls(calls):
    for call in iter(calls.get, None):
        call()
        del call  # it refers to the group, which may now be collected


def _call_and_report(call, loop, ended):
    try:
        outcome = call(), None
    except BaseException as error:
        outcome = None, error
    try:
        loop.call_soon_threadsafe(ended.set_result, outcome)
    except RuntimeError:  # the loop has been closed
        pass


cdef object call_queue_of(GroupHandle engine_group):
    """An executor would hold up the exit, and take no work once the main thread has ended."""
    if engine_group.caller is None or not engine_group.caller.is_alive():  # as after a fork
        from queue import SimpleQueue
        engine_group.calls = calls = SimpleQueue()
        weakref.finalize(engine_group, calls.put, None).atexit = False
        engine_group.caller = threading.Thread(None, _run_calls, "skiff-group-async", [calls],
                                               daemon=True)
        engine_group.caller.start()
    return engine_group.calls


async def _on_a_thread(Group group, call):
    """One thread makes a group's calls, so that overlapping ones keep their order on every rank."""
    cdef GroupHandle engine_group = group.engine_group
    if engine_group is None or engine_group.has_left:
        return call()  # which fails at once
    asyncio = load_asyncio()
    loop = asyncio.get_running_loop()
    ended = loop.create_future()
    call_queue_of(engine_group).put(lambda: _call_and_report(call, loop, ended))
    try:
        result, error = await asyncio.shield(ended)
    except asyncio.CancelledError:
        # The array is the caller's again only when the thread has given up.
        atomic_add(&engine_group.interruptions.cancellations, 1)
        while not ended.done():
            try:
                await asyncio.wait([ended])
            except asyncio.CancelledError:
                pass
        atomic_add(&engine_group.interruptions.cancellations, -1)
        raise
    if error is None:
        return result
    try:
        raise error
    finally:
        error = ended = None  # or its traceback would keep the group in a cycle
