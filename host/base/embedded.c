#include "base/embedded.h"

#include <string.h>

const gh_embedded_file *gh_embedded_at(int32_t index)
{
    return index >= 0 && index < gh_embedded_file_count ? &gh_embedded_files[index] : NULL;
}

const gh_embedded_file *gh_embedded_find(const char *path)
{
    for (int32_t i = 0; i < gh_embedded_file_count; i++)
        if (strcmp(gh_embedded_files[i].path, path) == 0)
            return &gh_embedded_files[i];
    return NULL;
}
