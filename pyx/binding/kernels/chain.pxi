# Several operations as one request, or as a triggered chain that the peer runs when notified.

cdef struct ChainWait:
    skiff_chain* chain
    uint64_t wanted
    int64_t runs


cdef int wait_for_runs(void* subject, double timeout) noexcept nogil:
    cdef ChainWait* progress = <ChainWait*>subject
    progress.runs = skiff_chain_wait(progress.chain, progress.wanted, timeout)
    return min(progress.runs, 0)


@cython.final
@cython.no_gc_clear
cdef class Chain(Prepared):
    """Steps that the peer runs in order, for one round trip. It comes from `Endpoint.chain`.

    Each method that adds a step returns the chain. The chain holds its arrays, and each run uses
    what they contain at that time; indexes, numbers and streams are fixed when the step is added.
    `leave` installs it at the peer as a triggered chain, which runs each time that a window there
    is notified. It is a context manager.
    """
    cdef skiff_chain* handle
    cdef tuple steps
    cdef bint is_triggered

    def __dealloc__(self):
        if self.handle != NULL:
            with nogil:
                skiff_chain_free(self.handle)

    def __repr__(self):
        state = " closed" if self.closed else " left" if self.is_triggered else ""
        return f"<skiff.Chain steps={len(self.steps)}{state}>"

    def write(self, window, data, at=..., *, local_at=..., op=None, scale=None, args=(),
              notify=False, tag=None, narrow=False, stream=None):
        """Adds a `RemoteWindow.write` to `window`. Each run sends what `data` holds then."""
        cdef Step step = Step.__new__(Step)
        cdef LocalArray local
        cdef RemoteWindow target = self.own(window)
        array = local_array(data, stream, &local)
        step.parts = array, plan_write(
            &step.plan, target, &local, at, local_at, op, scale, args, tag,
            write_flags(notify, narrow),
        )
        step.buffer = persistent_buffer(array)
        return self.add(step, (window, *args))

    def read(self, window, at=..., *, out=None, local_at=..., op=None, args=(), narrow=False,
             stream=None):
        """Adds a `RemoteWindow.read` of `window`. Without `out`, each run gives a new array."""
        step = read_step(self.own(window), at, out, local_at, op, args, stream, read_flags(narrow))
        return self.add(step, (window, *args))

    def batch(self, batch):
        """Adds a run of the transfers that `batch` has now. Its reads' results join the chain's."""
        cdef Step step = Step.__new__(Step)
        if type(batch) is not Batch:
            raise TypeError(f"this step takes a skiff.Batch, not {type(batch).__name__}")
        step.batch = (<Batch>batch).copy()
        begin_transfer(&step.plan.transfer, SKIFF_BATCH, 0)
        step.plan.transfer.batch = step.batch.handle
        return self.add(step, ())

    def launch(self, kernel, *args, count=None, group=None, shared_bytes=0):
        """Adds a run of `kernel`, with the arguments of `Kernel.post`."""
        cdef Step step = Step.__new__(Step)
        if type(kernel) is not Kernel:
            raise TypeError(f"launch takes a skiff.Kernel first, not {type(kernel).__name__}")
        step.parts = launch_call(kernel, self.endpoint, args, count, group, shared_bytes)
        plan_launch(&step.plan.transfer, step.parts, 0)
        return self.add(step, args)

    def notify(self, window, *, tag=None):
        """Adds a `RemoteWindow.notify` of `window`."""
        cdef Step step = Step.__new__(Step)
        plan_notify(&step.plan.transfer, self.own(window), tag, 0)
        return self.add(step, (window,))

    def wait(self, window):
        """Adds a step in which the peer takes one notification of its `window`.

        Only a triggered chain may have this step, and it must start with one.
        """
        cdef Step step = Step.__new__(Step)
        step.kind = STEP_WAIT
        plan_empty(&step.plan.transfer, self.own(window), 0, 0)
        return self.add(step, (window,))

    def forward(self, source, target, at=..., *, local_at=..., op=None, scale=None, args=(),
                notify=True, tag=None, narrow=False, address=None):
        """Adds a step in which the peer writes its own `source[local_at]` to `target[at]`.

        Only a triggered chain may have this step. The other arguments are those of
        `RemoteWindow.write`.

        Args:
            source: One of the peer's windows.
            target: The `RemoteWindow` of a third party's listener, or a `Window` of our own.
            address: Where the peer finds the third party, if not where we did.
        """
        step = forward_step(self.own(source), forward_target(self.endpoint, target), at, local_at,
                            op, scale, args, tag, write_flags(notify, narrow), address)
        return self.add(step, (source, target, *args))

    def leave(self, times=None, timeout=None):
        """Installs the chain at the peer as a triggered chain, and returns it.

        It goes on whether or not you keep the object. A second call replaces the first.

        Args:
            times: How often the peer runs it, or None for until it is closed.
            timeout: The seconds to wait for the peer to accept it, or None to wait while the peer
                lives.
        """
        cdef double seconds = parse_timeout(timeout)
        finish(self.start_install(times, SKIFF_AWAITED), seconds, "the peer to take a chain")
        return self

    async def leave_async(self, times=None, timeout=None):
        """The awaitable form of `leave`."""
        cdef double seconds = parse_timeout(timeout)
        pending = self.start_install(times, 0)
        await _finish(self.endpoint, pending, seconds, "the peer to take a chain")
        return self

    def join(self, times=None, timeout=None):
        """Waits until a triggered chain has run `times` times in all, or has ended.

        An error that ended the chain is raised here.

        Args:
            times: The number of runs to wait for, or None for its end.
            timeout: The seconds to wait, or None to wait while the peer lives. After it the chain
                goes on.

        Returns:
            How often it has run.

        Raises:
            ValueError: `leave` has not been called.
        """
        cdef ChainWait progress = self.wait_arguments(times)
        if not wait_until(wait_for_runs, &progress, parse_timeout(timeout)):
            raise timed_out("a triggered chain, which goes on")
        return progress.runs

    async def join_async(self, times=None, timeout=None):
        """The awaitable form of `join`."""
        cdef ChainWait progress = self.wait_arguments(times)
        if not await _wait_until(
            self.endpoint, lambda: succeeded(wait_for_runs(&progress, 0)), parse_timeout(timeout)
        ):
            raise timed_out("a triggered chain, which goes on")
        return progress.runs

    def close(self, timeout=None):
        """Lets go of the arrays. For a triggered chain, stops it after its present step and waits.

        Args:
            timeout: The seconds to wait, or None to wait while the peer lives.
        """
        cdef double seconds = parse_timeout(timeout)
        _steps = self.steps  # the present one still needs its windows
        if self.cancel() and not wait_until(wait_for_end, self.handle, seconds):
            raise timed_out("a recalled chain to end")

    async def close_async(self, timeout=None):
        """The awaitable form of `close`."""
        cdef double seconds = parse_timeout(timeout)
        _steps = self.steps
        if not self.cancel():
            return
        has_ended = await _wait_until(
            self.endpoint, lambda: wait_for_end(self.handle, 0) == 0, seconds
        )
        if not has_ended:
            raise timed_out("a recalled chain to end")

    def __exit__(self, kind, error, traceback, /):
        if error is None:
            self.close()
        else:
            self.cancel()

    cdef Chain add(self, Step step, tuple operands):
        self.require_open()
        step.allocations = allocations_of(operands)
        step.add_to(self, &step.plan.transfer)
        self.steps += (step,)
        return self

    cdef Pending start_run(self, list results, uint32_t flags):
        cdef skiff_transfer transfer
        cdef bint differs = False
        cdef Step step
        cdef Chain copy = self
        self.require_open()
        steps = self.steps
        for step in steps:
            differs = differs or step.differs_by_run()
            require_unmoved(step.buffer, "a chain's step")
        if differs:  # the engine's chain has its buffers built in, and runs may overlap
            copy = new_chain(self.endpoint)
        for step in steps:
            if step.batch is not None:
                add_batch_run(copy if differs else None, step.batch.for_one_run(results))
                continue
            out = step.add_for_one_run(copy) if differs else step.out
            if out is not None:
                results.append(out)
                note_change(read_array(step.parts))
        begin_transfer(&transfer, SKIFF_CHAIN, flags)
        transfer.chain = copy.handle
        return self.post_run(&transfer, (steps, results))

    cdef Pending start_install(self, object times, uint32_t flags):
        cdef skiff_transfer transfer
        self.require_open()
        begin_transfer(&transfer, SKIFF_LEAVE, flags)
        transfer.chain = self.handle
        if times is not None:
            transfer.operand.u64 = bounded(times, "times", 1, sys.maxsize)
        drop_ended_chains(self.endpoint)
        pending = post(self.endpoint, &transfer, self.steps)
        self.is_triggered = True
        self.endpoint.triggered_chains.add(self)
        return pending

    cdef ChainWait wait_arguments(self, object times) except *:
        if not self.is_triggered:
            raise ValueError("the chain is not installed at the peer; call leave() first")
        if times is None:
            return ChainWait(self.handle, UINT64_MAX, 0)
        return ChainWait(self.handle, bounded(times, "times", 0, sys.maxsize), 0)

    cdef bint cancel(self) except -1:
        """Closes the chain. True if the peer may still be running it."""
        self.is_closed = True
        self.steps = ()
        self.endpoint.triggered_chains.discard(self)
        return self.is_triggered and skiff_chain_recall(self.handle) == 0


cdef int add_batch_run(Chain chain, Batch batch) except -1:
    cdef skiff_transfer transfer
    if chain is not None:
        begin_transfer(&transfer, SKIFF_BATCH, 0)
        transfer.batch = batch.handle
        add_transfer(chain, &transfer)


cdef int wait_for_end(void* chain, double timeout) noexcept nogil:
    """However it ends: `join` is what reports a failure."""
    cdef int64_t runs = skiff_chain_wait(<skiff_chain*>chain, UINT64_MAX, timeout)
    return runs if runs == -ETIMEDOUT or runs == -EINTR else 0


cdef int drop_ended_chains(Endpoint endpoint) except -1:
    for chain in list(endpoint.triggered_chains):
        if wait_for_end((<Chain>chain).handle, 0) == 0:
            endpoint.triggered_chains.discard(chain)


cdef Chain new_chain(Endpoint endpoint):
    cdef Chain chain = Chain.__new__(Chain)
    chain.endpoint, chain.kind, chain.steps = endpoint, "chain", ()
    check(skiff_chain_new(endpoint.handle, &chain.handle))
    return chain
