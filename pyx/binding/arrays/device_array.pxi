# Skiff's own arrays on an accelerator, for programs that have no framework to make them.

@cython.final
cdef class DeviceArray(Handle):
    """An array on an accelerator, from `zeros` or `empty`.

    It is for programs that have no framework to make one. Indexing gives a part of it in the same
    memory. One on a CUDA device passes to other libraries through DLPack or the CUDA array
    interface.
    """
    cdef View view
    cdef readonly str device
    """The device that holds it, such as "cuda:0"."""

    def __repr__(self):
        return f"<skiff.DeviceArray shape={self.shape} dtype={self.dtype} device={self.device!r}>"

    @property
    def shape(self):
        """The length of each axis."""
        return shape_tuple(self.view.ndim, self.view.shape)

    @property
    def ndim(self):
        """The number of axes."""
        return self.view.ndim

    @property
    def size(self):
        """The number of elements."""
        return self.view.size()

    @property
    def nbytes(self):
        """The size of its elements in bytes."""
        return self.view.size() * self.view.dtype.itemsize

    @property
    def dtype(self):
        """The NumPy dtype of the elements, or the name of one that NumPy lacks."""
        dtype = self.view.dtype
        return _dtypes.foreign_name(dtype) if _dtypes.is_stand_in(dtype) else dtype

    def __len__(self):
        if self.view.ndim == 0:
            raise TypeError("the array has no dimensions")
        return self.view.shape[0]

    def __getitem__(self, at):
        """Part of the array, in the same memory."""
        cdef Region region
        cdef Axes axes = Axes(self.view.ndim, &self.view.shape[0], &self.view.strides[0])
        if select(&region, &axes, at) is not None:
            raise IndexError("an index array would need a copy; pass it to a transfer as local_at")
        cdef View part = self.view_after(None)
        part.data += region.origin if element_count(&region) > 0 else 0
        part.ndim = region.ndim
        part.shape, part.strides = region.shape, region.strides
        return new_device_array(part, self.device)

    cdef View view_after(self, object stream):
        cdef View view = View.__new__(View)
        cdef View own = self.view
        view.holder, view.place, view.data, view.dtype = own.holder, own.place, own.data, own.dtype
        view.ndim, view.shape, view.strides = own.ndim, own.shape, own.strides
        view.is_writable = True
        view.order_after(stream)
        return view

    def __array__(self, dtype=None, copy=None):
        raise TypeError(f"this array is on {self.device}; copy it to the host with array.numpy()")

    def numpy(self, *, stream=None):
        """Returns a copy in host memory, made after the work queued on `stream`."""
        if _dtypes.is_stand_in(self.view.dtype):
            raise TypeError(
                f"NumPy lacks {self.dtype}; make the array with ml_dtypes' type of that name"
            )
        return copy_to_host(self.view_after(stream))

    def copy_from(self, data, *, stream=None):
        """Copies another array into this one, and returns when that is done.

        Args:
            data: An array of the same shape and dtype, on the host or on a device.
            stream: The stream or queue whose work on this array comes first.

        Raises:
            TypeError: The dtypes differ.
            ValueError: The shapes differ, or an array on a device is not C-contiguous.
        """
        cdef LocalArray target, source
        cdef int code
        _target = local_array(self, stream, &target)
        array = local_array(data, None, &source)
        if _dtypes.label(<object>source.dtype) != _dtypes.label(self.view.dtype):
            raise TypeError(
                f"the data has dtype {_dtypes.label(<object>source.dtype)} but the array holds "
                f"{self.dtype}; convert the data to that dtype"
            )
        shape = shape_tuple(source.axes.ndim, source.axes.shape)
        if shape != self.shape:
            raise ValueError(f"the data has shape {shape} but the array has shape {self.shape}")
        if source.place == NULL and not source.is_contiguous:
            array = local_array(array.copy(), None, &source)
        if not target.is_contiguous or not source.is_contiguous:
            raise ValueError("copy_from needs device arrays to be C-contiguous; copy a whole one")
        cdef size_t length = bytes_of(&target)
        if length > 0:
            with nogil:
                code = skiff_device_copy(
                    target.place, target.data, source.place, source.data, length
                )
            check(code)

    @property
    def __cuda_array_interface__(self):
        cdef View view = self.view
        if view.place.kind != SKIFF_CUDA:
            raise AttributeError(f"an array on {self.device} has no CUDA array interface")
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": view.dtype.str,
            "descr": view.dtype.descr,
            "data": (<uintptr_t>view.data if view.size() > 0 else 0, False),
            "strides": None if view.is_contiguous() else shape_tuple(view.ndim, view.strides),
            "stream": None,  # Skiff's own work has finished when its call ends
        }

    def __dlpack_device__(self):
        kind = DLPACK_CUDA if self.view.place.kind == SKIFF_CUDA else DLPACK_OPENCL
        return kind, int(self.device.partition(":")[2])

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        if self.view.place.kind != SKIFF_CUDA:
            raise BufferError(f"only CUDA arrays are shared, and this one is on {self.device}")
        device = self.__dlpack_device__()
        if copy or dl_device is not None and tuple(dl_device) != device:
            raise BufferError("a DeviceArray is only shared in place; copy it with array.numpy()")
        is_versioned = max_version is not None and max_version[0] >= 1
        return export_cuda_tensor(self.view, device[1], is_versioned)


cdef DeviceArray new_device_array(View view, str device):
    cdef DeviceArray array = DeviceArray.__new__(DeviceArray)
    array.view, array.device = view, device
    return array


def allocate_on_device(tuple shape, cnp.dtype dtype, device):
    cdef bytes text = to_engine(device, "device")
    cdef const char* wanted = text
    cdef size_t length = max(allocation_size(math.prod(shape) * dtype.itemsize), 1)
    cdef Allocation allocation = Allocation()
    cdef skiff_place place
    cdef char name[SKIFF_MAX_DEVICE]
    cdef void* memory
    cdef int code
    memset(&place, 0, sizeof(place))
    place.size = sizeof(place)
    drop_released()
    with nogil:
        code = skiff_device_alloc(wanted, length, &place, &memory)
        if code == 0:
            allocation.place, allocation.memory = place, memory
            code = skiff_device_of(&place, memory, name)
    try:
        check(code)
    except FileNotFoundError as error:
        raise unknown_device(error) from None
    cdef View view = new_view(allocation, place.kind, <uintptr_t>memory, dtype, shape, None, 1)
    view.place.buffer = place.buffer
    return new_device_array(view, from_engine(name))


cdef object unknown_device(object error):
    """The engine's ENOENT is about no file here."""
    return ValueError(error.strerror)
