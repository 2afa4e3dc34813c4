/* Macros that let one source compile as C, CUDA C and OpenCL C. Every program starts with them. */
#if defined(__OPENCL_VERSION__)

#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define GLOBAL __global
#define CONSTANT __constant
#define SKIFF_KERNEL __kernel __attribute__((reqd_work_group_size(SKIFF_GROUP, 1, 1)))
#define SKIFF_INLINE static inline __attribute__((always_inline))
#define SKIFF_SHARED __local
#define SKIFF_ALIGNED(bytes) __attribute__((aligned(bytes)))
#define SKIFF_BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define SKIFF_LOCAL_ID ((uint32_t)get_local_id(0))
#define SKIFF_GROUP_INDEX ((uint64_t)get_group_id(0))
#define SKIFF_GROUP_COUNT ((uint64_t)get_num_groups(0))

#elif defined(__CUDACC_RTC__)

#define GLOBAL
#define CONSTANT static __device__ const
#define restrict __restrict__
#define SKIFF_KERNEL extern "C" __global__ __launch_bounds__(SKIFF_GROUP)
#define SKIFF_INLINE __device__ __forceinline__
#define SKIFF_SHARED __shared__
#define SKIFF_ALIGNED(bytes) __align__(bytes)
#define SKIFF_BARRIER() __syncthreads()
#define SKIFF_LOCAL_ID ((uint32_t)threadIdx.x)
#define SKIFF_GROUP_INDEX ((uint64_t)blockIdx.x)
#define SKIFF_GROUP_COUNT ((uint64_t)gridDim.x)

#else

#define SKIFF_ON_HOST
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#define GLOBAL
#define CONSTANT static const
#define SKIFF_INLINE static inline __attribute__((always_inline))

#endif

#ifndef SKIFF_ON_HOST
/* Macros, since some OpenCL compilers have these types already. */
#define int8_t skiff_int8
#define int16_t skiff_int16
#define int32_t skiff_int32
#define int64_t skiff_int64
#define uint8_t skiff_uint8
#define uint16_t skiff_uint16
#define uint32_t skiff_uint32
#define uint64_t skiff_uint64
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long uint64_t;
#endif
