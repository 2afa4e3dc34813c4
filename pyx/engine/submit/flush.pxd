from pyx.engine.core.types cimport REPORT_TO_OWNER, Endpoint, Op
from pyx.includes.api cimport SKIFF_AWAITED, SKIFF_FENCE, SKIFF_FENCE_PEER, SKIFF_RECV
from pyx.includes.closing_api cimport Closing
from pyx.includes.linux cimport ECANCELED

cdef extern int flush_step(Endpoint* ep, Closing* closing) noexcept nogil
cdef extern void farewell_begin(Endpoint* ep) noexcept nogil
cdef extern int farewell_await(Endpoint* ep, const Closing* closing) noexcept nogil
# With the endpoint locked.
cdef extern int check_completions(const Endpoint* ep) noexcept nogil
# The same, unless the op is done and nobody else can reach it.
cdef extern void mark_failure_seen(Op* op) noexcept nogil


cdef inline bint is_unseen_failure(const Op* op) noexcept nogil:
    """Of an op that is done. These are counted in the endpoint's unseen_failures."""
    return (op.result < 0 and op.result != -ECANCELED and op.report == REPORT_TO_OWNER
            and not op.flags & SKIFF_AWAITED
            and op.kind not in (SKIFF_RECV, SKIFF_FENCE, SKIFF_FENCE_PEER))
