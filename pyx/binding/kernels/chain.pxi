# Several operations as one request, or left at the peer to run when it is notified.

cdef struct Progress:
    skiff_chain* chain
    uint64_t wanted
    int64_t runs


cdef int wait_for_runs(void* subject, double timeout) noexcept nogil:
    cdef Progress* progress = <Progress*>subject
    progress.runs = skiff_chain_wait(progress.chain, progress.wanted, timeout)
    return min(progress.runs, 0)


@cython.final
@cython.no_gc_clear
cdef class Chain(Handle):
    """Steps that the peer runs in order, from `Endpoint.chain`. Each step returns the chain."""
    cdef skiff_chain* handle
    cdef Endpoint endpoint
    cdef tuple steps
    cdef bint was_left
    cdef bint is_closed

    def __dealloc__(self):
        if self.handle != NULL:
            with nogil:
                skiff_chain_free(self.handle)

    def __repr__(self):
        state = " closed" if self.closed else " left" if self.was_left else ""
        return f"<skiff.Chain steps={len(self.steps)}{state}>"

    @property
    def closed(self):
        """Whether it, or its endpoint, has been closed."""
        return self.is_closed or self.endpoint.is_closed

    def write(self, window, data, at=..., *, local_at=..., op=None, scale=None, args=(),
              notify=False, stream=None):
        """As `window.write`. Each run sends what `data` holds then."""
        cdef Step step = Step.__new__(Step)
        cdef Local local
        cdef RemoteWindow target = self.own(window)
        array = local_array(data, stream, &local)
        step.parts = array, plan_write(
            &step.plan, target, &local, at, local_at, op, scale, args, parse_notify(notify), 0
        )
        step.buffer, step.allocations = lasting_buffer(array), allocations_of((window, *args))
        return self.add(step)

    def read(self, window, at=..., *, out=None, local_at=..., op=None, args=(), stream=None):
        """As `window.read`. Without `out`, each run gives a new array."""
        cdef Step step = Step.__new__(Step)
        step.owns_out = out is None
        step.out = destination(self.own(window), at, out, local_at, op)
        step.parts = plan_read(&step.plan, window, at, step.out, local_at, op, args, stream, 0)
        step.buffer = lasting_buffer(read_array(step.parts))
        step.allocations = allocations_of((window, *args))
        return self.add(step)

    def launch(self, kernel, *args, count=None, group=None, shared_bytes=0):
        """As calling `kernel`."""
        cdef Step step = Step.__new__(Step)
        if type(kernel) is not Kernel:
            raise TypeError(f"launch takes a skiff.Kernel first, not {type(kernel).__name__}")
        step.parts = launch_call(kernel, self.endpoint, args, count, group, shared_bytes)
        plan_launch(&step.plan.transfer, step.parts, 0)
        step.allocations = allocations_of(args)
        return self.add(step)

    def notify(self, window):
        """As `window.notify`."""
        cdef Step step = Step.__new__(Step)
        plan_bare(&step.plan.transfer, self.own(window), SKIFF_WRITE, SKIFF_NOTIFY)
        step.allocations = allocations_of((window,))
        return self.add(step)

    def wait(self, window):
        """The peer takes one notification of its window. A chain that is left starts with this."""
        cdef Step step = Step.__new__(Step)
        step.kind = STEP_WAIT
        plan_bare(&step.plan.transfer, self.own(window), 0, 0)
        step.allocations = allocations_of((window,))
        return self.add(step)

    def forward(self, source, target, at=..., *, local_at=..., op=None, scale=None, args=(),
                notify=True, address=None):
        """The peer writes its own `source[local_at]` to `target[at]`, at a third party or here.

        `address` is where the peer finds the third party, if not where we did.
        """
        return self.add(forward_step(
            self.own(source), forward_target(self.endpoint, target), at, local_at, op, scale, args,
            parse_notify(notify), address,
        ))

    def run(self, timeout=None):
        """Runs the steps in one round trip, and returns the list of the reads' results."""
        cdef double seconds = parse_timeout(timeout)
        cdef Results results = Results()
        finish(self.start_run(results, SKIFF_AWAITED), seconds, "a chain")
        return result_of(results)

    async def run_async(self, timeout=None):
        cdef double seconds = parse_timeout(timeout)
        cdef Results results = Results()
        await _finish(self.endpoint, self.start_run(results, 0), seconds, "a chain")
        return result_of(results)

    def post(self):
        """Starts a `run`, and returns its `Request`."""
        cdef Results results = Results()
        return new_request(self.endpoint, self.start_run(results, 0), results)

    def leave(self, times=None, timeout=None):
        """Leaves the chain at the peer, which runs it `times` times, or until it is closed."""
        cdef double seconds = parse_timeout(timeout)
        finish(self.start_leaving(times, SKIFF_AWAITED), seconds, "the peer to take a chain")
        return self

    async def leave_async(self, times=None, timeout=None):
        cdef double seconds = parse_timeout(timeout)
        pending = self.start_leaving(times, 0)
        await _finish(self.endpoint, pending, seconds, "the peer to take a chain")
        return self

    def join(self, times=None, timeout=None):
        """Waits until it has run `times` times in all, or has ended. Returns how often it ran."""
        cdef Progress progress = self.progress_towards(times)
        if not wait_until(wait_for_runs, &progress, parse_timeout(timeout)):
            raise timed_out("a chain that was left, which goes on")
        return progress.runs

    async def join_async(self, times=None, timeout=None):
        cdef Progress progress = self.progress_towards(times)
        if not await _wait_until(
            self.endpoint, lambda: succeeded(wait_for_runs(&progress, 0)), parse_timeout(timeout)
        ):
            raise timed_out("a chain that was left, which goes on")
        return progress.runs

    def close(self, timeout=None):
        """Lets go of the arrays. A chain that was left is recalled, and ends its present step."""
        cdef double seconds = parse_timeout(timeout)
        _steps = self.steps  # the present one still needs its windows
        if self.recall() and not wait_until(wait_for_end, self.handle, seconds):
            raise timed_out("a recalled chain to end")

    async def close_async(self, timeout=None):
        cdef double seconds = parse_timeout(timeout)
        _steps = self.steps
        if not self.recall():
            return
        has_ended = await _wait_until(
            self.endpoint, lambda: wait_for_end(self.handle, 0) == 0, seconds
        )
        if not has_ended:
            raise timed_out("a recalled chain to end")

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback, /):
        if error is None:
            self.close()
        else:
            self.recall()

    cdef RemoteWindow own(self, object window):
        if type(window) is not RemoteWindow:
            raise TypeError(
                f"a step works on one of the peer's windows, not on {type(window).__name__}"
            )
        if (<RemoteWindow>window).endpoint is not self.endpoint:
            raise ValueError(
                f"{(<RemoteWindow>window).label()} comes from another endpoint than the chain; "
                "only the target of `forward` may"
            )
        return window

    cdef int require_open(self) except -1:
        if self.is_closed:
            raise _errors.ClosedError(EBADF, "the chain is closed; make another")
        return 0

    cdef Chain add(self, Step step):
        self.require_open()
        step.add_to(self.handle, &step.plan.transfer)
        self.steps += (step,)
        return self

    cdef Pending start_run(self, Results results, uint32_t flags):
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
            out = step.add_for_one_run(copy.handle) if differs else step.out
            if out is not None:
                results.outs.append(out)
                note_change(read_array(step.parts))
        begin_transfer(&transfer, SKIFF_CHAIN, flags)
        transfer.chain = copy.handle
        cdef Pending pending = post(self.endpoint, &transfer, (steps, results), True)
        if pending is not None and not flags & SKIFF_AWAITED:
            hold_until_ended(pending, Buffer.__new__(Buffer))
        return pending

    cdef Pending start_leaving(self, object times, uint32_t flags):
        cdef skiff_transfer transfer
        self.require_open()
        begin_transfer(&transfer, SKIFF_LEAVE, flags)
        transfer.chain = self.handle
        if times is not None:
            transfer.operand.u64 = bounded(times, "times", 1, sys.maxsize)
        forget_ended_chains(self.endpoint)
        pending = post(self.endpoint, &transfer, self.steps)
        self.was_left = True
        self.endpoint.left_chains.add(self)
        return pending

    cdef Progress progress_towards(self, object times) except *:
        if not self.was_left:
            raise ValueError("the chain has not been left at the peer; call leave() first")
        if times is None:
            return Progress(self.handle, UINT64_MAX, 0)
        return Progress(self.handle, bounded(times, "times", 0, sys.maxsize), 0)

    cdef bint recall(self) except -1:
        """Closes the chain. True if the peer may still be running it."""
        self.is_closed = True
        self.steps = ()
        self.endpoint.left_chains.discard(self)
        return self.was_left and skiff_chain_recall(self.handle) == 0


cdef int wait_for_end(void* chain, double timeout) noexcept nogil:
    """However it ends: `join` is what reports a failure."""
    cdef int64_t runs = skiff_chain_wait(<skiff_chain*>chain, UINT64_MAX, timeout)
    return runs if runs == -ETIMEDOUT or runs == -EINTR else 0


cdef int forget_ended_chains(Endpoint endpoint) except -1:
    for chain in list(endpoint.left_chains):
        if wait_for_end((<Chain>chain).handle, 0) == 0:
            endpoint.left_chains.discard(chain)
    return 0


cdef Chain new_chain(Endpoint endpoint):
    cdef Chain chain = Chain.__new__(Chain)
    chain.endpoint, chain.steps = endpoint, ()
    check(skiff_chain_new(endpoint.handle, &chain.handle))
    return chain
