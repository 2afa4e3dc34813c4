/* How the built-in device kernels find and load their elements. device_launch.pyx defines:
 *   ELEMENT, SOURCE       the target's and the source's types; integers are always unsigned
 *   IS_INTEGER, IS_NARROW, IS_HALF, IS_CONVERTED   which kind of ELEMENT, or of SOURCE, that is
 *   OP_COPY ... OP_MAX    the operations
 *   STRIDED ... SEGMENTS  the forms of a side
 *   SKIFF_GROUP, DEPTH    work-items in a group, and the loads that each has in flight
 *
 * Work is counted in units: one element, or with `packed` 16 bytes of the target. A group takes a
 * tile of consecutive units at a time. */
#define PACK ((int)(16 / sizeof(ELEMENT)))
#define JOIN_EXPANDED(left, right) left##right
#define JOIN(left, right) JOIN_EXPANDED(left, right)
#define EACH(index, count) _Pragma("unroll") for (int index = 0; index < (count); index++)

#if SKIFF_GROUP == 1
/* A CPU needs no alignment, and its buffers may be the program's own memory, which has none. */
#define PACK_ALIGNED(type) type
#else
#define PACK_ALIGNED(type) SKIFF_ALIGNED(PACK * sizeof(type)) type
#endif
typedef struct { PACK_ALIGNED(ELEMENT) at[PACK]; } Elements;
typedef struct { PACK_ALIGNED(SOURCE) at[PACK]; } Sources;

#if IS_NARROW
#define NUMBER(element) JOIN(ELEMENT, _widen)(element)
#else
#define NUMBER(element) (element)
#endif

/* The sign bit, as `bias`, makes an unsigned comparison a signed one. */
#define INTEGER_KEEPS_OLD(op, old, fresh, bias) \
    ((op) == OP_MIN ? ((old) ^ (bias)) < ((fresh) ^ (bias)) : ((old) ^ (bias)) > ((fresh) ^ (bias)))
/* A NaN on either side wins. */
#define REAL_KEEPS_OLD(op, old, fresh) \
    (((op) == OP_MIN ? (old) < (fresh) : (old) > (fresh)) | ((old) != (old)))

/* The source or the target. Everything is in bytes, but for the indexes into the table. */
typedef struct {
    uint64_t offset, position, block;
    uint64_t stride; /* of the outermost axis, where there are no starts */
    /* The other axes run from `axes` up to `starts`. With SEGMENTS, `axes` counts the segments. */
    uint32_t axes, starts, form;
    uint64_t origin, end; /* up to position `end`, a byte lies at origin + its position */
} Side;

#define SIDE_PARAMETERS(name) \
    GLOBAL char *name##_memory, uint64_t name##_offset, uint64_t name##_position, \
    uint64_t name##_block, uint64_t name##_stride, uint64_t name##_axes, uint64_t name##_starts, \
    uint64_t name##_form
#define SIDE(name) \
    {name##_offset, name##_position, name##_block, name##_stride, (uint32_t)name##_axes, \
     (uint32_t)name##_starts, (uint32_t)name##_form, 0, 0}

SKIFF_INLINE uint64_t quotient(uint64_t whole, uint64_t part) {
    if (whole < part) return 0;
    return whole >> 32 ? whole / part : (uint32_t)whole / (uint32_t)part;
}

/* The table has each segment's start and end. The first guess is right if they are of one length. */
SKIFF_INLINE void find_segment(Side *side, GLOBAL const uint64_t *segments, uint64_t position) {
    uint32_t low = 0, high = side->axes - 1;
    uint64_t guess = quotient(position, side->block);
    if (guess <= high && segments[2 * guess + 1] > position) {
        high = (uint32_t)guess;
        if (guess == 0 || segments[2 * guess - 1] <= position) low = high;
    }
    while (low < high) {
        uint32_t middle = (low + high) / 2;
        if (segments[2 * middle + 1] <= position) low = middle + 1;
        else high = middle;
    }
    side->end = segments[2 * low + 1];
    side->origin = side->offset + segments[2 * low] - (low ? segments[2 * low - 1] : 0);
}

/* The offset of the side's byte number `distance`. That only rises, so it divides once a block. */
SKIFF_INLINE int64_t seek(Side *side, GLOBAL const uint64_t *table, uint64_t distance) {
    uint64_t position = side->position + distance;
    if (position >= side->end && side->form == SEGMENTS) {
        find_segment(side, table + side->starts, position);
    } else if (position >= side->end) {
        uint64_t index = quotient(position, side->block);
        side->end = (index + 1) * side->block;
        side->origin = side->offset - index * side->block;
        _Pragma("unroll 1")
        for (uint32_t axis = side->starts; axis != side->axes; axis -= 2) {
            uint64_t outer = quotient(index, table[axis - 2]);
            side->origin += (index - outer * table[axis - 2]) * table[axis - 1];
            index = outer;
        }
        side->origin += side->form == STARTS ? table[side->starts + index] : index * side->stride;
    }
    return (int64_t)(side->origin + position);
}

/* A single element is copied to the whole pack, so that nothing is computed from undefined ones. */
#define LOAD(into, Pack, type, address, packed) \
    if (packed) { \
        into = *(GLOBAL const Pack *)(address); \
    } else { \
        type single = *(GLOBAL const type *)(address); \
        EACH(copy, PACK) into.at[copy] = single; \
    }
