from pyx.engine.core.types cimport Connection

# These need the control lock. `owner` is the link's connection, and `stripe` a further one.
cdef extern int stripes_plan(Connection* owner, const unsigned char* token) noexcept nogil
cdef extern int stripe_advance(Connection* stripe) noexcept nogil

# The client's side.
cdef extern void stripes_dial_if_wanted(Connection* owner) noexcept nogil
cdef extern int stripe_send_token(Connection* stripe) noexcept nogil
cdef extern void stripe_tick(Connection* stripe) noexcept nogil
cdef extern void stripe_dial_ended(Connection* owner, int error) noexcept nogil

# The listener's side.
cdef extern bint stripe_join(Connection* stripe) noexcept nogil
