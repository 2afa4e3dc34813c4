# Many writes and reads as one operation.

@cython.final
@cython.no_gc_clear
cdef class Batch(Prepared):
    """Writes and reads that run as one operation, in no order. It comes from `Endpoint.batch`.

    Each method that adds a transfer returns the batch. It holds its arrays, and each run uses what
    they contain at that time; indexes, numbers and streams are fixed when a transfer is added. It
    takes up to 2**20 transfers, and is a context manager.

    A run raises `ValueError`, and moves nothing, if one transfer reads bytes that another writes.
    It does so too if two write the same bytes, unless both have the same built-in `op` or both copy
    the same source.
    """
    cdef skiff_batch* handle
    cdef Py_ssize_t count
    cdef list in_use  # each transfer's Buffer, and the allocations of its windows
    cdef list reads  # each one's `out`, or its Step if that differs by run
    cdef list tensor_buffers  # those that may move
    cdef list filled_tensors
    cdef bint differs_by_run

    def __dealloc__(self):
        if self.handle != NULL:
            with nogil:
                skiff_batch_free(self.handle)

    def __repr__(self):
        return f"<skiff.Batch transfers={self.count}{' closed' if self.closed else ''}>"

    def __len__(self):
        return self.count

    def write(self, window, data, at=..., *, local_at=..., op=None, scale=None, args=(),
              notify=False, tag=None, narrow=False, stream=None):
        """Adds a `RemoteWindow.write` to `window`. Its notification follows the whole batch."""
        cdef Plan plan
        cdef LocalArray local
        cdef RemoteWindow target = self.own(window)
        array = local_array(data, stream, &local)
        _parts = plan_write(&plan, target, &local, at, local_at, op, scale, args, tag,
                            write_flags(notify, narrow))
        return self.add(&plan.transfer, persistent_buffer(array), target, args)

    def read(self, window, at=..., *, out=None, local_at=..., op=None, args=(), narrow=False,
             stream=None):
        """Adds a `RemoteWindow.read` of `window`. Without `out`, each run gives a new array."""
        cdef Plan plan
        cdef RemoteWindow source = self.own(window)
        cdef uint32_t flags = read_flags(narrow)
        if out is None or type(destination(source, at, out, local_at, op)) is FilterResult:
            step = read_step(source, at, out, local_at, op, args, stream, flags)
            step.add_to(new_batch(self.endpoint), &step.plan.transfer)  # only to check it
            self.add(NULL, step.buffer, source, args)
            buffer, out, self.differs_by_run = step.buffer, step, True
        else:
            parts = plan_read(&plan, source, at, out, local_at, op, args, stream, flags)
            buffer = persistent_buffer(read_array(parts))
            self.add(&plan.transfer, buffer, source, args)
        self.reads.append(out)
        if buffer.use is not None:
            self.filled_tensors.append(buffer.use.tensor)
        return self

    def notify(self, window, *, tag=None):
        """Adds a `RemoteWindow.notify` of `window`, which is sent only if all else has landed."""
        cdef skiff_transfer transfer
        plan_notify(&transfer, self.own(window), tag, 0)
        return self.add(&transfer, None, window, NO_ARGS)

    def enqueue(self, *, stream=None, timeout=None):
        """Puts a `run` on a CUDA stream, as `RemoteWindow.enqueue_write` does, and returns at once.

        Args:
            stream: The CUDA stream, by default the current one of the library of the batch's first
                array on a GPU. The streams of the single transfers do not count.
            timeout: The seconds that it may take once the stream has reached it, or None to wait
                while the peer lives.
        """
        cdef skiff_transfer transfer
        in_use = self.in_use
        if self.differs_by_run:
            raise result_known_too_late()
        self.for_one_run([])
        begin_transfer(&transfer, SKIFF_BATCH, 0)
        transfer.batch = self.handle
        current = first_current_stream(in_use)
        enqueue(self.endpoint, &transfer, stream_to_enqueue_on(stream, current), timeout, in_use)

    def close(self):
        """Lets go of the arrays. Runs that have been posted go on."""
        self.is_closed = True
        self.forget()

    def __exit__(self, kind, error, traceback, /):
        self.close()

    cdef int forget(self) except -1:
        self.in_use, self.reads, self.tensor_buffers, self.filled_tensors = [], [], [], []

    cdef Batch add(self, const skiff_transfer* transfer, Buffer buffer, RemoteWindow window,
                   object args):
        self.require_open()
        cdef list in_use = self.in_use  # another thread may run the batch, and then close it
        if transfer != NULL:
            add_transfer(self, transfer)
        in_use.append(buffer)
        if window.allocation is not None or args is not NO_ARGS:
            in_use.append(allocations_of((window, *args)))
        if buffer is not None and buffer.is_persistent:
            self.tensor_buffers.append(buffer)
        self.count += buffer is not None
        return self

    cdef Batch copy(self):
        cdef Batch copy = new_batch(self.endpoint)
        cdef skiff_transfer transfer
        self.require_open()
        begin_transfer(&transfer, SKIFF_BATCH, 0)
        transfer.batch = self.handle
        in_use = self.in_use
        add_transfer(copy, &transfer)
        copy.count, copy.differs_by_run = self.count, self.differs_by_run
        copy.in_use, copy.reads = list(in_use), list(self.reads)
        copy.tensor_buffers = list(self.tensor_buffers)
        copy.filled_tensors = list(self.filled_tensors)
        return copy

    cdef Batch for_one_run(self, list results):
        """The engine's batch has its buffers built in, so new arrays need another."""
        self.require_open()
        for buffer in self.tensor_buffers:
            require_unmoved(<Buffer>buffer, "a batch's transfer")
        if self.filled_tensors:
            increment_version(self.filled_tensors)
        if not self.differs_by_run:
            results.extend(self.reads)
            return self
        cdef Batch copy = self.copy()
        results.extend([(<Step>read).add_for_one_run(copy) if type(read) is Step else read
                        for read in copy.reads])
        return copy

    cdef Pending start_run(self, list results, uint32_t flags):
        cdef skiff_transfer transfer
        in_use = self.in_use
        cdef Batch batch = self.for_one_run(results)
        begin_transfer(&transfer, SKIFF_BATCH, flags)
        transfer.batch = batch.handle
        return self.post_run(&transfer, (in_use, results))


cdef CurrentStream first_current_stream(list in_use) except *:
    cdef CurrentStream current = CurrentStream(NOT_ON_CUDA, 0)
    for held in in_use:
        if type(held) is Buffer:
            current = current_stream_of((<Buffer>held).parts)
            if current.kind != NOT_ON_CUDA:
                break
    return current


cdef Batch new_batch(Endpoint endpoint):
    cdef Batch batch = Batch.__new__(Batch)
    batch.endpoint, batch.kind = endpoint, "batch"
    batch.forget()
    check(skiff_batch_new(endpoint.handle, &batch.handle))
    return batch
