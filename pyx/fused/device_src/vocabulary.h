/* The names that a portable kernel may use beside C's own and those of mathematics.h. */
#ifndef __OPENCL_VERSION__
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;
#else
/* Names that a user may well give a function, and that only OpenCL reserves. */
#undef clamp
#define clamp clamp_
#undef cross
#define cross cross_
#undef distance
#define distance distance_
#undef dot
#define dot dot_
#undef length
#define length length_
#undef mix
#define mix mix_
#undef normalize
#define normalize normalize_
#undef select
#define select select_
#undef sign
#define sign sign_
#undef smoothstep
#define smoothstep smoothstep_
#undef step
#define step step_
#endif

#if !defined(SKIFF_ON_HOST) && !defined(INT8_MAX)
#define INT8_MAX 127
#define INT8_MIN (-INT8_MAX - 1)
#define UINT8_MAX 255
#define INT16_MAX 32767
#define INT16_MIN (-INT16_MAX - 1)
#define UINT16_MAX 65535
#define INT32_MAX 2147483647
#define INT32_MIN (-INT32_MAX - 1)
#define UINT32_MAX 4294967295u
#define INT64_MAX 9223372036854775807l
#define INT64_MIN (-INT64_MAX - 1)
#define UINT64_MAX 18446744073709551615ul
#endif

#define half skiff_half
#define bfloat16 skiff_bfloat16
#define half_to_float skiff_half_widen
#define float_to_half skiff_half_round
#define bfloat16_to_float skiff_bfloat16_widen
#define float_to_bfloat16 skiff_bfloat16_round
