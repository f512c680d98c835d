/* Device memory for the tests of the fake libraries, with its values mirrored on the host. */
#pragma once
#include "device/launch.h"
#include "tests/c/testing.h"

#include <cuda.h>

typedef struct buffer {
    gh_dtype dtype; /* GH_F32, GH_BF16 or GH_F16 */
    int64_t count;
    char *device;
    float *values;
} buffer;

/* cmocka fixtures: the first for a group, the second for each test. */
int make_context_current(void **state);
int free_buffers(void **state);

/* Values in [-1, 1) that the type holds exactly. */
buffer random_buffer(gh_dtype dtype, int64_t count);
void upload(buffer memory);
/* Waits for the device, and refreshes the values. */
void download(buffer memory);

int64_t element_bytes(gh_dtype dtype);
/* The largest relative error of rounding to the type. */
double rounding_error(gh_dtype dtype);
/* Fails on NaN too. */
void assert_near(double actual, double expected, double tolerance);
