#include "store/live/gpu_numbers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* 0 if the list is shorter. */
static gh_name entry_at(const char *list, int32_t position)
{
    for (; position > 0 && list; position--)
        list = strchr(list, ',') ? strchr(list, ',') + 1 : NULL;
    list = list ? list + strspn(list, " ") : "";
    char entry[128];
    snprintf(entry, sizeof entry, "%.*s", (int)strcspn(list, ", "), list);
    return entry[0] ? gh_name_intern(entry) : 0;
}

void gh_gpu_numbers_begin(gh_gpu_numbers *numbers, const char *visible)
{
    for (int32_t number = 0; number < GH_MOST_GPUS; number++)
        numbers->entries[number] = entry_at(visible, number);
}

int32_t gh_gpu_number(gh_gpu_numbers *numbers, const char *visible, int32_t own_number)
{
    char index[16], *rest;
    snprintf(index, sizeof index, "%d", own_number);
    gh_name entry = entry_at(visible, own_number);
    entry = entry ? entry : gh_name_intern(index);
    int32_t lowest_free = -1;
    for (int32_t number = GH_MOST_GPUS; number-- > 0;) {
        if (numbers->entries[number] == entry)
            return number;
        lowest_free = numbers->entries[number] ? lowest_free : number;
    }
    long wanted = strtol(gh_name_text(entry), &rest, 10);
    int32_t number = !*rest && wanted >= 0 && wanted < GH_MOST_GPUS && !numbers->entries[wanted]
                         ? (int32_t)wanted
                         : lowest_free;
    if (number < 0)
        return own_number;
    numbers->entries[number] = entry;
    return number;
}
