"""Receives the peer's notifications, and the tags that come ahead of them."""
from libc.errno cimport ENOSPC

from pyx.engine.core.endpoint cimport protocol_error
from pyx.engine.core.locks cimport check_locked
from pyx.engine.core.tags cimport tag_count_drop, tag_free, tag_new
from pyx.engine.core.window_table cimport window_table_at
from pyx.engine.window.local cimport window_notify


cdef int handle_tag(Endpoint* ep) noexcept nogil:
    check_locked(ep)
    if ep.rx_frame.tag != NULL:
        return protocol_error("a tag for no notification")
    cdef int result = tag_new(&ep.target.peer_tags, ep.rx_frame.header.value, &ep.rx_frame.tag)
    return protocol_error("too many tags") if result == -ENOSPC else result


cdef int handle_notify(Endpoint* ep) noexcept nogil:
    cdef Window* window = <Window*>window_table_at(&ep.windows.local, ep.rx_frame.header.offset)
    if window == NULL:
        return protocol_error("a notification for no window")
    window_notify(ep, window, take_tag(ep))
    return 0


cdef int triggered_notify(Endpoint* ep, Window* window, const StepSpec* spec) noexcept nogil:
    cdef Tag* tag = NULL
    cdef int result = tag_new(&ep.target.triggered_tags, spec.tag, &tag) if spec.is_tagged else 0
    if result == 0:
        window_notify(ep, window, tag)
    return result


cdef void tags_clear(Endpoint* ep) noexcept nogil:
    tag_free(take_tag(ep))
    tag_count_drop(ep.target.peer_tags)
    tag_count_drop(ep.target.triggered_tags)
    ep.target.peer_tags = ep.target.triggered_tags = NULL
