from forwarder.opencl.client.core.types cimport Build, Program


# Loads the binary or the built-in kernels on the device. It releases the lock while it waits.
cdef extern int load(Program* program, Build* build) noexcept nogil
