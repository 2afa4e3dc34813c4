from forwarder.opencl.client.core.types cimport Command, Memory


# A box of bytes: its pitches, and the offsets of its first byte and its end.
cdef struct Box:
    size_t row_pitch, slice_pitch, start, end

# Each adds a part of a memory object to a prepared command: first the source, then the target.
# WRITES without READS means that the command replaces every byte of the part.
cdef extern int use_range(Command* command, Memory* buffer, int access, size_t offset,
                          size_t size) noexcept nogil
cdef extern int use_box(Command* command, Memory* buffer, int access, const size_t* origin,
                        const size_t* region, Box* box) noexcept nogil
cdef extern int use_pixels(Command* command, Memory* image, int access, const size_t* origin,
                           const size_t* region) noexcept nogil
# Checks the pitches, fills in those that are 0, and finds the start and the end.
cdef extern int box_resolve(Box* box, const size_t* origin, const size_t* region) noexcept nogil
cdef extern bint boxes_overlap(Box one, Box other, const size_t* region) noexcept nogil
# What OpenCL calls an image's slice pitch.
cdef extern size_t layer_pitch(const Memory* image) noexcept nogil
cdef extern int check_host_access(const Memory* memory, int access) noexcept nogil
