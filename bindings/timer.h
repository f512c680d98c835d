/* Times a stretch of a device's work with the device's own events. */
#pragma once
#include "bindings/device.h"

typedef struct gh_timer gh_timer;

/* Waits for earlier work, then starts. The caller owns *out. */
gh_status gh_timer_start(gh_device *device, gh_timer **out);
/* Waits for the work queued since the start, and gives the time until its end. */
gh_status gh_timer_read(gh_timer *timer, int64_t *elapsed_ns);
void gh_timer_destroy(gh_timer *timer);
