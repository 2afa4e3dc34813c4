"""Finds a vectored op's windows at each run, and where a direct path reaches their segments."""
from libc.errno cimport ESTALE
from libc.stdint cimport uint64_t
from libc.stdlib cimport malloc

from pyx.base.errors cimport fail
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.types cimport Endpoint, RemoteWindow, Vectored
from pyx.engine.core.window_table cimport window_table_with_id
from pyx.memory.layout cimport Layout, Segment, segments_of
from pyx.memory.span cimport layout_size


cdef int vectored_check(Op* op) noexcept nogil:
    cdef Endpoint* ep = op.endpoint
    cdef Vectored* vectored = op.vectored
    cdef size_t at
    check_locked(ep)
    for at in range(vectored.window_count if vectored.checked_at != ep.windows.remotes_closed
                    else 0):
        if window_table_with_id(&ep.windows.remote, vectored.window_ids[at]) == NULL:
            return fail(ESTALE, "the peer has closed one of the batch's windows")
    vectored.checked_at, op.target = ep.windows.remotes_closed, vectored.windows[0]
    return 0


cdef inline uint64_t direct_address(const RemoteWindow* window) noexcept nogil:
    if window.opened_count > 0:
        return <uint64_t>window.opened.at
    return <uint64_t>window.mapped or window.native


cdef Layout* direct_layout(const Vectored* vectored) noexcept nogil:
    cdef size_t at, size = layout_size(vectored.remote)
    cdef const RemoteWindow* first = vectored.windows[0]
    cdef RemoteWindow** window = vectored.windows
    cdef uint64_t low = 0, length = first.info.length, shift = 0
    cdef Layout* layout = <Layout*>malloc(size)
    if layout == NULL:
        return NULL
    layout[0] = vectored.remote[0]
    for at in range(layout.start_count):
        segment = segments_of(vectored.remote)[at]
        if segment.start - low >= length:
            window += 1
            low, length = window[0].info.offset - first.info.offset, window[0].info.length
            shift = direct_address(window[0]) - direct_address(first) - low
        segments_of(layout)[at] = Segment(segment.start + shift, segment.end)
    return layout


cdef bint vectored_go_direct(Op* op) noexcept nogil:
    check_locked(op.endpoint)
    if op.vectored.direct == NULL:
        op.vectored.direct = direct_layout(op.vectored)
    if op.vectored.direct != NULL:
        op.remote.layout = op.vectored.direct
    return op.vectored.direct != NULL
