/* Stands in for NVML beside the fake driver. FAKE_THROTTLE_REASONS is the mask that it reports. */
#include <stdlib.h>
#include <string.h>

enum { SUCCESS, UNINITIALIZED, INVALID_ARGUMENT };

static int is_initialised, gpu;

int nvmlInit_v2(void)
{
    is_initialised = 1;
    return SUCCESS;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *bus_id, void **device)
{
    *device = &gpu;
    return !is_initialised ? UNINITIALIZED : strchr(bus_id, ':') ? SUCCESS : INVALID_ARGUMENT;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void *device, unsigned long long *reasons)
{
    const char *mask = getenv("FAKE_THROTTLE_REASONS");
    *reasons = mask ? strtoull(mask, NULL, 0) : 0;
    return device == &gpu ? SUCCESS : INVALID_ARGUMENT;
}
