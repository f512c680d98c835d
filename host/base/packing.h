/* Events as they wait in a spool: in a row, with no padding. Each begins with its kind, in one byte. A push,
 * a pop or a mark goes on with two numbers of variable length: the time since the one before, and the name.
 * So a range takes about six bytes. Any other event follows whole. */
#pragma once
#include "base/event.h"

#include <string.h>

enum { GH_PACKED_EVENT_MAX_BYTES = 1 + sizeof(gh_event) };

static inline bool gh_packs_short(unsigned kind)
{
    return kind == GH_EVENT_RANGE_PUSH || kind == GH_EVENT_RANGE_POP || kind == GH_EVENT_MARK;
}

/* Seven bits to a byte, lowest first. The top bit says that another byte follows. */
static inline uint8_t *gh_pack_number(uint8_t *at, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        *at++ = (uint8_t)(number | 0x80);
    *at = (uint8_t)number;
    return at + 1;
}

/* Gives the number of bytes written. `out` has room for GH_PACKED_EVENT_MAX_BYTES for each event. */
static inline size_t gh_pack_events(void *out, const gh_event *events, size_t count)
{
    uint8_t *at = out;
    uint64_t previous_ns = 0;
    for (const gh_event *event = events; event < events + count; event++) {
        *at++ = (uint8_t)event->kind;
        if (gh_packs_short(event->kind)) {
            at = gh_pack_number(gh_pack_number(at, (uint64_t)event->time_ns - previous_ns), event->name);
            previous_ns = (uint64_t)event->time_ns;
        } else {
            at = mempcpy(at, event, sizeof *event);
        }
    }
    return (size_t)(at - (uint8_t *)out);
}

/* Reads what one call of gh_pack_events wrote. Start with previous_ns at 0. */
typedef struct gh_unpacker {
    const uint8_t *at, *end;
    uint64_t previous_ns;
} gh_unpacker;

static inline bool gh_unpack_number(gh_unpacker *from, uint64_t *number)
{
    *number = 0;
    for (int shift = 0; shift < 64 && from->at < from->end; shift += 7) {
        *number |= (uint64_t)(*from->at & 0x7f) << shift;
        if (*from->at++ < 0x80)
            return true;
    }
    return false;
}

/* Call it only while bytes are left. False if they do not hold a whole event. */
static inline bool gh_unpack_event(gh_unpacker *from, gh_event *event)
{
    uint8_t kind = *from->at++;
    uint64_t elapsed_ns, name;
    if (gh_packs_short(kind)) {
        if (!gh_unpack_number(from, &elapsed_ns) || !gh_unpack_number(from, &name))
            return false;
        from->previous_ns += elapsed_ns;
        *event = (gh_event){.time_ns = (int64_t)from->previous_ns, .kind = kind, .name = (gh_name)name};
        return true;
    }
    if ((size_t)(from->end - from->at) < sizeof *event)
        return false;
    memcpy(event, from->at, sizeof *event);
    from->at += sizeof *event;
    return true;
}
