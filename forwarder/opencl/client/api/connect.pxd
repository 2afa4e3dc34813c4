from forwarder.opencl.common.serialize cimport Bytes


# Whether the settings name any server.
cdef extern bint has_servers() noexcept nogil
# The devices of every daemon that responds. The first call connects, and releases the lock.
cdef extern const Bytes* root_devices() noexcept nogil
