# What collectives are made of. Places count bytes of the call's data.
from libc.stdint cimport uint32_t, uint64_t

from pyx.group.model cimport Run
from pyx.includes.api cimport skiff_endpoint, skiff_request

cdef struct Stretch:
    uint64_t start, length

# The link to that rank, or NULL once the run has failed.
cdef extern skiff_endpoint* reach(Run* run, uint32_t rank) noexcept nogil
# After a wait of one slice: whether it only ran out, and the run goes on.
cdef extern bint tries_again(Run* run) noexcept nogil
# Waits for that rank's window of that name, and returns its offset.
cdef extern uint64_t find_window(Run* run, uint32_t rank, const char* name) noexcept nogil

# A message's buffer is in use until its request has been finished.
cdef extern skiff_request* post_message(Run* run, uint32_t rank, unsigned kind, void* data,
                                        uint64_t length) noexcept nogil
# Waits for it and frees it. Returns the length of a message that was received.
cdef extern uint64_t finish(Run* run, skiff_request* request) noexcept nogil

# Opens our data to that rank. It acts on them no sooner.
cdef extern void meet(Run* run, uint32_t rank) noexcept nogil
# Combines ours into theirs, and tells them.
cdef extern void add_to(Run* run, uint32_t rank, Stretch stretch) noexcept nogil
cdef extern void fetch(Run* run, uint32_t rank, Stretch stretch) noexcept nogil
cdef extern void tell(Run* run, uint32_t rank) noexcept nogil
cdef extern void hear(Run* run, uint32_t rank) noexcept nogil
# That rank will tell us when it has fetched, and we need not hear it until the end.
cdef extern void expect_receipt(Run* run, uint32_t rank) noexcept nogil
cdef extern void await_receipts(Run* run) noexcept nogil
cdef extern void let_go(Run* run) noexcept nogil
