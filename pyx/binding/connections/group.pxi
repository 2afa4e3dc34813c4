# The ranks of a job, and their collectives.
from libc.string cimport memcpy

from pyx.includes.group_api cimport *

import contextlib
import threading

import skiff._stores as _stores

cdef double JOINING_TIME = 300
cdef object memberships = weakref.WeakSet()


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
                        size_t room) noexcept with gil:
    cdef StoreCalls calls = <StoreCalls>context
    cdef bytes found
    try:
        found = _stores.read(calls.store, from_engine(key))[:room - 1]
    except BaseException as error:
        calls.error = error
        return -EINTR
    memcpy(value, PyBytes_AS_STRING(found), len(found) + 1)
    return 0


@cython.final
@cython.internal
cdef class Membership(Handle):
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
    for membership in list(memberships):
        membership.leave()
    return 0


@cython.final
cdef class Group:
    """One rank of `size`. Rank 0 listens at `address`, and the call returns when all have joined.

    Any setting may be given as a keyword.
    """
    cdef Membership membership
    cdef dict peers
    cdef readonly uint32_t rank, size
    cdef readonly bint closed
    cdef object __weakref__

    def __init__(self, rank, size, address, timeout=JOINING_TIME, **settings):
        size = bounded(size, "size", 1, SKIFF_MAX_RANKS)
        self.join(bounded(rank, "rank", 0, size - 1), size, to_engine(address, "the address"),
                  None, timeout, settings)

    @staticmethod
    def from_env(timeout=JOINING_TIME, **settings):
        """The group of all the processes that mpirun, srun or torchrun has started."""
        cdef Group group = Group.__new__(Group)
        group.join(0, 0, None, _stores.launchers_store(parse_timeout(timeout)), timeout, settings)
        return group

    @staticmethod
    def from_store(store, rank, size, timeout=JOINING_TIME, *, address=None, **settings):
        """The ranks meet through a store with the `set`, `get` and `check` of PyTorch's.

        Rank 0 listens at `address`, or else on a free port of every interface.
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
        cdef Membership membership = Membership.__new__(Membership)
        cdef StoreCalls calls = StoreCalls.__new__(StoreCalls)
        cdef skiff_store callbacks = skiff_store(sizeof(skiff_store), set_in_store, get_from_store,
                                                 <void*>calls)
        cdef skiff_group_spec spec
        cdef int code
        if self.membership is not None:
            raise TypeError("a Group joins once; make another")
        spec.size, spec.rank, spec.ranks, spec.settings = sizeof(spec), rank, size, chosen.handle
        spec.address = NULL if address is None else PyBytes_AS_STRING(address)
        spec.interrupted, spec.context = is_interrupted, &membership.interruptions
        calls.store, spec.store = store, NULL if store is None else &callbacks
        membership.interruptions.main_thread = threading.main_thread().ident
        with nogil:
            code = skiff_group_join(&spec, seconds, &membership.handle)
        if calls.error is not None:
            raise calls.error
        check_group(code)
        self.membership, self.peers = membership, {}
        self.rank = skiff_group_rank(membership.handle)
        self.size = skiff_group_size(membership.handle)
        memberships.add(membership)
        return watch_for_exit()

    cdef inline skiff_group* handle(self) noexcept:
        return NULL if self.membership is None else self.membership.handle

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
        cdef Local local
        _kept = local_array(data, stream, &local)
        require_contiguous(&local, "a collective's array")
        if not local.is_writable and local.place == NULL and (
                call.kind == SKIFF_BROADCAST and call.root == self.rank):
            _kept = local_array(np.array(_kept), None, &local)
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
            note_change(_kept)
        self.run(call, timeout)
        return data

    def barrier(self, timeout=None):
        """Returns once every rank has called it."""
        cdef skiff_collective call = collective(SKIFF_BARRIER)
        self.run(&call, timeout)

    def broadcast(self, array, root=0, *, stream=None, timeout=None):
        """Copies the root's array into every other rank's, and returns it."""
        cdef skiff_collective call = collective(SKIFF_BROADCAST)
        call.root = bounded(root, "root", 0, self.size - 1)
        return self.run_on(&call, array, stream, timeout)

    def allgather(self, array, *, stream=None, timeout=None):
        """The first axis has an equal part for each rank. Fills in the others', and returns it."""
        cdef skiff_collective call = collective(SKIFF_ALLGATHER)
        return self.run_on(&call, array, stream, timeout)

    def allreduce(self, array, op="sum", *, stream=None, timeout=None):
        """Combines all ranks' arrays into each, with the same bits everywhere, and returns it."""
        cdef skiff_collective call = collective(SKIFF_ALLREDUCE)
        call.op = parse_operation(op)
        return self.run_on(&call, array, stream, timeout)

    async def barrier_async(self, timeout=None):
        await _on_a_thread(self, lambda: self.barrier(timeout))

    async def broadcast_async(self, array, root=0, *, stream=None, timeout=None):
        return await _on_a_thread(
            self, lambda: self.broadcast(array, root, stream=stream, timeout=timeout))

    async def allgather_async(self, array, *, stream=None, timeout=None):
        return await _on_a_thread(
            self, lambda: self.allgather(array, stream=stream, timeout=timeout))

    async def allreduce_async(self, array, op="sum", *, stream=None, timeout=None):
        return await _on_a_thread(
            self, lambda: self.allreduce(array, op, stream=stream, timeout=timeout))

    def peer(self, rank, timeout=None):
        """The `Endpoint` whose other end is that rank's `peer(self.rank)`."""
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
            endpoint.lender, endpoint.handle = self.membership, link
            if self.peers.setdefault(other, endpoint) is endpoint:
                mark_open(endpoint)
        return self.peers[other]

    def stats(self):
        """`Endpoint.stats`, summed over the `connections` that collectives have opened."""
        cdef skiff_counters counters
        counters.size = sizeof(counters)
        connections = check(skiff_group_stats(self.handle(), &counters))
        return counts_of(counters) | {"connections": connections}

    def close(self):
        """Closes the peers, and leaves. Other ranks still finish the calls that we have."""
        self.closed = True
        if self.membership is None:  # it never joined
            return
        with contextlib.ExitStack() as closings:  # each takes place, whichever fail
            closings.callback(self.membership.leave)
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


