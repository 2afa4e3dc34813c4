from pyx.engine.core.types cimport Endpoint, Op
from pyx.includes.api cimport skiff_transfer

cdef extern Op* small_frame_send(Endpoint* ep, const skiff_transfer* transfer) noexcept nogil
