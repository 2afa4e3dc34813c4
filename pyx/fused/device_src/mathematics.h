/* The same mathematics for a portable kernel everywhere. A plain name works in float if C's
 * arithmetic on its arguments would, and otherwise in double. */
#if defined(__OPENCL_VERSION__)

/* OpenCL has no names that end in f, and finds arguments of mixed types ambiguous. */
#ifdef cl_khr_fp64
typedef double skiff_widest;
#else
typedef float skiff_widest;
#endif
#define SKIFF_WRAP_1(name) \
    SKIFF_INLINE float name##f(float x) { return name(x); } \
    SKIFF_INLINE skiff_widest skiff_##name(skiff_widest x) { return name(x); }
#define SKIFF_WRAP_2(name) \
    SKIFF_INLINE float name##f(float x, float y) { return name(x, y); } \
    SKIFF_INLINE skiff_widest skiff_##name(skiff_widest x, skiff_widest y) { return name(x, y); }
SKIFF_WRAP_1(acos) SKIFF_WRAP_1(acosh) SKIFF_WRAP_1(asin) SKIFF_WRAP_1(asinh) SKIFF_WRAP_1(atan)
SKIFF_WRAP_1(atanh) SKIFF_WRAP_1(cbrt) SKIFF_WRAP_1(ceil) SKIFF_WRAP_1(cos) SKIFF_WRAP_1(cosh)
SKIFF_WRAP_1(erf) SKIFF_WRAP_1(erfc) SKIFF_WRAP_1(exp) SKIFF_WRAP_1(exp2) SKIFF_WRAP_1(expm1)
SKIFF_WRAP_1(fabs) SKIFF_WRAP_1(floor) SKIFF_WRAP_1(lgamma) SKIFF_WRAP_1(log) SKIFF_WRAP_1(log10)
SKIFF_WRAP_1(log1p) SKIFF_WRAP_1(log2) SKIFF_WRAP_1(rint) SKIFF_WRAP_1(round) SKIFF_WRAP_1(sin)
SKIFF_WRAP_1(sinh) SKIFF_WRAP_1(sqrt) SKIFF_WRAP_1(tan) SKIFF_WRAP_1(tanh) SKIFF_WRAP_1(tgamma)
SKIFF_WRAP_1(trunc)
SKIFF_WRAP_2(atan2) SKIFF_WRAP_2(copysign) SKIFF_WRAP_2(fdim) SKIFF_WRAP_2(fmax) SKIFF_WRAP_2(fmin)
SKIFF_WRAP_2(fmod) SKIFF_WRAP_2(hypot) SKIFF_WRAP_2(nextafter) SKIFF_WRAP_2(pow)
SKIFF_WRAP_2(remainder)
SKIFF_INLINE float fmaf(float x, float y, float z) { return fma(x, y, z); }
SKIFF_INLINE skiff_widest skiff_fma(skiff_widest x, skiff_widest y, skiff_widest z) {
    return fma(x, y, z);
}
#define SKIFF_CALL(narrow, wide, own, like, ...) \
    _Generic((like), float: narrow(__VA_ARGS__), default: own(__VA_ARGS__))

#elif defined(__CUDACC_RTC__)

#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)
#define M_E 2.718281828459045
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_PI 3.141592653589793
#define M_PI_2 (M_PI / 2)
#define M_PI_4 (M_PI / 4)
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 (M_SQRT2 / 2)
#define FLT_EPSILON 1.1920928955078125e-7f
#define FLT_MAX 3.4028234663852886e38f
#define FLT_MIN 1.1754943508222875e-38f
#define DBL_EPSILON 2.220446049250313e-16
#define DBL_MAX 1.7976931348623157e308
#define DBL_MIN 2.2250738585072014e-308
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295u
#define LONG_MAX 9223372036854775807l
#define LONG_MIN (-LONG_MAX - 1)
#define ULONG_MAX 18446744073709551615ul
SKIFF_INLINE float skiff_real(float like) { return like; }
template <typename Other> SKIFF_INLINE double skiff_real(Other like) { return like; }
#define SKIFF_AS(like, x) ((decltype(skiff_real(like)))(x))
#define SKIFF_UNARY(name, x) name(SKIFF_AS(x, x))
#define SKIFF_BINARY(name, x, y) name(SKIFF_AS((x) + (y), x), SKIFF_AS((x) + (y), y))
#define SKIFF_TERNARY(name, x, y, z) \
    name(SKIFF_AS((x) + (y) + (z), x), SKIFF_AS((x) + (y) + (z), y), SKIFF_AS((x) + (y) + (z), z))