def _make_calls(calls):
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


cdef object calls_of(Membership membership):
    """An executor would hold up the exit, and take no work once the main thread has ended."""
    if membership.caller is None or not membership.caller.is_alive():  # as after a fork
        from queue import SimpleQueue
        membership.calls = calls = SimpleQueue()
        weakref.finalize(membership, calls.put, None).atexit = False
        membership.caller = threading.Thread(None, _make_calls, "skiff-group", [calls], daemon=True)
        membership.caller.start()
    return membership.calls


async def _on_a_thread(Group group, call):
    """One thread makes a group's calls, so that overlapping ones keep their order on every rank."""
    cdef Membership membership = group.membership
    if membership is None or membership.has_left:
        return call()  # which fails at once
    asyncio = load_asyncio()
    loop = asyncio.get_running_loop()
    ended = loop.create_future()
    calls_of(membership).put(lambda: _call_and_report(call, loop, ended))
    try:
        result, error = await asyncio.shield(ended)
    except asyncio.CancelledError:
        # The array is the caller's again only when the thread has given up.
        atomic_add(&membership.interruptions.cancellations, 1)
        while not ended.done():
            try:
                await asyncio.wait([ended])
            except asyncio.CancelledError:
                pass
        atomic_add(&membership.interruptions.cancellations, -1)
        raise
    if error is None:
        return result
    try:
        raise error
    finally:
        error = ended = None  # or its traceback would keep the group in a cycle
