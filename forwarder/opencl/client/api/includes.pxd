from forwarder.opencl.client.core.types cimport Program
from forwarder.opencl.common.serialize cimport Bytes


# The headers that clCompileProgram is given.
cdef struct Embedded:
    unsigned count
    Program** programs
    const char** names

# Adds the records of a build from source: OPTIONS, CODE, and each header that it may include.
cdef extern void pack_source(const char* source, const char* options, Embedded embedded,
                             Bytes* info) noexcept nogil
