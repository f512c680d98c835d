/* What the users of oneDNN share. */
#pragma once
#include "base/status.h"

#include <dnnl.h>

#define TRY_DNNL(call)                                                                                       \
    do {                                                                                                     \
        dnnl_status_t dnnl_result = (call);                                                                  \
        if (dnnl_result != dnnl_success)                                                                     \
            return dnnl_result;                                                                              \
    } while (0)

/* The two major versions differ in how a memory descriptor is held. */
#if DNNL_VERSION_MAJOR >= 3
typedef const_dnnl_memory_desc_t gh_dnnl_layout;
#else
typedef const dnnl_memory_desc_t *gh_dnnl_layout;
#endif
