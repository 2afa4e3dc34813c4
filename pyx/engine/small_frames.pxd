from pyx.api cimport skiff_transfer
from pyx.engine.model cimport Endpoint, Op

cdef extern Op* small_frame_send(Endpoint* ep, const skiff_transfer* transfer) noexcept nogil
