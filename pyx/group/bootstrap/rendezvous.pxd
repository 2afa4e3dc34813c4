from pyx.group.bootstrap.launchers cimport BootstrapInfo
from pyx.group.core.types cimport Group
from pyx.includes.api cimport skiff_listener

cdef enum:
    ENTRY_TEXT = 1024

# Rank 0 listens for the others, and publishes where. `bound` gets that address.
cdef extern int rendezvous_open(const Group* group, const BootstrapInfo* info,
                                skiff_listener** listener, char* bound) noexcept nogil
cdef extern void rendezvous_close(const BootstrapInfo* info,
                                  skiff_listener* listener) noexcept nogil
# `entry` has ENTRY_TEXT bytes, and is empty if there is none yet.
cdef extern int entry_read(const BootstrapInfo* info, char* entry) noexcept nogil
