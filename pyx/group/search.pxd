from pyx.group.launchers cimport Seat
from pyx.group.model cimport CancelCheck, Word
from pyx.includes.api cimport skiff_endpoint

# Dials until rank 0 has welcomed us.
cdef extern int find_rank_0(const CancelCheck* patience, const Seat* seat, skiff_endpoint** link,
                            Word* welcome) noexcept nogil
