from pyx.group.core.types cimport Collective

# Runs a collective whose data was too large for recursive doubling.
cdef extern void run_large(Collective* coll) noexcept nogil
