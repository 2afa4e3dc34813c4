# A NumPy index as a Region. `at` and `local_at` both come through here.

cdef extern from "Python.h":
    Py_ssize_t clamped_index "PyNumber_AsSsize_t"(object number, void* no_error) except? -1


cdef inline object select(Region* region, const Axes* axes, object index):
    """Fills `region`. Keep the result, which owns `region.starts`, for as long as it is used."""
    begin_region(region)
    if index is Ellipsis:
        add_whole_axes(region, axes, 0, axes.ndim)
    elif type(index) is int and axes.ndim > 0:
        take_position(region, axes, 0, index)
        add_whole_axes(region, axes, 1, axes.ndim)
    elif type(index) is slice and axes.ndim > 0:
        take_slice(region, axes, 0, index)
        add_whole_axes(region, axes, 1, axes.ndim)
    else:
        return select_items(region, axes, tuple(index) if isinstance(index, tuple) else (index,))
    return None


cdef object select_items(Region* region, const Axes* axes, tuple items):
    cdef int spare_axes = count_spare_axes(items, axes.ndim)
    cdef int axis = 0, array_start = 0, array_end = 0
    cdef int runs = 0  # of neighbouring items that are integers or an array
    cdef bint was_position = False, is_position
    cdef cnp.ndarray starts = None
    for item in items:
        is_position = item is not None and item is not Ellipsis and type(item) is not slice
        runs, was_position = runs + (is_position and not was_position), is_position
        if is_position and type(item) is not int:
            item = index_item(item)
        if item is None:
            add_axis(region, 1, 0)
        elif item is Ellipsis:
            add_whole_axes(region, axes, axis, axis + spare_axes)
        elif not is_position:
            take_slice(region, axes, axis, item)
        elif not cnp.PyArray_Check(item):
            take_position(region, axes, axis, item)
        elif starts is not None:
            raise IndexError("an index can have only one array; use slices on the other axes")
        else:
            array_start = region.ndim
            starts = take_array(region, axes, axis, item)
            array_end = region.ndim
        axis += spare_axes if item is Ellipsis else item is not None
    add_whole_axes(region, axes, axis, axes.ndim)
    if starts is None:
        return None
    if runs > 1:  # as NumPy does for a[0, :, columns]
        move_axes_first(region, array_start, array_end)
        array_start, array_end = 0, array_end - array_start
    return list_starts(region, starts, array_start, array_end)


cdef int count_spare_axes(tuple items, int ndim) except -1:
    """How many axes an ellipsis stands for."""
    cdef Py_ssize_t used = 0, ellipses = 0
    for item in items:
        if item is Ellipsis:
            ellipses += 1
        elif item is not None:
            used += 1
    if ellipses > 1:
        raise IndexError("an index can have only one ellipsis")
    if used > ndim:
        raise IndexError(f"too many indices: {used} given for an array of {ndim} dimensions")
    return ndim - used


cdef void move_axes_first(Region* region, int start, int end) noexcept:
    cdef int axis, place
    for axis in range(start, end):
        for place in range(axis, axis - start, -1):
            swap_axes(region, place - 1, place)


cdef cnp.ndarray list_starts(Region* region, cnp.ndarray starts, int array_start, int array_end):
    """A layout's starts are outermost, so the axes before an index array are spelled out too."""
    cdef cnp.npy_intp count = cnp.PyArray_SIZE(starts)
    cdef cnp.npy_intp index, at, total = count * cnp.PyArray_MultiplyList(region.shape, array_start)
    cdef int64_t* positions = <int64_t*>cnp.PyArray_DATA(starts)
    cdef int axis
    if count == 1 or element_count(region) == 0:
        region.origin += positions[0] if count == 1 else 0
        return starts
    if total > count:
        if total > SKIFF_MAX_STARTS:
            raise ValueError(
                f"the index selects {total} scattered blocks, and a transfer may have "
                f"{<int>SKIFF_MAX_STARTS}; split it along an axis before the index array"
            )
        listed = new_array(dtype_of(starts), 1, &total)
        positions = <int64_t*>memcpy(cnp.PyArray_DATA(listed), positions, count * sizeof(int64_t))
        starts = listed
    for axis in reversed(range(array_start)):
        for index in range(1, region.shape[axis]):
            for at in range(count):
                positions[index * count + at] = positions[at] + index * region.strides[axis]
        count *= region.shape[axis]
    region.listed_axes, region.starts, region.start_count = array_end, positions, count
    return starts


