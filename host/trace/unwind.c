/* Uses the compiler's own unwinder, which every process that throws has loaded. Unlike libunwind it never
 * guesses at a frame without tables, and linking it replaces nobody's _Unwind functions. */
#include "trace/unwind.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>
#include <unwind.h>

_Thread_local gh_stack_id (*gh_thread_stack_merger)(const gh_frame *native, size_t count);

static atomic_bool is_enabled;
static pthread_once_t program_named = PTHREAD_ONCE_INIT;
static gh_name program;

typedef struct walk {
    uintptr_t first;                /* the return address at which to begin; 0 once it has been met */
    const struct link_map *skipped; /* a module whose frames at the top are left out */
    const struct link_map *last;    /* that of the last frame kept */
    bool is_whole;
    size_t count;
    gh_frame frames[GH_MAX_NATIVE_FRAMES];
} walk;

static void name_program(void)
{
    char path[PATH_MAX] = "";
    program = readlink("/proc/self/exe", path, sizeof path - 1) > 0 ? gh_name_intern(path) : 0;
}

static const struct link_map *module_at(uintptr_t address)
{
    struct dl_find_object found;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the unwinder gives addresses as integers.
    return _dl_find_object((void *)address, &found) == 0 ? found.dlfo_link_map : NULL;
}

static gh_name name_of(const struct link_map *module)
{
    if (module->l_name[0])
        return gh_name_intern(module->l_name);
    pthread_once(&program_named, name_program);
    return program;
}

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *argument)
{
    walk *w = argument;
    int was_interrupted;
    uintptr_t next = _Unwind_GetIPInfo(context, &was_interrupted), address = next - !was_interrupted;
    w->is_whole = next == 0; /* The tables of a thread's first function say that it has no caller. */
    /* LuaJIT registers tables for its compiled code, with which going on would abort the process. */
    const struct link_map *module = next ? module_at(address) : NULL;
    if (!module || w->count == GH_MAX_NATIVE_FRAMES - 1)
        return _URC_END_OF_STACK;
    if (next == w->first)
        w->first = 0;
    if (w->first || (w->count == 0 && module == w->skipped))
        return _URC_NO_REASON;
    gh_name name = module == w->last ? w->frames[w->count - 1].module : name_of(module);
    w->frames[w->count++] =
        (gh_frame){.kind = GH_FRAME_NATIVE, .module = name, .address = address - module->l_addr};
    w->last = module;
    return _URC_NO_REASON;
}

static gh_stack_id take(uintptr_t first, const struct link_map *skipped)
{
    walk w; /* Its frames are many, so only what is read gets initialised. */
    w.first = first;
    w.skipped = skipped;
    w.last = NULL;
    w.is_whole = false;
    w.count = 0;
    _Unwind_Backtrace(visit, &w);
    if (!w.is_whole)
        w.frames[w.count++] = (gh_frame){.kind = GH_FRAME_GAP};
    return (gh_thread_stack_merger ? gh_thread_stack_merger : gh_stack_intern)(w.frames, w.count);
}

void gh_unwind_enable(bool is_on)
{
    atomic_store(&is_enabled, is_on);
}

__attribute__((noinline)) gh_stack_id gh_unwind(void)
{
    if (!atomic_load_explicit(&is_enabled, memory_order_relaxed))
        return 0;
    return take((uintptr_t)__builtin_return_address(0), NULL);
}

gh_stack_id gh_unwind_beyond(const void *return_address)
{
    if (!atomic_load_explicit(&is_enabled, memory_order_relaxed))
        return 0;
    return take((uintptr_t)return_address, module_at((uintptr_t)return_address - 1));
}

gh_frame gh_unwind_frame_of(const void *return_address)
{
    uintptr_t address = (uintptr_t)return_address - 1;
    const struct link_map *module = module_at(address);
    if (!module)
        return (gh_frame){.kind = GH_FRAME_GAP};
    return (gh_frame){
        .kind = GH_FRAME_NATIVE, .module = name_of(module), .address = address - module->l_addr};
}
