#include "base/names.h"

#include "base/intern.h"

#include <pthread.h>

enum { RECENT_NAMES = 128 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static gh_intern_table names;
static bool has_lost_one;

gh_name gh_name_intern(const char *text)
{
    pthread_mutex_lock(&lock);
    gh_name name = gh_intern(&names, text, strlen(text));
    has_lost_one |= name == 0;
    pthread_mutex_unlock(&lock);
    return name;
}

bool gh_name_was_lost(void)
{
    pthread_mutex_lock(&lock);
    bool was_lost = has_lost_one;
    pthread_mutex_unlock(&lock);
    return was_lost;
}

const char *gh_name_text(gh_name name)
{
    /* Every range asks, for NVTX, so the usual answer takes no lock. */
    static _Thread_local struct {
        gh_name name;
        const char *text;
    } recent[RECENT_NAMES];
    size_t slot = name % RECENT_NAMES;
    if (recent[slot].name != name || !recent[slot].text) {
        pthread_mutex_lock(&lock);
        recent[slot].text = gh_intern_key(&names, name);
        pthread_mutex_unlock(&lock);
        recent[slot].name = name;
    }
    return recent[slot].text ? recent[slot].text : "";
}

void gh_names_lock(void)
{
    pthread_mutex_lock(&lock);
}

void gh_names_unlock(void)
{
    pthread_mutex_unlock(&lock);
}
