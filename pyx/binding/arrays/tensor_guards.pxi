# Overrides the methods of one tensor object while a window, a chain or a posted transfer has it.
#
# Pinning its storage is not enough: set_ gives the tensor another storage, and a resize_ that
# PyTorch refuses leaves it with a shape that runs past its memory.

cdef tuple GUARDED_METHODS = (
    "resize_", "resize_as_", "set_", "numpy", "__deepcopy__", "__reduce_ex__",
)
cdef dict guard_counts = {}  # by the tensor's id


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(8)
cdef class TensorGuard:
    cdef object tensor
    cdef dict attributes

    def __dealloc__(self):
        if self.attributes is None:
            return
        key = <uintptr_t><void*>self.tensor
        count = guard_counts.pop(key) - 1
        if count > 0:
            guard_counts[key] = count
            return
        for name in GUARDED_METHODS:
            self.attributes.pop(name, None)


cdef TensorGuard guard_tensor(object tensor):
    cdef TensorGuard guard = TensorGuard.__new__(TensorGuard)
    cdef GuardedMethod method
    cdef dict attributes = tensor.__dict__
    key = <uintptr_t><void*>tensor
    count = guard_counts.get(key, 0)
    guard_counts[key] = count + 1
    guard.tensor, guard.attributes = tensor, attributes
    if count == 0:
        for name in GUARDED_METHODS:
            method = GuardedMethod.__new__(GuardedMethod)
            method.tensor, method.attributes, method.name = tensor, attributes, name
            attributes[name] = method
    return guard


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(16)
cdef class GuardedMethod:
    cdef object tensor
    cdef dict attributes
    cdef str name

    def __call__(self, *args, **kwargs):
        tensor, storage = self.tensor, self.tensor.untyped_storage()
        function = getattr(type(tensor), self.name)
        method = partial(function, tensor, *args, **kwargs)
        if self.name.startswith("__"):
            return self.copy_unguarded(method)
        drop_released()
        cdef Pin pin = pins.get(storage)
        if pin is None:
            return method()
        if self.name == "numpy":  # after which PyTorch never resizes the storage
            array = method()
            pin.was_resizable &= not tensor.is_cpu
            return array
        if self.name == "set_":
            if pin.persistent_uses > 0:
                raise tensor_in_use()
            return method()
        try:
            function(tensor.detach(), *args, **kwargs)
        except RuntimeError:  # it needs more memory
            pass
        else:
            return method()
        return move_storage(storage, method)

    cdef object copy_unguarded(self, object method):
        """A copy or a pickle would take the overrides along."""
        self.tensor.__dict__ = {
            name: value for name, value in self.attributes.items()
            if type(value) is not GuardedMethod
        }
        try:
            return method()
        finally:
            self.tensor.__dict__ = self.attributes
