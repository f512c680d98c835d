/* Stands in for NVTX in a build of PyTorch that lacks it. PyTorch's profiler reaches NVTX through a C++
 * object, ProfilerStubs, which a back end registers. The order of that object's virtual functions is no
 * promise of PyTorch's, so it is found by trial: at first, each function only notes that it was called. */
#include "inject/injection.h"

enum { SLOTS = 16 };

typedef intptr_t (*method)(void *self, const char *text);

/* The roles of the slots, in the order in which the trial first calls them. */
enum { IS_ENABLED, PUSH, POP, ROLES };

static method methods[SLOTS];
static struct {
    method *methods;
} stubs = {methods};

static int tried[SLOTS], tried_count;

static intptr_t note_trial(int slot)
{
    for (int i = 0; i < tried_count; i++)
        if (tried[i] == slot)
            return true;
    tried[tried_count++] = slot;
    return true;
}

#define EACH_SLOT(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)
#define DEFINE_TRIAL(slot)                                                                                   \
    static intptr_t try_##slot(void *self, const char *text)                                                 \
    {                                                                                                        \
        return note_trial(slot);                                                                             \
    }
#define SET_TRIAL(slot) methods[slot] = try_##slot;

EACH_SLOT(DEFINE_TRIAL)

static intptr_t do_nothing(void *self, const char *text)
{
    return 0;
}

static intptr_t is_enabled(void *self, const char *text)
{
    return true;
}

static intptr_t push(void *self, const char *text)
{
    return gh_injection_push(text);
}

static intptr_t pop(void *self, const char *text)
{
    return gh_injection_pop();
}

/* Gives the object to register. The trial is to turn the profiler on, and to open and close one range. */
GH_ENTRY_POINT void *gh_hook_begin_trial(void)
{
    EACH_SLOT(SET_TRIAL)
    tried_count = 0;
    return &stubs;
}

/* False if PyTorch did not call just the three functions that it should. The object then does nothing. */
GH_ENTRY_POINT bool gh_hook_end_trial(void)
{
    for (int slot = 0; slot < SLOTS; slot++)
        methods[slot] = do_nothing;
    if (tried_count != ROLES)
        return false;
    methods[tried[IS_ENABLED]] = is_enabled;
    methods[tried[PUSH]] = push;
    methods[tried[POP]] = pop;
    return true;
}
