from pyx.group.bootstrap.launchers cimport BootstrapInfo
from pyx.group.core.types cimport ControlMessage, Deadline
from pyx.includes.api cimport skiff_endpoint

# Tries until rank 0 has accepted us.
cdef extern int find_rank_0(const Deadline* deadline, const BootstrapInfo* info,
                            skiff_endpoint** endpoint, ControlMessage* response) noexcept nogil
