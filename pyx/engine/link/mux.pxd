# A link that multiplexes data and control bytes on one stream. The carrier is the link under it.
from libc.stdint cimport uint32_t, uint64_t

from pyx.engine.core.types cimport Mux
from pyx.includes.transport_api cimport skiff_transport

cdef enum:
    MUX_CONTROL = 256  # control bytes that may wait, each way

# mux_new needs the control lock, and takes over the link if it succeeds. The mux lives until it has
# been both closed as a link and dropped. It sends no data until mux_release.
cdef extern Mux* mux_new(const skiff_transport* carrier, void* link) noexcept nogil
cdef extern const skiff_transport* mux_transport(const Mux* mux) noexcept nogil
cdef extern const skiff_transport* mux_carrier(const Mux* mux) noexcept nogil
cdef extern void mux_release(Mux* mux) noexcept nogil
cdef extern void mux_drop(Mux* mux) noexcept nogil

# On any thread. Unless `must_queue`, the bytes are dropped if another thread is sending.
cdef extern void mux_send_control(Mux* mux, const char* bytes, size_t count,
                                  bint must_queue) noexcept nogil

# On any thread: the bytes received of any kind, and of data; whether data has been sent since the
# last call; and whether control bytes are waiting.
cdef extern uint64_t mux_received(const Mux* mux) noexcept nogil
cdef extern uint64_t mux_delivered(const Mux* mux) noexcept nogil
cdef extern bint mux_has_sent(Mux* mux) noexcept nogil
cdef extern bint mux_has_control(const Mux* mux) noexcept nogil

# For the one thread that may receive on the link. mux_poll reads up to the next data, and returns
# whether some is waiting, or a negative errno value. `bytes` must hold MUX_CONTROL.
cdef extern int mux_poll(Mux* mux) noexcept nogil
cdef extern size_t mux_take_control(Mux* mux, char* bytes) noexcept nogil

# On any thread. A stripe is a link of the carrier's transport, and closes with the mux.
cdef extern bint mux_add_stripe(Mux* mux, uint32_t index, void* link) noexcept nogil

# Keeps those with a bit in `mask`. Returns their number, or -1 if one of them is missing.
cdef extern int mux_keep_stripes(Mux* mux, uint64_t mask) noexcept nogil
