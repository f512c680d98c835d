/* For the rest of host/bench. */
#pragma once
#include "bindings/statistics.h"

/* Sorts the values. There must be one. */
double gh_median(double *values, int32_t count);
