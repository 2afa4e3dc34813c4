from pyx.engine.core.frame_codec cimport ExtFields
from pyx.engine.core.types cimport Endpoint, Guard, Lock
from pyx.engine.core.wire cimport StepSpec
from pyx.fused.kernels.kernel cimport Kernel
from pyx.memory.layout cimport Layout

# One step of a chain that a peer has left here. It points into the chain's own bytes.
cdef struct TriggeredStep:
    const StepSpec* spec
    Layout* own_layout
    ExtFields fields
    Kernel* kernel  # held
    Endpoint* onward  # where a forward goes
    Guard* guard  # a wait's, if the chain uses that window

# Those of one such chain. See guards.pyx.
cdef struct Guards:
    void* first
    TriggeredStep* steps
    int step_count
    Lock* lock  # of the windows that it is filling for other chains

# It takes the lock of `ep`, the endpoint to that peer, when it needs it.
cdef extern int triggered_step_run(Endpoint* ep, const TriggeredStep* step, Guards* guards,
                                   const int* stop) noexcept nogil
