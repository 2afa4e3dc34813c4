# The elements that one side of a transfer covers, and their form as a skiff_layout.
# These structs live on the stack and are never cleared: only the axes in use are touched.

cdef struct Region:
    int64_t origin  # bytes from the start of the array or window
    int ndim
    int listed_axes  # the leading axes, which `starts` spells out in place of strides
    const int64_t* starts
    int64_t start_count
    cnp.npy_intp shape[MAX_AXES]
    cnp.npy_intp strides[MAX_AXES]
    skiff_layout layout
    uint64_t layout_counts[MAX_AXES]
    int64_t layout_strides[MAX_AXES]


cdef inline void begin_region(Region* region) noexcept:
    region.origin = 0
    region.ndim = 0
    region.listed_axes = 0
    region.starts = NULL
    region.start_count = 1


cdef inline int add_axis(Region* region, cnp.npy_intp length, cnp.npy_intp stride) except -1:
    check_axis_count(region.ndim + 1)
    region.shape[region.ndim] = length
    region.strides[region.ndim] = stride
    region.ndim += 1


cdef inline int add_whole_axes(Region* region, const Axes* axes, int first, int end) except -1:
    cdef int axis
    for axis in range(first, end):
        add_axis(region, axes.shape[axis], axes.strides[axis])


cdef inline void swap_axes(Region* region, int one, int other) noexcept:
    region.shape[one], region.shape[other] = region.shape[other], region.shape[one]
    region.strides[one], region.strides[other] = region.strides[other], region.strides[one]


cdef void follow_memory_order(Region* remote, Region* local) noexcept:
    """Reorders the axes of both sides alike, so that a transposed window is walked in order."""
    cdef int first = max(remote.listed_axes, local.listed_axes)
    cdef int axis, place
    for axis in range(first + 1, remote.ndim):
        place = axis
        while place > first and llabs(remote.strides[place]) > llabs(remote.strides[place - 1]):
            swap_axes(remote, place - 1, place)
            swap_axes(local, place - 1, place)
            place -= 1


cdef inline int64_t element_count(const Region* region) noexcept:
    cdef int64_t count = 1
    cdef int axis
    for axis in range(region.ndim):
        count *= region.shape[axis]
    return count


cdef tuple shape_tuple(int ndim, const cnp.npy_intp* shape):
    return tuple([shape[axis] for axis in range(ndim)])


cdef inline int require_same_shape(const Region* local, const Region* remote) except -1:
    cdef bint same = local.ndim == remote.ndim
    cdef int axis
    for axis in range(local.ndim):
        same = same and local.shape[axis] == remote.shape[axis]
    if not same:
        raise ValueError(
            f"the local data has shape {shape_tuple(local.ndim, local.shape)} but that part of "
            f"the window has shape {shape_tuple(remote.ndim, remote.shape)}; "
            "reshape the data, or change `at` or `local_at`"
        )


cdef int require_distinct_elements(const Region* region) except -1:
    cdef int axis
    for axis in range(region.listed_axes, region.ndim):
        if region.strides[axis] == 0 and region.shape[axis] > 1 and element_count(region) > 0:
            raise ValueError("the elements of `out` overlap, as in a broadcast array; pass a copy")


cdef int broadcast(Region* region, const Axes* axes, const Region* target) except -1:
    """Stretches an array to the shape of `target` with zero strides, by NumPy's rules."""
    cdef int axis, target_axis
    begin_region(region)
    for target_axis in range(target.ndim):
        add_axis(region, target.shape[target_axis], 0)
    for axis in range(axes.ndim):
        if axes.shape[axis] == 1:
            continue
        target_axis = axis + target.ndim - axes.ndim
        if target_axis < 0 or axes.shape[axis] != target.shape[target_axis]:
            raise ValueError(
                f"cannot broadcast a value of shape {shape_tuple(axes.ndim, axes.shape)} to the "
                f"selected shape {shape_tuple(target.ndim, target.shape)}"
            )
        region.strides[target_axis] = axes.strides[axis]


cdef inline const skiff_layout* to_layout(Region* region, int64_t itemsize) noexcept:
    """The layout with the fewest axes, or NULL for one block. The region must not be empty."""
    cdef int64_t block = itemsize
    cdef int first = MAX_AXES  # the layout's arrays fill from the end
    cdef int64_t length, stride
    cdef int axis
    for axis in range(region.ndim - 1, region.listed_axes - 1, -1):
        length, stride = region.shape[axis], region.strides[axis]
        if length == 1:
            continue
        if first == MAX_AXES and stride == block:
            block *= length
        elif first < MAX_AXES and (
            stride == region.layout_strides[first] * <int64_t>region.layout_counts[first]
        ):
            region.layout_counts[first] *= length
        else:
            first -= 1
            region.layout_counts[first] = length
            region.layout_strides[first] = stride
    if first == MAX_AXES and region.starts == NULL:
        return NULL
    region.layout.size = sizeof(skiff_layout)
    region.layout.ndim = MAX_AXES - first
    region.layout.block = block
    region.layout.counts = region.layout_counts + first
    region.layout.strides = region.layout_strides + first
    region.layout.starts = region.starts
    region.layout.start_count = region.start_count
    return &region.layout
