"""Packs arguments into a message and windows, and unpacks results from them."""
from libc.errno cimport EINVAL, ENOMEM, EPROTO
from libc.stdint cimport int64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport calloc, free, malloc
from libc.string cimport memcpy, memset, strlen
from posix.mman cimport MADV_HUGEPAGE, madvise

from pyx.base.errors cimport fail, fail_memory
from pyx.engine.submit.request cimport plain_transfer
from pyx.fused.ops.builtin cimport type_size
from pyx.includes.api cimport (
    SKIFF_BFLOAT16, SKIFF_READ, SKIFF_READABLE, SKIFF_UNBOUNDED, skiff_post, skiff_register,
    skiff_remote_find, skiff_remote_info, skiff_transfer, skiff_window, skiff_window_spec,
)
from pyx.includes.cgroup_api cimport skiff_memory_reserve, skiff_memory_unreserve
from pyx.includes.service_api cimport (
    CALL_HAS_PRIVATE_VALUES, SKIFF_ARRAY, SKIFF_BOOL8, SKIFF_COMPLEX128, SKIFF_COMPLEX64,
    SKIFF_DEFAULT, SKIFF_MAX_VALUES, SKIFF_MAX_VALUE_DIMS, SKIFF_REAL, SKIFF_TEXT, VALUE_WINDOW,
)
from pyx.service.model cimport Header, Result, ValueHeader, padded

cdef enum:
    NAME_SIZE = 40
    HUGE_PAGE = 2 << 20

cdef extern from *:
    const uint64_t MAX_VALUE_LENGTH "(1ULL << 56)"


cdef inline bint has_bytes(unsigned kind) noexcept nogil:
    return SKIFF_TEXT <= kind <= SKIFF_ARRAY


cdef void name_window(const Reply* reply, unsigned position, char* name) noexcept nogil:
    snprintf(name, NAME_SIZE, "%lu.%u", reply.id, position)


cdef uint64_t element_size(unsigned type) noexcept nogil:
    if type in (SKIFF_BOOL8, SKIFF_COMPLEX64, SKIFF_COMPLEX128):
        return 1 if type == SKIFF_BOOL8 else 8 if type == SKIFF_COMPLEX64 else 16
    return 0 if type >= SKIFF_BFLOAT16 else type_size(type)


cdef uint64_t length_of(const skiff_value* value) noexcept nogil:
    """MAX_VALUE_LENGTH for a bad element type, shape or length."""
    cdef uint64_t length = element_size(value.type)
    cdef unsigned axis
    if value.kind != SKIFF_ARRAY:
        return min(value.length, MAX_VALUE_LENGTH) if has_bytes(value.kind) else 0
    if length == 0 or value.ndim > SKIFF_MAX_VALUE_DIMS:
        return MAX_VALUE_LENGTH
    for axis in range(value.ndim):
        if value.shape[axis] >= MAX_VALUE_LENGTH // max(length, <uint64_t>1):
            return MAX_VALUE_LENGTH
        length *= value.shape[axis]
    return length


cdef int check_argument(const skiff_value* value, unsigned position, unsigned mode) noexcept nogil:
    if value.kind > SKIFF_DEFAULT and not mode & CALL_HAS_PRIVATE_VALUES:
        return fail(EINVAL, "argument %u is of kind %u, which is none", position, value.kind)
    if length_of(value) == MAX_VALUE_LENGTH:
        return fail(EINVAL, "argument %u has a bad element type, shape or length", position)
    if length_of(value) and value.data == NULL:
        return fail(EINVAL, "the data of argument %u is NULL", position)
    return 0


cdef int register_argument(Reply* reply, const skiff_value* value,
                           unsigned position) noexcept nogil:
    cdef skiff_window_spec spec
    cdef char name[NAME_SIZE]
    name_window(reply, position, name)
    if value.kind == VALUE_WINDOW:
        spec = (<const skiff_window_spec*>value.data)[0]
    else:
        memset(&spec, 0, sizeof(spec))
        spec.memory, spec.length = <void*>value.data, length_of(value)
    spec.size, spec.access, spec.name = sizeof(spec), SKIFF_READABLE, name
    spec.release, spec.context = value.release, value.context
    if value.release == NULL:
        spec.release, spec.context = free, malloc(spec.length)
        if spec.context == NULL:
            return fail_memory()
        spec.memory = memcpy(spec.context, value.data, spec.length)
    cdef int result = skiff_register(reply.service.endpoint, &spec,
                                     &reply.windows[reply.window_count])
    reply.window_count += result == 0
    if reply.mode & CALL_HAS_PRIVATE_VALUES and (value.kind == VALUE_WINDOW or value.integer):
        reply.waits_for_release = True
    if result < 0 and value.release == NULL:
        free(spec.context)
    return result


cdef char* pack_value(const skiff_value* value, bint in_window, char* cursor) noexcept nogil:
    cdef ValueHeader* item = <ValueHeader*>cursor
    item.kind, item.in_window = value.kind, in_window
    item.number = <int64_t>length_of(value) if has_bytes(value.kind) else value.integer
    if value.kind == SKIFF_REAL:
        memcpy(&item.number, &value.real, sizeof(double))
    if value.kind == SKIFF_ARRAY:
        item.type, item.ndim = value.type, value.ndim
        memcpy(item + 1, value.shape, item.ndim * sizeof(uint64_t))
    cursor += sizeof(ValueHeader) + item.ndim * sizeof(uint64_t)
    if in_window or not has_bytes(value.kind):
        return cursor
    if item.number:
        memcpy(cursor, value.data, item.number)
    return cursor + padded(item.number)


