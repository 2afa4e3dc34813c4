/* The 8-bit floats, which follow halves.h. They round to nearest even. A number that is too large
 * becomes infinity in e5m2, and NaN in e4m3fn, which has no infinity. */
typedef struct { uint8_t bits; } skiff_e4m3fn;
typedef struct { uint8_t bits; } skiff_e5m2;

SKIFF_INLINE skiff_e4m3fn skiff_e4m3fn_of(uint8_t bits) {
    skiff_e4m3fn value = {bits};
    return value;
}

SKIFF_INLINE skiff_e5m2 skiff_e5m2_of(uint8_t bits) {
    skiff_e5m2 value = {bits};
    return value;
}

SKIFF_INLINE float skiff_e5m2_widen(skiff_e5m2 value) {
    return skiff_half_widen(skiff_half_of((uint16_t)(value.bits << 8)));
}

SKIFF_INLINE float skiff_e4m3fn_widen(skiff_e4m3fn value) {
    uint32_t bits = value.bits;
    uint32_t size = (bits & 0x7fu) << 20;
    uint32_t normal = skiff_choose(size == 0x7fu << 20, 0x7fc00000u, size + (120u << 23));
    float denormal = skiff_float_of(size + (121u << 23)) - skiff_float_of(121u << 23);
    return skiff_float_of((bits & 0x80u) << 24
                          | skiff_choose((int32_t)size < 1 << 23, skiff_bits_of(denormal), normal));
}

/* For a format with that exponent bias and number of fraction bits. */
SKIFF_INLINE uint8_t skiff_float8_round(float number, uint32_t bias, uint32_t fraction,
                                        uint32_t overflow, uint32_t nan) {
    uint32_t bits = skiff_bits_of(number);
    uint32_t size = bits & 0x7fffffffu, dropped = 23 - fraction;
    uint32_t normal =
        (size - ((127 - bias) << 23) + (1u << (dropped - 1)) - 1 + (size >> dropped & 1u)) >> dropped;
    /* The last place of `anchor` is that of a denormal, so the addition does the rounding. */
    uint32_t anchor = (128 - bias + dropped) << 23;
    uint32_t denormal = skiff_bits_of(skiff_float_of(size) + skiff_float_of(anchor)) - anchor;
    uint32_t large = skiff_choose((int32_t)size > 255 << 23, nan,
                                  skiff_choose((int32_t)normal < (int32_t)overflow, normal, overflow));
    int is_small = (int32_t)size < (int32_t)((128 - bias) << 23);
    return (uint8_t)((bits >> 24 & 0x80u) | skiff_choose(is_small, denormal, large));
}

SKIFF_INLINE skiff_e4m3fn skiff_e4m3fn_round(float number) {
    return skiff_e4m3fn_of(skiff_float8_round(number, 7, 3, 0x7f, 0x7f));
}

SKIFF_INLINE skiff_e5m2 skiff_e5m2_round(float number) {
    return skiff_e5m2_of(skiff_float8_round(number, 15, 2, 0x7c, 0x7e));
}
