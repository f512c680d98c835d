/* The fake cuDNN as the host's graph builders see it, with cmocka fixtures for a group. */
#pragma once
#include "buffers.h"
#include "device/cuda/cudnn_api.h"

#include <string.h>

#define LINKED(name) .name = (name),
static const gh_cudnn cudnn = {GH_CUDNN_FUNCTIONS(LINKED)};
static gh_cudnn_target target = {.cudnn = &cudnn};

static inline int create_handle(void **state)
{
    bool needs_context = cudnnCreate(&target.handle) == CUDNN_STATUS_NOT_INITIALIZED;
    return !needs_context || make_context_current(state) || cudnnCreate(&target.handle);
}

static inline int destroy_handle(void **state)
{
    return cudnnDestroy(target.handle);
}

static inline void assert_refused(gh_status status, const char *message_part)
{
    assert_int_equal(status, GH_ERR_DEVICE);
    if (!strstr(gh_last_error(), message_part))
        fail_msg("'%s' lacks '%s'", gh_last_error(), message_part);
}