#else

#include <float.h>
#include <limits.h>
#include <math.h>
#define SKIFF_CALL(narrow, wide, own, like, ...) \
    _Generic((like), float: narrow, default: wide)(__VA_ARGS__)

#endif

#ifndef __CUDACC_RTC__
#define SKIFF_UNARY(name, x) SKIFF_CALL(name##f, name, skiff_##name, x, x)
#define SKIFF_BINARY(name, x, y) SKIFF_CALL(name##f, name, skiff_##name, (x) + (y), x, y)
#define SKIFF_TERNARY(name, x, y, z) \
    SKIFF_CALL(name##f, name, skiff_##name, (x) + (y) + (z), x, y, z)
#endif

#undef abs
#define abs(x) ((x) < 0 ? -(x) : (x) + 0)
#undef max
#define max(x, y) ((x) < (y) ? (y) : (x))
#undef min
#define min(x, y) ((y) < (x) ? (y) : (x))
#undef acos
#define acos(x) SKIFF_UNARY(acos, x)
#undef acosh
#define acosh(x) SKIFF_UNARY(acosh, x)
#undef asin
#define asin(x) SKIFF_UNARY(asin, x)
#undef asinh
#define asinh(x) SKIFF_UNARY(asinh, x)
#undef atan
#define atan(x) SKIFF_UNARY(atan, x)
#undef atanh
#define atanh(x) SKIFF_UNARY(atanh, x)
#undef cbrt
#define cbrt(x) SKIFF_UNARY(cbrt, x)
#undef ceil
#define ceil(x) SKIFF_UNARY(ceil, x)
#undef cos
#define cos(x) SKIFF_UNARY(cos, x)
#undef cosh
#define cosh(x) SKIFF_UNARY(cosh, x)
#undef erf
#define erf(x) SKIFF_UNARY(erf, x)
#undef erfc
#define erfc(x) SKIFF_UNARY(erfc, x)
#undef exp
#define exp(x) SKIFF_UNARY(exp, x)
#undef exp2
#define exp2(x) SKIFF_UNARY(exp2, x)
#undef expm1
#define expm1(x) SKIFF_UNARY(expm1, x)
#undef fabs
#define fabs(x) SKIFF_UNARY(fabs, x)
#undef floor
#define floor(x) SKIFF_UNARY(floor, x)
#undef lgamma
#define lgamma(x) SKIFF_UNARY(lgamma, x)
#undef log
#define log(x) SKIFF_UNARY(log, x)
#undef log10
#define log10(x) SKIFF_UNARY(log10, x)
#undef log1p
#define log1p(x) SKIFF_UNARY(log1p, x)
#undef log2
#define log2(x) SKIFF_UNARY(log2, x)
#undef rint
#define rint(x) SKIFF_UNARY(rint, x)
#undef round
#define round(x) SKIFF_UNARY(round, x)
#undef sin
#define sin(x) SKIFF_UNARY(sin, x)
#undef sinh
#define sinh(x) SKIFF_UNARY(sinh, x)
#undef sqrt
#define sqrt(x) SKIFF_UNARY(sqrt, x)
#undef tan
#define tan(x) SKIFF_UNARY(tan, x)
#undef tanh
#define tanh(x) SKIFF_UNARY(tanh, x)
#undef tgamma
#define tgamma(x) SKIFF_UNARY(tgamma, x)
#undef trunc
#define trunc(x) SKIFF_UNARY(trunc, x)
#undef atan2
#define atan2(x, y) SKIFF_BINARY(atan2, x, y)
#undef copysign
#define copysign(x, y) SKIFF_BINARY(copysign, x, y)
#undef fdim
#define fdim(x, y) SKIFF_BINARY(fdim, x, y)
#undef fmax
#define fmax(x, y) SKIFF_BINARY(fmax, x, y)
#undef fmin
#define fmin(x, y) SKIFF_BINARY(fmin, x, y)
#undef fmod
#define fmod(x, y) SKIFF_BINARY(fmod, x, y)
#undef hypot
#define hypot(x, y) SKIFF_BINARY(hypot, x, y)
#undef nextafter
#define nextafter(x, y) SKIFF_BINARY(nextafter, x, y)
#undef pow
#define pow(x, y) SKIFF_BINARY(pow, x, y)
#undef remainder
#define remainder(x, y) SKIFF_BINARY(remainder, x, y)
#undef fma
#define fma(x, y, z) SKIFF_TERNARY(fma, x, y, z)
#undef rsqrt
#define rsqrt(x) (1 / sqrt(x))
#define rsqrtf(x) (1 / sqrtf(x))
