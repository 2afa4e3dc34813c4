/* The 16-bit floats, for libskiff itself and for the programs that it generates. The conversions
 * have no branches, so that loops around them vectorise. They round to nearest even. */
#ifndef SKIFF_INLINE
#include <stdint.h>
#define SKIFF_INLINE static inline __attribute__((always_inline))
#endif

/* Structs, so that arithmetic on the bits is a compile error. */
typedef struct { uint16_t bits; } skiff_half;
typedef struct { uint16_t bits; } skiff_bfloat16;

typedef union { float number; uint32_t bits; } skiff_float_view;

SKIFF_INLINE uint32_t skiff_bits_of(float number) {
    skiff_float_view view;
    view.number = number;
    return view.bits;
}

SKIFF_INLINE float skiff_float_of(uint32_t bits) {
    skiff_float_view view;
    view.bits = bits;
    return view.number;
}

SKIFF_INLINE uint32_t skiff_choose(int condition, uint32_t yes, uint32_t no) {
    uint32_t mask = 0u - (uint32_t)condition;
    return (yes & mask) | (no & ~mask);
}

SKIFF_INLINE skiff_half skiff_half_of(uint16_t bits) {
    skiff_half value = {bits};
    return value;
}

SKIFF_INLINE skiff_bfloat16 skiff_bfloat16_of(uint16_t bits) {
    skiff_bfloat16 value = {bits};
    return value;
}

SKIFF_INLINE float skiff_half_widen(skiff_half value) {
    uint32_t bits = value.bits;
    int32_t size = (int32_t)((bits & 0x7fffu) << 13);
    uint32_t normal = (uint32_t)size + skiff_choose(size >= 31 << 23, 224u << 23, 112u << 23);
    /* A denormal is given a leading one, which is then subtracted. */
    float denormal = skiff_float_of((uint32_t)size + (113u << 23)) - skiff_float_of(113u << 23);
    return skiff_float_of((bits & 0x8000u) << 16
                          | skiff_choose(size < 1 << 23, skiff_bits_of(denormal), normal));
}

SKIFF_INLINE skiff_half skiff_half_round(float number) {
#ifdef __CUDACC_RTC__
    uint16_t rounded;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(rounded) : "f"(number));
    return skiff_half_of(rounded);
#else
    uint32_t bits = skiff_bits_of(number);
    uint32_t size = bits & 0x7fffffffu;
    uint32_t normal = (size - (112u << 23) + 0xfffu + (size >> 13 & 1u)) >> 13;
    /* The last place of 0.5f is that of a denormal, so the addition does the rounding. */
    uint32_t denormal = skiff_bits_of(skiff_float_of(size) + 0.5f) - skiff_bits_of(0.5f);
    uint32_t huge = skiff_choose((int32_t)size > 255 << 23, 0x7e00u, 0x7c00u);
    uint32_t finite = skiff_choose((int32_t)size < 113 << 23, denormal, normal);
    return skiff_half_of(
        (uint16_t)((bits >> 16 & 0x8000u) | skiff_choose((int32_t)size < 143 << 23, finite, huge)));
#endif
}

SKIFF_INLINE float skiff_bfloat16_widen(skiff_bfloat16 value) {
    return skiff_float_of((uint32_t)value.bits << 16);
}

SKIFF_INLINE skiff_bfloat16 skiff_bfloat16_round(float number) {
    uint32_t bits = skiff_bits_of(number);
    uint32_t nearest = bits + 0x7fffu + (bits >> 16 & 1u);
    uint32_t quiet = (bits & 0x80000000u) | 0x7fc00000u;
    int is_nan = (int32_t)(bits & 0x7fffffffu) > 255 << 23;
    return skiff_bfloat16_of((uint16_t)(skiff_choose(is_nan, quiet, nearest) >> 16));
}
