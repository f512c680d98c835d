#include "base/intern.h"
#include "bindings/base.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static gh_intern_table names;

gh_name gh_name_intern(const char *text)
{
    pthread_mutex_lock(&lock);
    gh_name name = gh_intern(&names, text, strlen(text));
    pthread_mutex_unlock(&lock);
    return name;
}

const char *gh_name_text(gh_name name)
{
    pthread_mutex_lock(&lock);
    const char *text = gh_intern_key(&names, name);
    pthread_mutex_unlock(&lock);
    return text ? text : "";
}
