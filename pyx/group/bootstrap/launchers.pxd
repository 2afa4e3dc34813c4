from libc.stdint cimport uint32_t, uint64_t

from pyx.base.sockets cimport ADDRESS_TEXT
from pyx.includes.api cimport skiff_settings
from pyx.includes.group_api cimport skiff_store
from pyx.includes.linux cimport PATH_MAX

cdef enum:
    MAX_HOST = 256
    DERIVED_PORTS = 4

# Who we are, and how to find rank 0.
cdef struct BootstrapInfo:
    uint32_t rank, size
    uint64_t job  # 0 if no launcher names it
    char this_host[MAX_HOST]
    # Where rank 0 listens. The others connect to it, unless there is an entry or a first host.
    char address[ADDRESS_TEXT]
    # Rank 0's entry goes into whichever of these is set.
    skiff_store store
    char key[32]
    char file[PATH_MAX]
    # If this is set, rank 0 listens on a derived port if it can: there, or on another of `nodes`.
    char first_host[MAX_HOST]
    const char* nodes  # Slurm's list, or NULL

# `address` may be NULL. `info` already has the caller's store, if there is one.
cdef extern int info_from_launcher(const skiff_settings* settings, const char* address,
                                   BootstrapInfo* info) noexcept nogil
# The hash of the launcher's job, if this process has that rank and size in it, or else 0.
cdef extern uint64_t launcher_job(uint32_t rank, uint32_t size) noexcept nogil
cdef extern int derived_port(const BootstrapInfo* info, int index) noexcept nogil
# Of Slurm's list, such as "rack[2-3]n[07,09-11],gpu1". False if it has no such node.
cdef extern bint nodelist_nth(const char* nodes, unsigned long index, char* host,
                              size_t capacity) noexcept nogil

cdef inline bint has_entry(const BootstrapInfo* info) noexcept nogil:
    return info.file[0] or info.store.get != NULL
