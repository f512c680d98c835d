#include "trace/cupti/parts.h"

#include <stdlib.h>

enum {
    READINGS = 3,
    NOISE_NS = 20 * 1000,        /* smaller changes of the offset are those of reading it */
    LEAST_STEP_NS = 1000 * 1000, /* larger ones are no drift */
};

static struct {
    int64_t started_ns;
    int64_t offset_ns, earlier_offset_ns; /* ours minus CUPTI's: now, and before the last step */
} clocks;

/* Also gives by how much the reading may be off. */
static int64_t read_offset(int64_t *doubt_ns)
{
    int64_t offset_ns = 0;
    *doubt_ns = INT64_MAX;
    for (int i = 0; i < READINGS; i++) {
        uint64_t theirs = 0;
        int64_t before_ns = gh_clock_ns();
        gh_cupti.cuptiGetTimestamp(&theirs);
        int64_t width_ns = gh_clock_ns() - before_ns;
        if (width_ns < *doubt_ns) {
            *doubt_ns = width_ns;
            offset_ns = before_ns + width_ns / 2 - (int64_t)theirs;
        }
    }
    return offset_ns;
}

void gh_cupti_clock_start(void)
{
    int64_t doubt_ns;
    clocks.started_ns = gh_clock_ns();
    clocks.offset_ns = clocks.earlier_offset_ns = read_offset(&doubt_ns);
}

int64_t gh_cupti_clock_compare(void)
{
    int64_t doubt_ns, offset_ns = read_offset(&doubt_ns), change_ns = clocks.offset_ns - offset_ns;
    if (llabs(change_ns) < NOISE_NS + doubt_ns)
        return 0;
    bool is_step = llabs(change_ns) >= LEAST_STEP_NS;
    clocks.earlier_offset_ns = is_step ? clocks.offset_ns : clocks.earlier_offset_ns;
    clocks.offset_ns = offset_ns;
    return is_step ? change_ns : 0;
}

static bool lies_in_trace(const gh_activity *activity, int64_t now_ns)
{
    return activity->start_ns > clocks.started_ns - LEAST_STEP_NS &&
           activity->end_ns < now_ns + LEAST_STEP_NS;
}

void gh_cupti_clock_convert(uint64_t start, uint64_t end, gh_activity *activity)
{
    activity->is_timed = start != 0 && end >= start && end <= INT64_MAX / 2;
    if (!activity->is_timed)
        return;
    activity->start_ns = (int64_t)start + clocks.offset_ns;
    activity->end_ns = (int64_t)end + clocks.offset_ns;
    int64_t step_ns = clocks.earlier_offset_ns - clocks.offset_ns;
    if (llabs(step_ns) < LEAST_STEP_NS || lies_in_trace(activity, gh_clock_ns()))
        return;
    /* It was stamped before the step or, if that does not fit either, across it. */
    activity->start_ns += step_ns;
    activity->end_ns += step_ns;
    activity->is_timed = lies_in_trace(activity, gh_clock_ns());
}
