# Gives new windows their offsets, and adds all of them or none to the table of their owner, whose
# lock the caller holds.
from pyx.engine.core.types cimport Window, WindowTable
cdef extern int windows_place(WindowTable* table, Window** windows, size_t count) noexcept nogil
