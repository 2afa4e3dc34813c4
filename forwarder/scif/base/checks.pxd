from forwarder.scif.request cimport Order


# What a call's arguments alone can get wrong.
cdef extern int check_register(const Order* order) noexcept nogil
cdef extern int check_unregister(const Order* order) noexcept nogil
cdef extern int check_transfer(const Order* order) noexcept nogil
# 0 for an unknown type.
cdef extern size_t element_size(int type) noexcept nogil
# How many bytes of a read or a write must land before the rest do.
cdef extern size_t before_last_line(const Order* order) noexcept nogil
