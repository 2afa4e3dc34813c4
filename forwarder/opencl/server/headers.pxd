from forwarder.opencl.common.serialize cimport Bytes


# Writes the headers among the records into a new folder, and stores its path, or "" for none.
cdef extern bint headers_write(const Bytes* info, char* folder) noexcept nogil
cdef extern void headers_remove(const char* folder) noexcept nogil
