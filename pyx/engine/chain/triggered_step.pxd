from pyx.engine.core.frame_codec cimport Extras
from pyx.engine.core.types cimport Endpoint, Guard, Lock
from pyx.engine.core.wire cimport Step
from pyx.fused.kernels.kernel cimport Kernel
from pyx.memory.layout cimport Pattern

# One step of a chain that a peer has left here. It points into the chain's own bytes.
cdef struct Duty:
    const Step* step
    Pattern* own_pattern
    Extras extras
    Kernel* kernel  # held
    Endpoint* onward  # where a forward goes
    Guard* guard  # a wait's, if the chain uses that window

# Those of one such chain. See guards.pyx.
cdef struct Guards:
    void* first
    Duty* duties
    int duty_count
    Lock* lock  # of the windows that it is filling for other chains

# It takes the lock of `ep`, the endpoint to that peer, when it needs it.
cdef extern int duty_do(Endpoint* ep, const Duty* duty, Guards* guards,
                        const int* stop) noexcept nogil
