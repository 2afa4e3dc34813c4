from pyx.memory.cuda.context cimport Gpu
from pyx.memory.cuda.export cimport Export

# Call both with the GPU's context current. EPERM says why the run cannot be mapped.
cdef extern int chunks_map(const Gpu* gpu, const Export* run, char** base) noexcept nogil
cdef extern void chunks_unmap(char* base, size_t size) noexcept nogil
