/* CUPTI, loaded at run time. Call it only once the driver is initialised: without one, some releases crash.
 */
#pragma once
#include "base/nvidia_library.h"
#include "base/status.h"

#include <cupti.h>

#define GH_CUPTI_FUNCTIONS(X)                                                                                \
    X(cuptiGetVersion)                                                                                       \
    X(cuptiGetResultString)                                                                                  \
    X(cuptiGetTimestamp)                                                                                     \
    X(cuptiGetCallbackName)                                                                                  \
    X(cuptiGetGraphNodeId)                                                                                   \
    X(cuptiSubscribe)                                                                                        \
    X(cuptiEnableDomain)                                                                                     \
    X(cuptiEnableCallback)                                                                                   \
    X(cuptiSetThreadIdType)                                                                                  \
    X(cuptiActivityRegisterCallbacks)                                                                        \
    X(cuptiActivityEnable)                                                                                   \
    X(cuptiActivityDisable)                                                                                  \
    X(cuptiActivityFlushAll)                                                                                 \
    X(cuptiActivityGetNextRecord)                                                                            \
    X(cuptiActivityGetNumDroppedRecords)

typedef struct gh_cupti_table {
#define GH_CUPTI_POINTER(name) __typeof__(name) *(name);
    GH_CUPTI_FUNCTIONS(GH_CUPTI_POINTER)
#undef GH_CUPTI_POINTER
} gh_cupti_table;

extern gh_cupti_table gh_cupti;
extern gh_library gh_cupti_library;
extern const gh_symbol gh_cupti_symbols[];

/* Loads a CUPTI that fits a driver for this CUDA version. Both give the remedy with a failure. */
gh_status gh_cupti_load(int driver_version);
gh_status gh_cupti_check(CUptiResult result);
