#include "trace/nvtx.h"

#ifdef GH_CUDA_TOOLKIT
#include "base/event.h"
#include "base/list.h"

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

typedef struct open_range {
    int64_t id;
    nvtxRangeId_t tools_id;
} open_range;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static GH_LIST(open_range) open_ranges;

void gh_nvtx_push(gh_name name)
{
    nvtxRangePushA(gh_module_label(gh_name_text(name)));
}

void gh_nvtx_pop(void)
{
    nvtxRangePop();
}

void gh_nvtx_mark(gh_name name)
{
    nvtxMarkA(gh_name_text(name));
}

void gh_nvtx_start(gh_name name, int64_t id)
{
    open_range range = {id, nvtxRangeStartA(gh_name_text(name))};
    pthread_mutex_lock(&lock);
    bool is_kept = GH_LIST_APPEND(open_ranges, range);
    pthread_mutex_unlock(&lock);
    if (!is_kept)
        nvtxRangeEnd(range.tools_id);
}

void gh_nvtx_end(int64_t id)
{
    open_range ended = {0};
    pthread_mutex_lock(&lock);
    for (size_t i = open_ranges.count; i-- > 0 && !ended.id;) {
        if (open_ranges.items[i].id == id) {
            ended = open_ranges.items[i];
            open_ranges.items[i] = open_ranges.items[--open_ranges.count];
        }
    }
    pthread_mutex_unlock(&lock);
    if (ended.id)
        nvtxRangeEnd(ended.tools_id);
}

#else

void gh_nvtx_push(gh_name name) {}
void gh_nvtx_pop(void) {}
void gh_nvtx_mark(gh_name name) {}
void gh_nvtx_start(gh_name name, int64_t id) {}
void gh_nvtx_end(int64_t id) {}

#endif
