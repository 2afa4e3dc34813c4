# A user's kernel. It is skiff.h's skiff_kernel, and never changes once it is made.
from libc.stdint cimport int64_t, uint32_t, uint64_t

from pyx.fused.compile.macros cimport Source
from pyx.includes.api cimport SKIFF_MAX_PARAMETERS
from pyx.memory.device_queue cimport DeviceQueue
from pyx.memory.memory_ops cimport Grid, Value
from pyx.memory.span cimport Span

cdef struct Parameter:
    uint32_t type
    uint32_t flags  # SKIFF_POINTER, SKIFF_CONST
    const char* name
    const char* spelling  # of what a pointer to SKIFF_BYTES points at
    uint64_t size  # of the number or of an element; 0 if it is unknown
    bint is_indexed  # the kernel uses element i of it
    bint is_at_position  # the kernel uses element `position` of it
    bint uses_others  # the kernel may use other elements of it
    bint is_invariant  # the body never changes the number, or the pointer itself

cdef struct Kernel:
    int references
    uint64_t serial  # never used again in this process
    unsigned language
    bint filters
    bint uses_position
    unsigned parameter_count
    Parameter parameters[SKIFF_MAX_PARAMETERS]
    char* definition  # the serialised form, which is sent to peers
    size_t definition_size
    # These point into the definition, and each ends with a NUL.
    const char* name
    const char* preamble
    const char* code
    size_t code_length
    char* words  # storage for the parameters' names and spellings
    Source source  # a portable kernel's
    void* builds  # a list of Build

# Takes over `definition`, which is from malloc and from the peer, even if it fails.
cdef extern int kernel_from_definition(char* definition, size_t size, Kernel** out) noexcept nogil
cdef extern bint definition_has_code(const char* definition, size_t size) noexcept nogil
cdef extern Kernel* kernel_hold(Kernel* kernel) noexcept nogil
cdef extern void kernel_drop(Kernel* kernel) noexcept nogil
cdef extern int64_t kernel_count() noexcept nogil

# These run on the queue's device, with a value for each parameter. Threads may run one kernel at
# once. kernel_prepare compiles it if need be, so that the others need not while a lock is held.
cdef extern int kernel_prepare(Kernel* kernel, DeviceQueue* queue) noexcept nogil
cdef extern bint kernel_is_prepared(const Kernel* kernel, const DeviceQueue* queue) noexcept nogil
# On a device it only queues the work.
cdef extern int kernel_launch(Kernel* kernel, DeviceQueue* queue, const Value* values,
                              const Grid* grid) noexcept nogil
# Runs a portable kernel or an installed function for i from `first` on. values[0] and values[1]
# point at element `first`. Without `packed` it is as kernel_launch, for any count, and returns 0.
# With it, values[0] is scratch memory of BOUNCE_SIZE bytes at most. It then waits for the queue,
# leaves the kept elements in `packed`, which is host memory, and returns their number.
# `in_window` is the transfer's span, with its distance from the window's start for a base.
cdef extern int64_t kernel_run_piece(Kernel* kernel, DeviceQueue* queue, const Value* values,
                                     const Span* in_window, uint64_t first, uint64_t count,
                                     char* packed) noexcept nogil