cdef int pack_call(Reply* reply, const skiff_value* arguments, unsigned count, uint64_t max_inline,
                   char** message, uint64_t* length, unsigned* taken) noexcept nogil:
    cdef uint64_t size = sizeof(Header) + padded(strlen(reply.function)), inline_left = max_inline
    cdef uint64_t outside = 0  # a bit for each argument that goes in a window
    cdef unsigned at
    cdef int result
    if count > SKIFF_MAX_VALUES:
        return fail(EINVAL, "a call has at most %d arguments", SKIFF_MAX_VALUES)
    for at in range(count):
        if check_argument(&arguments[at], at, reply.mode) < 0:
            return -EINVAL
        if length_of(&arguments[at]) > inline_left or arguments[at].kind == VALUE_WINDOW:
            outside |= <uint64_t>1 << at
        else:
            inline_left -= length_of(&arguments[at])
        size += sizeof(ValueHeader) + (SKIFF_MAX_VALUE_DIMS + 1) * sizeof(uint64_t)
    message[0] = <char*>calloc(1, size + max_inline - inline_left)
    reply.windows = <skiff_window**>calloc(count + 1, sizeof(skiff_window*))
    if message[0] == NULL or reply.windows == NULL:
        return fail_memory()
    cdef char* cursor = message[0] + sizeof(Header)
    memcpy(cursor, reply.function, strlen(reply.function))
    cursor += padded(strlen(reply.function))
    for at in range(count):
        cursor = pack_value(&arguments[at], outside >> at & 1, cursor)
        result = register_argument(reply, &arguments[at], at) if outside >> at & 1 else 0
        if result < 0:
            return result
        if arguments[at].release != NULL and not outside >> at & 1:
            arguments[at].release(arguments[at].context)
        taken[0] += 1
    length[0] = cursor - message[0]
    return 0


cdef int prepare_pages(char* memory, uint64_t length) noexcept nogil:
    """Faults in small pages would take much of a large read's time."""
    cdef uint64_t skipped = -<uint64_t>memory % HUGE_PAGE
    if length >= 2 * HUGE_PAGE:
        madvise(memory + skipped, length - skipped, MADV_HUGEPAGE)
    cdef int result = skiff_memory_reserve(memory, length)
    if result == 0:
        skiff_memory_unreserve(length)
    return result


cdef int fetch(Reply* reply, Result* result, unsigned position) noexcept nogil:
    cdef skiff_remote_info info
    cdef char name[NAME_SIZE]
    cdef uint64_t length = result.value.length
    name_window(reply, position, name)
    info.size = sizeof(info)
    cdef int found = skiff_remote_find(reply.service.endpoint, name, 0, &info)
    if found < 0 or info.length != length:
        return found or fail(EPROTO, "the daemon's reply is malformed")
    result.value.data = result.fetched = malloc(length + 1)
    if result.fetched == NULL:
        return fail_memory()
    if prepare_pages(<char*>result.fetched, length) < 0:
        return -ENOMEM
    (<char*>result.fetched)[length] = 0
    cdef skiff_transfer read = plain_transfer(SKIFF_READ, info.offset, result.fetched, length)
    read.flags = SKIFF_UNBOUNDED
    return skiff_post(reply.service.endpoint, &read, &result.read)


cdef const char* unpack_value(skiff_value* value, const char* cursor,
                              const char* end) noexcept nogil:
    """Returns where the next one starts, or NULL if it is malformed."""
    cdef const ValueHeader* item = <const ValueHeader*>cursor
    if (<size_t>(end - cursor) < sizeof(ValueHeader)
            or item.kind > SKIFF_ARRAY or item.ndim > SKIFF_MAX_VALUE_DIMS
            or <size_t>(end - cursor) < sizeof(ValueHeader) + item.ndim * sizeof(uint64_t)):
        return NULL
    value.kind, value.type, value.ndim = item.kind, item.type, item.ndim
    memcpy(value.shape, item + 1, item.ndim * sizeof(uint64_t))
    cursor += sizeof(ValueHeader) + item.ndim * sizeof(uint64_t)
    if not has_bytes(item.kind):
        memcpy(<void*>&value.real if item.kind == SKIFF_REAL else <void*>&value.integer,
               &item.number, sizeof(item.number))
        return <const char*>NULL if item.in_window else cursor
    value.data, value.length = cursor, item.number
    if value.length >= MAX_VALUE_LENGTH or length_of(value) != value.length:
        return NULL
    if item.in_window:
        return cursor
    if padded(value.length) > <size_t>(end - cursor) or cursor[value.length]:
        return NULL
    return cursor + padded(value.length)


cdef int unpack_results(Reply* reply, uint64_t length) noexcept nogil:
    cdef const Header* header = <const Header*>reply.message
    cdef const char* cursor = reply.message + sizeof(Header)
    cdef const ValueHeader* item
    cdef unsigned at
    cdef int result
    if header.count > SKIFF_MAX_VALUES:
        return fail(EPROTO, "the daemon's reply is malformed")
    reply.results = <Result*>calloc(header.count + 1, sizeof(Result))
    if reply.results == NULL:
        return fail_memory()
    reply.result_count = header.count
    for at in range(header.count):
        item = <const ValueHeader*>cursor
        cursor = unpack_value(&reply.results[at].value, cursor, reply.message + length)
        if cursor == NULL:
            return fail(EPROTO, "the daemon's reply is malformed")
        result = fetch(reply, &reply.results[at], at) if item.in_window else 0
        if result < 0:
            return result
    return 0
