from libc.stdint cimport uint64_t

from pyx.engine.core.types cimport Catalog, Extent

cdef extern int catalog_add(Catalog* catalog, Extent* extent) noexcept nogil
cdef extern void catalog_remove(Catalog* catalog, const Extent* extent) noexcept nogil
cdef extern void catalog_replace(Catalog* catalog, Extent* extent) noexcept nogil
cdef extern void catalog_clear(Catalog* catalog) noexcept nogil
cdef extern Extent* catalog_below(const Catalog* catalog, uint64_t offset) noexcept nogil
cdef extern Extent* catalog_at(const Catalog* catalog, uint64_t offset) noexcept nogil
cdef extern Extent* catalog_overlap(const Catalog* catalog, uint64_t offset,
                                    uint64_t length) noexcept nogil
cdef extern Extent* catalog_named(const Catalog* catalog, const char* name,
                                  uint64_t from_offset) noexcept nogil
cdef extern Extent* catalog_nth(Catalog* catalog, size_t index) noexcept nogil
