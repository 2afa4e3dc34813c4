/* Calls a portable kernel's body for each element. codegen.pyx defines SKIFF_PARAMETERS, and
 * SKIFF_ARGUMENTS for the body, each with a final comma; on the host also SKIFF_UNPACK. */
#define SKIFF_ELEMENT(index, filtering) \
    { \
        bool skiff_keeps = true; \
        skiff_body(SKIFF_ARGUMENTS skiff_first + index, SKIFF_POSITION(index), &skiff_keeps); \
        if (SKIFF_FILTERS && filtering) skiff_kept[index] = skiff_keeps; \
    }

#ifdef SKIFF_ON_HOST

#define SKIFF_POSITION(index) (skiff_position + index)

__attribute__((visibility("default")))
void skiff_entry(void *const *skiff_arguments, int64_t skiff_first, int64_t skiff_count,
                 uint8_t *skiff_kept, int64_t skiff_position) {
    SKIFF_UNPACK
    if (SKIFF_FILTERS && skiff_kept) {
        for (int64_t skiff_at = 0; skiff_at < skiff_count; skiff_at++) SKIFF_ELEMENT(skiff_at, 1)
    } else {
        for (int64_t skiff_at = 0; skiff_at < skiff_count; skiff_at++) SKIFF_ELEMENT(skiff_at, 0)
    }
}

#else

#if SKIFF_USES_POSITION
/* The launch starts at index `skiff_from`. From entry `skiff_table` on, `skiff_starts` has the
 * position of each block. Without blocks, the elements are consecutive. */
#define SKIFF_BLOCKS \
    int64_t skiff_from, int64_t skiff_shift, int64_t skiff_block, int64_t skiff_table, \
    GLOBAL const int64_t *skiff_starts,
#define SKIFF_POSITION(index) \
    (skiff_block ? skiff_starts[skiff_table + (index + skiff_shift) / skiff_block] \
                       + (index + skiff_shift) % skiff_block \
                 : index + skiff_shift)
#else
#define SKIFF_BLOCKS
#define SKIFF_POSITION(index) 0
#define skiff_from 0
#endif

SKIFF_KERNEL void skiff_entry(SKIFF_PARAMETERS SKIFF_BLOCKS int64_t skiff_first,
                              int64_t skiff_count, int64_t skiff_tile, int64_t skiff_filtering,
                              GLOBAL uint8_t *skiff_kept) {
    int64_t skiff_start = skiff_from + (int64_t)SKIFF_GROUP_INDEX * skiff_tile;
    int64_t skiff_end = min(skiff_start + skiff_tile, skiff_count);
    for (int64_t skiff_at = skiff_start + SKIFF_LOCAL_ID; skiff_at < skiff_end;
         skiff_at += SKIFF_GROUP) SKIFF_ELEMENT(skiff_at, skiff_filtering)
}

#endif

/* For the body, which follows. With `+ 0`, a declaration of `keep` does not compile. */
#if SKIFF_FILTERS
#define keep (*(skiff_keep + 0))
#endif
