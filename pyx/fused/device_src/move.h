/* Copies and fused operations on a device: target = op(target, scale * source). */
typedef union { uint64_t bits; ELEMENT element; } Scale;

#define float_widen(number) (number)
#define float_round(number) (number)

SKIFF_INLINE ELEMENT combine(uint32_t op, ELEMENT old, ELEMENT fresh, uint64_t bias) {
#if IS_INTEGER
    if (op == OP_SUM) return (ELEMENT)(old + fresh);
    if (op == OP_PROD) return (ELEMENT)((uint64_t)old * fresh);
    return INTEGER_KEEPS_OLD(op, old, fresh, (ELEMENT)bias) ? old : fresh;
#elif IS_NARROW
    float left = NUMBER(old), right = NUMBER(fresh);
    if (op == OP_SUM) return JOIN(ELEMENT, _round)(left + right);
    if (op == OP_PROD) return JOIN(ELEMENT, _round)(left * right);
    int keeps_old = REAL_KEEPS_OLD(op, left, right) | (IS_HALF & (left == right));
    return JOIN(ELEMENT, _of)(keeps_old ? old.bits : fresh.bits);
#else
    if (op == OP_SUM) return old + fresh;
    if (op == OP_PROD) return old * fresh;
    return REAL_KEEPS_OLD(op, old, fresh) ? old : fresh;
#endif
}

#define COMBINE(op, left) EACH(k, PACK) fresh.at[k] = combine(op, left, fresh.at[k], bias)

SKIFF_INLINE void store(GLOBAL char *address, Elements old, Sources loaded, int packed, uint32_t op,
                       int scaled, ELEMENT factor, uint64_t bias) {
    Elements fresh;
#if IS_CONVERTED
    EACH(k, PACK) fresh.at[k] = JOIN(ELEMENT, _round)(JOIN(SOURCE, _widen)(loaded.at[k]));
#else
    EACH(k, PACK) fresh.at[k] = loaded.at[k];
#endif
    if (scaled) { COMBINE(OP_PROD, factor); }
    if (op == OP_SUM) { COMBINE(OP_SUM, old.at[k]); }
    else if (op == OP_PROD) { COMBINE(OP_PROD, old.at[k]); }
    else if (op != OP_COPY) { COMBINE(op, old.at[k]); }
    if (packed) *(GLOBAL Elements *)address = fresh;
    else *(GLOBAL ELEMENT *)address = fresh.at[0];
}

#define STORE(address, k, packed, op) \
    store(address, old[k], loaded[k], packed, (uint32_t)op, scaled != 0, factor.element, bias)

/* With `tile` 0 the target's blocks may overlap. Each work-item then walks all of them in order,
 * and takes the addresses that are congruent to its number. The items number a power of two. */
SKIFF_KERNEL void skiff_move(SIDE_PARAMETERS(target), SIDE_PARAMETERS(source),
                             GLOBAL const uint64_t *table, uint64_t count, uint64_t tile,
                             uint64_t packed, uint64_t op, uint64_t bias, uint64_t scaled,
                             uint64_t scale) {
    Side target = SIDE(target), source = SIDE(source);
    uint32_t width = packed ? PACK : 1;
    uint32_t target_unit = width * sizeof(ELEMENT), source_unit = width * sizeof(SOURCE);
    uint64_t items = SKIFF_GROUP_COUNT * SKIFF_GROUP;
    uint64_t step = tile ? SKIFF_GROUP : items;
    uint64_t next = SKIFF_GROUP_INDEX * tile;
    Scale factor = {scale};
    while (next < count) {
        uint64_t unit, end;
        if (tile) {
            unit = next + SKIFF_LOCAL_ID;
            end = next + tile;
            next += SKIFF_GROUP_COUNT * tile;
        } else {
            uint64_t start = (uint64_t)seek(&target, table, next * target_unit);
            uint64_t reach = target.end - target.position;
            uint64_t slot = packed ? start / 16 : start / sizeof(ELEMENT);
            unit = next + ((SKIFF_GROUP_INDEX * SKIFF_GROUP + SKIFF_LOCAL_ID - slot) & (items - 1));
            next = end = packed ? reach / 16 : reach / sizeof(ELEMENT);
        }
        if (end > count) end = count;
        while (unit < end) {
            GLOBAL char *to = target_memory + seek(&target, table, unit * target_unit);
            GLOBAL char *from = source_memory + seek(&source, table, unit * source_unit);
            Elements old[DEPTH];
            Sources loaded[DEPTH];
#if DEPTH > 1
            /* Within a block, several loads go out before the first is needed. */
            uint64_t last = unit + (DEPTH - 1) * SKIFF_GROUP;
            if (packed && tile && last < end && target.position + last * target_unit < target.end
                && source.position + last * source_unit < source.end) {
                EACH(k, DEPTH) loaded[k] = ((GLOBAL Sources *)from)[k * SKIFF_GROUP];
                if (op == OP_COPY) {
                    EACH(k, DEPTH) STORE(to + 16 * k * SKIFF_GROUP, k, 1, OP_COPY);
                } else {
                    EACH(k, DEPTH) old[k] = ((GLOBAL Elements *)to)[k * SKIFF_GROUP];
                    EACH(k, DEPTH) STORE(to + 16 * k * SKIFF_GROUP, k, 1, op);
                }
                unit = last + SKIFF_GROUP;
                continue;
            }
#endif
            LOAD(loaded[0], Sources, SOURCE, from, packed)
            if (op != OP_COPY) { LOAD(old[0], Elements, ELEMENT, to, packed) }
            STORE(to, 0, packed != 0, op);
            unit += step;
        }
    }
}
