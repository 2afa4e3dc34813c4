# Arrays that Skiff uses after the call that took them has returned. A reference keeps an array
# alive, but the object that owns its memory may still move or unmap that.

cdef set posted_buffers = set()  # each Buffer that has a request, by address
cdef set persistent_buffers = set()  # those of windows and chains, likewise


@cython.final
@cython.internal
@cython.no_gc
cdef class Buffer:
    """Keeps the memory under an array in place."""
    cdef object __weakref__
    cdef object parts
    cdef object export  # its owner refuses to move or close while this exists
    cdef TensorUse use
    cdef TensorGuard guard
    cdef uintptr_t tensor_address
    cdef bint is_persistent
    cdef skiff_request* request  # of the Pending that owns this

    def __dealloc__(self):
        if self.is_persistent:
            self.use.pin.persistent_uses -= 1
        if self.request != NULL:
            posted_buffers.discard(<uintptr_t><void*>self)
        else:
            persistent_buffers.discard(<uintptr_t><void*>self)

    cdef bint has_moved(self) except -1:
        """Assigning to `tensor.data` cannot be refused."""
        return self.is_persistent and self.use.tensor.data_ptr() != self.tensor_address


cdef inline object memory_owner(object array):
    cdef PyObject* base
    while cnp.PyArray_Check(array):
        base = cnp.PyArray_BASE(<cnp.ndarray>array)
        if base == NULL:
            break
        array = <object>base
    return array


cdef Buffer new_buffer(object array):
    cdef Buffer buffer = Buffer.__new__(Buffer)
    buffer.parts = array
    owner = memory_owner(array)
    while type(owner) is memoryview:
        owner = memory_owner(owner.obj)
    if type(owner) is View:
        if type((<View>owner).holder) is TensorUse:
            buffer.use = (<View>owner).holder
            buffer.guard = guard_tensor(buffer.use.tensor)
    elif cnp.PyArray_Check(owner):
        buffer.export = weakref.ref(owner)  # which stops even resize(refcheck=False)
    elif is_tensor(owner):  # under tensor.numpy()
        buffer.use = use_tensor(owner)
    elif PyObject_CheckBuffer(owner):  # numpy.memmap and ndarray(buffer=) keep no export
        buffer.export = memoryview(owner)
    return buffer


cdef Buffer persistent_buffer(object array):
    """For a window, a chain or a batch."""
    cdef Buffer buffer = new_buffer(array)
    persistent_buffers.add(<uintptr_t><void*>buffer)
    if buffer.use is not None:
        buffer.export = weakref.ref(buffer.use.tensor)  # which stops torch.utils.swap_tensors
        buffer.tensor_address = buffer.use.tensor.data_ptr()
        buffer.use.pin.persistent_uses += 1
        buffer.is_persistent = True
    return buffer


cdef inline Pending with_buffer(Pending pending, object array, uint32_t flags):
    """For a transfer that may outlast its call. Most arrays need nothing more."""
    if flags & SKIFF_AWAITED or pending is None:
        return pending
    owner = memory_owner(array)
    if unlikely(not cnp.PyArray_Check(owner) and type(owner) is not Allocation):
        hold_until_ended(pending, new_buffer(array))
    return pending


cdef int hold_until_ended(Pending pending, Buffer buffer) except -1:
    posted_buffers.add(<uintptr_t><void*>buffer)
    buffer.request, buffer.parts = pending.handle, pending.buffer
    pending.buffer = buffer


cdef int release_ended_buffers() except -1:
    """A program may keep a Request that it never looks at again."""
    cdef Buffer buffer
    cdef list ended = []
    for address in posted_buffers:
        if skiff_request_done((<Buffer><void*><uintptr_t>address).request):
            ended.append(<Buffer><void*><uintptr_t>address)
    for buffer in ended:
        posted_buffers.discard(<uintptr_t><void*>buffer)
        buffer.parts = buffer.export = buffer.use = buffer.guard = None


def _release_after_fork():
    """A child has no transfers, and cannot use the windows and chains that it inherits."""
    cdef Buffer buffer
    for pin in list(pins.values()):
        (<Pin>pin).release()
    addresses = posted_buffers | persistent_buffers
    for buffer in [<Buffer><void*><uintptr_t>address for address in addresses]:
        buffer.export = buffer.guard = None


os.register_at_fork(after_in_child=_release_after_fork)


cdef inline int note_change(object array) except -1:
    """For an array that Skiff is about to fill. Autograd may have saved its tensor's old values."""
    owner = memory_owner(array)
    if type(owner) is View and type((<View>owner).holder) is TensorUse:
        increment_version((<TensorUse>(<View>owner).holder).tensor)


cdef int require_unmoved(Buffer buffer, str holder) except -1:
    if buffer is not None and buffer.has_moved():
        raise RuntimeError(
            f"the tensor of {holder} has been given other memory, as by assigning to tensor.data; "
            "use tensor.copy_(values), or close that and make it again"
        )
