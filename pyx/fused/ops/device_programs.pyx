"""Writes the source of the built-in device kernels, and keeps their programs."""
from libc.errno cimport EINVAL
from libc.stdio cimport FILE, fprintf

from pyx.base.errors cimport fail
from pyx.fused.compile.device_src cimport fold_text, move_text, walk_text
from pyx.fused.compile.programs cimport Build, Program, build_add, build_find, program_from_writer
from pyx.fused.ops.builtin cimport type_is_narrow, type_is_real, type_name, type_size, type_spelling
from pyx.includes.api cimport (
    SKIFF_COPY, SKIFF_FLOAT16, SKIFF_FLOAT64, SKIFF_MAX, SKIFF_MIN, SKIFF_PROD, SKIFF_SUM,
)
from pyx.memory.memory_ops cimport Device

cdef struct Variant:
    bint folds
    unsigned type, source_type

cdef enum:
    TYPES = 16

cdef Build* builds[2][TYPES][TYPES]


cdef void write_source(FILE* out, const Device* device, const void* context) noexcept nogil:
    cdef const Variant* variant = <const Variant*>context
    # Small elements take a register each, which allows fewer loads in flight.
    cdef unsigned depth = min(type_size(variant.type), <size_t>MAX_IN_FLIGHT)
    fprintf(out, "#define ELEMENT %s\n#define SOURCE %s\n#define DEPTH %u\n",
            type_spelling(variant.type), type_spelling(variant.source_type),
            <unsigned>(1u if device.is_cpu else depth))
    fprintf(out, "#define IS_INTEGER %d\n#define IS_NARROW %d\n#define IS_HALF %d\n"
            "#define IS_WIDENED %d\n", <int>(not type_is_real(variant.type)),
            <int>type_is_narrow(variant.type), <int>(variant.type == SKIFF_FLOAT16),
            <int>(variant.type != variant.source_type))
    fprintf(out, "enum { OP_COPY = %d, OP_SUM = %d, OP_PROD = %d, OP_MIN = %d, OP_MAX = %d };\n",
            <int>SKIFF_COPY, <int>SKIFF_SUM, <int>SKIFF_PROD, <int>SKIFF_MIN, <int>SKIFF_MAX)
    fprintf(out, "%s%s", walk_text, fold_text if variant.folds else move_text)


cdef int find(DeviceQueue* queue, Variant variant, void** function) noexcept nogil:
    if not type_is_real(variant.type):
        variant.type = variant.source_type = unsigned_type(type_size(variant.type))
    cdef Build** known = &builds[variant.folds][variant.type][variant.source_type]
    cdef const char** names = ["skiff_move", "skiff_fold"]
    cdef Program* program
    cdef int result = 0
    if build_find(known, queue.device) == NULL:
        result = program_from_writer(queue, write_source, &variant, names[variant.folds], &program)
        if result == 0:
            result = build_add(known, program)
    function[0] = build_find(known, queue.device)
    return result


cdef int move_program(DeviceQueue* queue, unsigned type, unsigned source_type,
                      void** function) noexcept nogil:
    if type == SKIFF_FLOAT64 and not queue.device.has_doubles:
        return fail(EINVAL, "%s has no double precision; use float32, or another device",
                    queue.device.name)
    return find(queue, Variant(False, type, source_type), function)


cdef int fold_program(DeviceQueue* queue, unsigned type, void** function) noexcept nogil:
    if type_is_real(type) and not queue.device.has_doubles:
        return fail(EINVAL, "%s has no double precision, in which %s is reduced; read the elements "
                    "and reduce them yourself", queue.device.name, type_name(type))
    return find(queue, Variant(True, type, type), function)
