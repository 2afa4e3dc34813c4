#pragma once
#include <CL/cl_icd.h>

/* Where a clGet...Info call returns its value. */
typedef struct { size_t capacity; void *value; size_t *size; } Query;

extern const cl_icd_dispatch dispatch_table;
/* An object is anything that starts with a pointer to the table. */
extern const void *const the_platform;
