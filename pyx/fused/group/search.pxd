from pyx.api cimport skiff_endpoint
from pyx.fused.group.launchers cimport Seat
from pyx.fused.group.model cimport Patience, Word

# Dials until rank 0 has welcomed us.
cdef extern int find_rank_0(const Patience* patience, const Seat* seat, skiff_endpoint** link,
                            Word* welcome) noexcept nogil
