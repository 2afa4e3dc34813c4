from libc.stdint cimport uint64_t

from forwarder.opencl.client.core.types cimport Context
from pyx.includes.opencl cimport cl_image_format


# Bytes in a pixel, or 0 unless OpenCL 1.2 has that format.
cdef extern size_t element_size(const cl_image_format* format) noexcept nogil
# The first call for each image type and access queries the nodes, and releases the lock.
cdef extern int check_supported(Context* context, uint64_t flags, unsigned type,
                                const cl_image_format* format) noexcept nogil
