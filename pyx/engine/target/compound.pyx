"""A vectored request reaches many windows. A compound window holds them all, and stands in for
them, so that the request is served like any other."""
from libc.errno cimport EINVAL
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free, malloc

from pyx.base.errors cimport fail, fail_memory
from pyx.base.system cimport live
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.references cimport revocation_count, window_drop, window_hold
from pyx.engine.core.types cimport WindowInfo
from pyx.engine.core.validate cimport check_request, fail_window_closed
from pyx.engine.core.window_table cimport window_table_below
from pyx.engine.pipeline.range_lock cimport share_backing
from pyx.includes.api cimport SKIFF_NO_STREAM
from pyx.includes.atomic cimport atomic_add, atomic_get
from pyx.memory.layout cimport segment_length, segments_of
from pyx.memory.memory_ops cimport Address
from pyx.memory.span cimport span_at


cdef void drop_members(void* context) noexcept nogil:
    cdef const Window* compound = <Window*>context
    cdef size_t at
    for at in range(compound.member_count):
        window_drop(compound.members[at])


cdef Window* compound_new(size_t capacity) noexcept nogil:
    cdef Window* compound = <Window*>calloc(1, sizeof(Window))
    cdef Window** members = <Window**>malloc(capacity * sizeof(Window*))
    if compound == NULL or members == NULL:
        free(compound)
        free(members)
        return NULL
    compound.references = compound.holds = compound.releases.pending = 1
    compound.members, compound.revocations = members, revocation_count()
    compound.release, compound.context = drop_members, compound
    compound.info.name, compound.stream = "", SKIFF_NO_STREAM
    atomic_add(&live().windows, 1)
    return compound


cdef int add_member(Window* compound, Window* window) noexcept nogil:
    if compound.member_count == 0:
        compound.start = Address(window.start.device, window.start.buffer, NULL)
    if window.start.device != compound.start.device or window.start.buffer != compound.start.buffer:
        return fail(EINVAL, "the windows of one request must share a device and an OpenCL buffer")
    if atomic_get(&window.revoked):
        return fail_window_closed()
    compound.members[compound.member_count] = window_hold(window)
    compound.member_count += 1
    return 0


cdef int compound_bind(Endpoint* ep, const Frame* frame, Layout* layout, Window** out,
                       Span* target) noexcept nogil:
    check_locked(ep)
    cdef Window* compound = compound_new(layout.start_count)
    cdef Window* window = NULL
    cdef Frame part = frame[0]
    cdef size_t at
    cdef bint is_new
    cdef int result
    out[0] = compound
    if compound == NULL:
        return fail_memory()
    for at in range(layout.start_count):
        part.offset = frame.offset + segments_of(layout)[at].start
        part.length = segment_length(layout, at)
        is_new = window == NULL or part.offset - window.info.offset >= window.info.length
        if is_new:
            window = <Window*>window_table_below(&ep.windows.local, part.offset)
        result = (check_request(<WindowInfo*>window, &part, NULL)
                  or (add_member(compound, window) if is_new else 0))
        if result < 0:
            return result
        segments_of(layout)[at].start = <int64_t>window.start.at + part.offset - window.info.offset
    share_backing(compound)
    target[0] = span_at(&compound.start, frame.length, layout)
    return 0
