# Fails with EINVAL if the result of the batch would depend on the order of its transfers. It marks
# the entries that are repeats. Each entry's `target` must be set.
from pyx.engine.core.types cimport Batch
cdef extern int hazards_check(Batch* batch) noexcept nogil
