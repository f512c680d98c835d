/* What PyTorch tells the library: its profiler's NVTX ranges, and the calls of our hook (python/). */
#include "base/futex.h"
#include "base/torch_names.h"
#include "inject/injection.h"
#include "inject/spool_writer.h"
#include "trace/domains.h"
#include "trace/recorder.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { USUAL_NAME_BYTES = 1024 };

/* No interned name, so no program's domain. Modules then nest on their own, whatever else is pushed. */
static const gh_name module_domain = UINT32_MAX;

static gh_name published(const char *text)
{
    gh_name name = gh_name_intern(text);
    gh_spool_publish(name);
    return name;
}

bool gh_injection_push_torch(const char *text, int *level)
{
    gh_torch_name parts;
    if (!gh_torch_name_parse(text, &parts))
        return false;
    size_t size_bytes = parts.name_bytes + parts.sizes_bytes + 3;
    char usual[USUAL_NAME_BYTES], *name = size_bytes <= sizeof usual ? usual : malloc(size_bytes);
    if (!name)
        return false;
    if (gh_torch_name_is_operator(text, &parts))
        gh_torch_name_mark(text, &parts, name);
    else
        *(char *)mempcpy(name, text, parts.name_bytes) = '\0';
    *level = gh_domain_push_torch(published(name), parts.sequence);
    if (name != usual)
        free(name);
    return true;
}

/* The rest is for python/gpuhost_hook/library.py, which says what each does. */

GH_ENTRY_POINT bool gh_hook_start(gh_window_kind *window, int64_t *first_step, int64_t *last_step)
{
    if (!gh_injection_start())
        return false;
    gh_spool_own_header()->has_torch = true;
    *window = gh_injection_settings->options.window;
    *first_step = gh_injection_settings->options.first_step;
    *last_step = gh_injection_settings->options.last_step;
    return true;
}

GH_ENTRY_POINT void gh_hook_fail(const char *reason)
{
    if (gh_injection_start())
        gh_spool_note(GH_SPOOL_NO_OPERATORS, 0, reason);
}

GH_ENTRY_POINT void gh_hook_note_own_profiler(void)
{
    if (gh_injection_start())
        gh_spool_own_header()->has_own_profiler = true;
}

GH_ENTRY_POINT unsigned gh_hook_switches(void)
{
    return gh_injection_start() ? gh_window_switches : 0;
}

GH_ENTRY_POINT void gh_hook_await_switch(unsigned seen, int64_t patience_ns)
{
    gh_futex_wait(&gh_window_switches, seen, patience_ns);
}

GH_ENTRY_POINT void gh_hook_switch(bool opens)
{
    if (gh_injection_start())
        gh_window_switch(opens);
}

GH_ENTRY_POINT bool gh_hook_is_in_operator(void)
{
    return gh_domain_is_in_torch();
}

GH_ENTRY_POINT gh_name gh_hook_name(const char *text)
{
    return gh_injection_start() ? published(text) : 0;
}

GH_ENTRY_POINT void gh_hook_push_module(gh_name name)
{
    if (gh_injection_start())
        gh_domain_push(module_domain, name);
}

GH_ENTRY_POINT void gh_hook_pop_module(void)
{
    if (gh_injection_start())
        gh_domain_pop(module_domain);
}

GH_ENTRY_POINT void *gh_hook_step_count(void)
{
    return gh_injection_start() ? &gh_spool_own_header()->step_count : NULL;
}

/* A step is known to be one only when it is over, so its start is recorded late. */
GH_ENTRY_POINT void gh_hook_add_step(int64_t number, int64_t start_ns, int64_t end_ns)
{
    if (!gh_injection_start())
        return;
    gh_spool_own_header()->step_count = number + 1;
    if (!gh_recorder_is_capturing() || start_ns < gh_window_start_ns())
        return;
    char text[32];
    snprintf(text, sizeof text, "step %" PRId64, number);
    int64_t id = (INT64_C(1) << 39) + number; /* above those of NVTX's ranges */
    gh_record(&(gh_event){
        .time_ns = start_ns, .kind = GH_EVENT_RANGE_START, .name = published(text), .range_id = id});
    gh_record(&(gh_event){.time_ns = end_ns, .kind = GH_EVENT_RANGE_END, .range_id = id});
}
