/* Reductions on a device. Each group leaves one partial total, and the host combines those. */
#if IS_INTEGER
typedef uint64_t Total;
/* The sign bit, as `bias`, extends the sign. */
#define TOTAL_OF(element) (((uint64_t)(element) ^ bias) - bias)
#define KEEPS_OLD(old, fresh) INTEGER_KEEPS_OLD(op, old, fresh, bias ? 1ul << 63 : 0ul)
#else
typedef double Total;
#define TOTAL_OF(element) ((double)NUMBER(element))
#define KEEPS_OLD(old, fresh) REAL_KEEPS_OLD(op, old, fresh)
#endif

typedef union { uint64_t bits; Total total; } Identity;

SKIFF_INLINE Total fold(uint64_t op, Total old, Total fresh, uint64_t bias) {
    if (op == OP_SUM) return old + fresh;
    if (op == OP_PROD) return old * fresh;
    return KEEPS_OLD(old, fresh) ? old : fresh;
}

SKIFF_KERNEL void skiff_fold(SIDE_PARAMETERS(source), GLOBAL const uint64_t *table, uint64_t count,
                             uint64_t tile, uint64_t packed, uint64_t op, uint64_t bias,
                             uint64_t identity, GLOBAL Total *partials) {
    SKIFF_SHARED Total totals[SKIFF_GROUP];
    Side source = SIDE(source);
    Identity start = {identity};
    Total total = start.total;
    uint32_t source_unit = (packed ? PACK : 1) * sizeof(ELEMENT);
    for (uint64_t next = SKIFF_GROUP_INDEX * tile; next < count; next += SKIFF_GROUP_COUNT * tile) {
        uint64_t end = next + tile < count ? next + tile : count;
        for (uint64_t unit = next + SKIFF_LOCAL_ID; unit < end; unit += SKIFF_GROUP) {
            GLOBAL const char *from = source_memory + seek(&source, table, unit * source_unit);
            Elements found;
            LOAD(found, Elements, ELEMENT, from, packed)
            EACH(k, PACK) if (k == 0 || packed) {
                total = fold(op, total, TOTAL_OF(found.at[k]), bias);
            }
        }
    }
    for (uint32_t gap = SKIFF_GROUP / 2; gap > 0; gap /= 2) {
        totals[SKIFF_LOCAL_ID] = total;
        SKIFF_BARRIER();
        if (SKIFF_LOCAL_ID < gap) total = fold(op, total, totals[SKIFF_LOCAL_ID + gap], bias);
        SKIFF_BARRIER();
    }
    if (SKIFF_LOCAL_ID == 0) partials[SKIFF_GROUP_INDEX] = total;
}
