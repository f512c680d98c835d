/* Events as they wait in a spool: in a row, with no padding. Each has its kind in one byte, a 16-bit mask of
 * the 32-bit words that differ from the last event of that kind, and those words. So a range takes about 14
 * bytes, and an operator with its kernel and its memory about 90. */
#pragma once
#include "base/event.h"

#include <stddef.h>
#include <string.h>

enum { GH_EVENT_WORDS = sizeof(gh_event) / 4, GH_PACKED_EVENT_MAX_BYTES = 3 + sizeof(gh_event) };

/* Gives the number of bytes written. `out` has room for GH_PACKED_EVENT_MAX_BYTES for each event. */
static inline size_t gh_pack_events(void *out, const gh_event *events, size_t count)
{
    uint32_t previous[GH_EVENT_METRIC + 1][GH_EVENT_WORDS] = {{0}};
    uint8_t *at = out;
    for (const gh_event *event = events; event < events + count; event++) {
        /* These kinds do not use the union, which may hold anything. */
        bool is_short = event->kind == GH_EVENT_RANGE_PUSH || event->kind == GH_EVENT_RANGE_POP ||
                        event->kind == GH_EVENT_MARK;
        uint32_t *last = previous[event->kind], word;
        uint16_t mask = 0;
        uint8_t *head = at;
        at += 3;
#pragma GCC unroll 16
        for (size_t i = 0; i < GH_EVENT_WORDS; i++) {
            if (is_short && 4 * i == offsetof(gh_event, range_id))
                break;
            memcpy(&word, (const char *)event + 4 * i, 4);
            if (word != last[i]) {
                last[i] = word;
                at = mempcpy(at, &word, 4);
                mask |= (uint16_t)(1u << i);
            }
        }
        *head = (uint8_t)event->kind;
        memcpy(head + 1, &mask, 2);
    }
    return (size_t)(at - (uint8_t *)out);
}

/* Reads what one call of gh_pack_events wrote. Start with `previous` all zero. */
typedef struct gh_unpacker {
    const uint8_t *at, *end;
    uint32_t previous[GH_EVENT_METRIC + 1][GH_EVENT_WORDS];
} gh_unpacker;

/* False if the bytes that are left do not begin with a whole event. */
static inline bool gh_unpack_event(gh_unpacker *from, gh_event *event)
{
    if (from->end - from->at < 3 || from->at[0] > GH_EVENT_METRIC)
        return false;
    uint32_t *words = from->previous[from->at[0]], mask = from->at[1] | (uint32_t)from->at[2] << 8;
    for (from->at += 3; mask && mask < 1u << GH_EVENT_WORDS && from->end - from->at >= 4;
         mask &= mask - 1, from->at += 4)
        memcpy(&words[__builtin_ctz(mask)], from->at, 4);
    memcpy(event, words, sizeof *event);
    return mask == 0;
}
