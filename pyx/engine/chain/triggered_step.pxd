from pyx.engine.core.frame_codec cimport ExtFields
from pyx.engine.core.types cimport Endpoint, Guard, Lock
from pyx.engine.core.wire cimport StepSpec
from pyx.fused.kernels.kernel cimport Kernel
from pyx.memory.layout cimport Layout

# One step of a triggered chain. It points into the chain's bytes.
cdef struct TriggeredStep:
    const StepSpec* spec
    Layout* own_layout
    ExtFields fields
    Kernel* kernel  # held
    Endpoint* onward  # where a forward goes
    Guard* guard  # for a wait, if the chain also uses that window's data

# A chain's guards. See guards.pyx.
cdef struct Guards:
    void* first  # a list of GuardedWindow
    TriggeredStep* steps
    int step_count
    Lock* lock  # of the windows that it is filling for other chains

# Call it with no lock held. `ep` is the endpoint to the peer that installed the chain.
cdef extern int triggered_step_run(Endpoint* ep, const TriggeredStep* step, Guards* guards,
                                   const int* stop) noexcept nogil
