# Keeps a PyTorch storage at its address while Skiff uses it, which a reference alone does not.
#
# Whatever resizes a storage obeys its `resizable` flag. Sharing one between processes ignores the
# flag, but goes through the methods of its one Python object, so those are overridden there.

# The start of c10::StorageImpl. PyTorch has no call that clears the flag and sets it again.
cdef struct StorageImpl:
    void* methods
    uint64_t references
    char* data
    void* deleter
    void* context
    uint8_t device_type
    int64_t length
    uint8_t is_symbolic
    uint8_t is_resizable

cdef enum:
    TORCH_CPU = 0

cdef tuple STORAGE_MOVES = ("resize_", "_share_fd_cpu_", "_share_filename_cpu_")
cdef double MOVE_TIMEOUT = 10  # seconds for which a move waits for transfers
cdef dict pins = {}  # by storage
cdef dict moving_storages = None  # PyTorch's lock for each one that a thread is moving


cdef inline StorageImpl* impl_of(object storage) except NULL:
    return <StorageImpl*><uintptr_t>storage._cdata


cdef int check_storage_layout(object torch) except -1:
    """Before anything is stored through the struct above."""
    global moving_storages
    sample = torch.empty(37, dtype=torch.uint8, device="cpu")
    storage = sample.untyped_storage()
    cdef StorageImpl* impl = impl_of(storage)
    cdef bint matches = (<uintptr_t>impl.data == sample.data_ptr() and impl.length == 37
                         and impl.device_type == TORCH_CPU and impl.is_resizable == 1
                         and sample.untyped_storage() is storage)
    sample.numpy()  # which clears the flag
    if not matches or impl.is_resizable or not hasattr(torch.storage, "_share_memory_map"):
        raise TypeError(
            f"Skiff cannot keep the tensors of PyTorch {torch.__version__} from moving; "
            "upgrade Skiff, or pass numpy.from_dlpack(tensor) or cupy.from_dlpack(tensor)"
        )
    moving_storages = torch.storage._share_memory_map


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(8)
cdef class Pin:
    """Shared by the uses of one storage."""
    cdef object storage
    cdef StorageImpl* impl
    cdef Py_ssize_t uses
    cdef Py_ssize_t persistent_uses  # by windows and chains
    cdef bint was_resizable
    cdef bint is_released

    cdef int release(self) except -1:
        self.is_released = True
        self.impl.is_resizable = self.was_resizable
        attributes = <dict>self.storage.__dict__
        for name in STORAGE_MOVES:
            attributes.pop(name, None)
        del pins[self.storage]


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(8)
cdef class TensorUse:
    """While this lives, the storage that the tensor had stays where it is."""
    cdef object tensor
    cdef Pin pin

    def __dealloc__(self):
        cdef Pin pin = self.pin
        if pin is None:
            return
        pin.uses -= 1
        if pin.uses == 0 and not pin.is_released:
            pin.release()


cdef TensorUse use_tensor(object tensor):
    cdef TensorUse use = TensorUse.__new__(TensorUse)
    cdef StorageMove move
    storage = tensor.untyped_storage()
    if unlikely(len(moving_storages) > 0):
        await_move(storage)
    cdef Pin pin = pins.get(storage)
    if pin is None:
        pin = Pin.__new__(Pin)
        pin.storage, pin.impl = storage, impl_of(storage)
        attributes = <dict>storage.__dict__
        for name in STORAGE_MOVES:
            move = StorageMove.__new__(StorageMove)
            move.storage, move.name = storage, name
            attributes[name] = move
        pin = pins.setdefault(storage, pin)  # a collection above may have let another thread run
        if pin.uses == 0:
            pin.was_resizable, pin.impl.is_resizable = pin.impl.is_resizable, False
    pin.uses += 1
    use.tensor, use.pin = tensor, pin
    return use


cdef int await_move(object storage) except -1:
    """A multiprocessing queue moves what it was given later, on a thread of its own."""
    lock = moving_storages.get(storage._cdata)
    if lock is not None:
        with lock:
            pass


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(16)
cdef class StorageMove:
    """Takes the place of one of a pinned storage's methods."""
    cdef object storage
    cdef str name

    def __call__(self, *args, **kwargs):
        method = partial(getattr(type(self.storage), self.name), self.storage, *args, **kwargs)
        if self.name != "resize_" and sharing_method(self.storage) == self.name:
            return method()
        return move_storage(self.storage, method)


cdef str sharing_method(object storage):
    """The one that has already put it in shared memory, and so would not move it."""
    if not storage.is_shared():
        return None
    try:
        storage._get_shared_fd()
    except RuntimeError:
        return "_share_filename_cpu_"
    return "_share_fd_cpu_"


cdef object move_storage(object storage, object move):
    """Calls `move` once the storage's transfers have ended. New ones wait for it."""
    locked = loaded_modules["torch"].storage._share_memory_lock_protected
    return locked(_move_when_unpinned)(storage, move)


def _move_when_unpinned(storage, move):
    cdef double deadline = deadline_after(MOVE_TIMEOUT)
    cdef Pin pin
    while True:
        drop_released()
        release_ended_buffers()
        pin = pins.get(storage)
        if pin is None:
            return move()
        if pin.persistent_uses > 0:
            raise tensor_in_use()
        if time_left(deadline) == 0:
            raise RuntimeError(
                "the tensor's memory cannot move while a Skiff transfer uses it; "
                "wait for the transfer or cancel it first"
            )
        with nogil:
            usleep(500)
        PyErr_CheckSignals()


cdef object tensor_in_use():
    return RuntimeError(
        "the tensor's memory cannot move while a Skiff window, chain, batch or pin uses it; "
        "close that first, or use tensor.clone(). To share it between processes, call "
        "share_memory_() beforehand"
    )
