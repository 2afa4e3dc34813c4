from forwarder.scif.memory.proc_maps cimport Mapping


# Whether it is part of an arena, where malloc keeps its own records among the blocks.
cdef extern bint is_in_heap(const Mapping* mapping) noexcept nogil
# Whether it is the whole of one large block, which realloc would grow with mremap.
cdef extern bint is_whole_block(const Mapping* mapping) noexcept nogil
