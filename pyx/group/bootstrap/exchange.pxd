from pyx.group.bootstrap.launchers cimport BootstrapInfo
from pyx.group.core.types cimport Deadline

# Gives the group its listener, its control connections and every rank's address.
cdef extern int group_bootstrap(const Deadline* deadline, const BootstrapInfo* info) noexcept nogil