cpdef object index_item(object item):
    """One item of an index as an int, an ndarray of them, or a mask."""
    if cnp.PyArray_CheckExact(item) and cnp.PyArray_ISINTEGER(item) and cnp.PyArray_NDIM(item) > 0:
        return item
    # A tensor of one element has __index__ too, but keeps its axis.
    if PyIndex_Check(item) and not isinstance(item, bool) and not hasattr(item, "__len__"):
        return item.__index__()
    refuse_nested_masks(item)
    array = None if type(item) is list else view_as_array(item, None)
    if type(array) is View:
        array = copy_to_host(<View>array)
    else:
        array = np.asarray(item if array is None or type(item) is bytes else array)
    if array.size == 0 and not cnp.PyArray_Check(item):
        return array.astype(np.int64)
    if array.dtype.kind in "iu":
        return array if array.ndim > 0 else int(array)
    if array.dtype.kind == "b" and array.ndim == 1:
        return array
    given = f"an array of {array.dtype}" if array.ndim > 0 else repr(item)
    raise IndexError(
        f"cannot index with {given}; use integers, slices, None, an ellipsis, and one integer "
        "array or one-dimensional mask. A read's destination goes in `out=`"
    )


cdef object out_of_bounds(object position, int axis, cnp.npy_intp length):
    return IndexError(f"index {position} is out of bounds for axis {axis} with size {length}")


cdef inline int take_position(Region* region, const Axes* axes, int axis, object item) except -1:
    cdef cnp.npy_intp length = axes.shape[axis]
    cdef Py_ssize_t position = clamped_index(item, NULL)
    if not -length <= position < length:
        raise out_of_bounds(item, axis, length)
    region.origin += (position + length if position < 0 else position) * axes.strides[axis]


cdef int take_slice(Region* region, const Axes* axes, int axis, object item) except -1:
    cdef Py_ssize_t start, stop, step
    PySlice_Unpack(item, &start, &stop, &step)
    cdef Py_ssize_t length = PySlice_AdjustIndices(axes.shape[axis], &start, &stop, step)
    region.origin += start * axes.strides[axis]
    return add_axis(region, length, step * axes.strides[axis] if length > 1 else 0)


cdef cnp.ndarray take_array(Region* region, const Axes* axes, int axis, object item):
    """Adds the array's axes, and returns its positions in bytes."""
    cdef cnp.npy_intp length = axes.shape[axis]
    if cnp.PyArray_ISBOOL(item):
        if len(item) != length:
            raise IndexError(f"the mask has {len(item)} elements but axis {axis} has size {length}")
        item = np.flatnonzero(item)
    cdef cnp.ndarray given = cnp.PyArray_FROM_OTF(
        item, cnp.NPY_INT64, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    )
    cdef cnp.ndarray starts = new_array(
        dtype_of(given), cnp.PyArray_NDIM(given), cnp.PyArray_DIMS(given)
    )
    cdef const int64_t* indexes = <const int64_t*>cnp.PyArray_DATA(given)
    cdef int64_t* positions = <int64_t*>cnp.PyArray_DATA(starts)
    # A huge unsigned index has just turned negative, and must not count from the end.
    cdef int64_t lowest = 0 if cnp.PyArray_ISUNSIGNED(item) else -length
    cdef cnp.npy_intp count = cnp.PyArray_SIZE(starts)
    cdef cnp.npy_intp stride = axes.strides[axis]
    cdef cnp.npy_intp at
    cdef int64_t position
    for at in range(count):
        position = indexes[at]
        if not lowest <= position < length:
            raise out_of_bounds(item.flat[at], axis, length)
        positions[at] = (position + length if position < 0 else position) * stride
    for at in range(cnp.PyArray_NDIM(starts)):
        add_axis(region, cnp.PyArray_DIM(starts, at), 0)
    return starts
