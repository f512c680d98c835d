#include "secrets/lz4_block.h"

#include <stdlib.h>
#include <string.h>

/* The format's. A block ends in literals, and its last match starts further from the end than that. */
enum { LEAST_MATCH_BYTES = 4, LONG_LENGTH = 15, WINDOW_BYTES = 1 << 16, LAST_LITERALS = 5, LAST_MATCH = 12 };
enum { HASH_BITS = 16, MOST_TRIES = 256 };

static size_t take_length(gh_region *rest, size_t length)
{
    for (bool goes_on = length == LONG_LENGTH; goes_on && rest->at < rest->end; rest->at++) {
        length += *rest->at;
        goes_on = *rest->at == UINT8_MAX;
    }
    return length;
}

bool gh_lz4_decode(gh_region block, uint8_t *text, size_t size_bytes)
{
    size_t done = 0;
    for (gh_region rest = block; rest.at < rest.end;) {
        uint8_t lengths = *rest.at++;
        size_t count = take_length(&rest, lengths >> 4);
        if (count > gh_region_bytes(rest) || count > size_bytes - done)
            return false;
        if (text)
            memcpy(text + done, rest.at, count);
        done += count;
        rest.at += count;
        if (gh_region_bytes(rest) < 2)
            return rest.at == rest.end && done == size_bytes;

        size_t distance = rest.at[0] | (size_t)rest.at[1] << 8;
        rest.at += 2;
        count = take_length(&rest, lengths & LONG_LENGTH) + LEAST_MATCH_BYTES;
        if (distance == 0 || distance > done || count > size_bytes - done)
            return false;
        for (size_t i = done; text && i < done + count; i++)
            text[i] = text[i - distance];
        done += count;
    }
    return false;
}

/* Chains of the places that start with the same bytes. A place is stored plus one, so that 0 ends a chain. */
typedef struct matcher {
    const uint8_t *text;
    size_t size_bytes, chained;
    uint32_t latest[1 << HASH_BITS], earlier[WINDOW_BYTES];
} matcher;

typedef struct match {
    size_t distance, size_bytes;
} match;

static uint32_t *chain_of(matcher *in, size_t at)
{
    uint32_t start;
    memcpy(&start, in->text + at, sizeof start);
    return &in->latest[(start * 2654435761U) >> (32 - HASH_BITS)];
}

/* No call may ask for an earlier place than the one before. */
static match longest_match(matcher *in, size_t at)
{
    for (; in->chained < at; in->chained++) {
        in->earlier[in->chained % WINDOW_BYTES] = *chain_of(in, in->chained);
        *chain_of(in, in->chained) = (uint32_t)in->chained + 1;
    }
    match best = {0};
    size_t link = *chain_of(in, at), most = in->size_bytes - LAST_LITERALS - at;
    for (int tries = 0; link > 0 && at - (link - 1) < WINDOW_BYTES && tries < MOST_TRIES; tries++) {
        size_t from = link - 1, size = 0;
        while (size < most && in->text[from + size] == in->text[at + size])
            size++;
        if (size > best.size_bytes)
            best = (match){at - from, size};
        link = in->earlier[from % WINDOW_BYTES];
    }
    return best;
}

static size_t length_bytes(size_t length)
{
    return length < LONG_LENGTH ? 0 : 1 + (length - LONG_LENGTH) / UINT8_MAX;
}

static size_t sequence_bytes(size_t literal_count, size_t match_bytes)
{
    return 1 + length_bytes(literal_count) + literal_count +
           (match_bytes ? 2 + length_bytes(match_bytes - LEAST_MATCH_BYTES) : 0);
}

/* Gives the part of the length that goes into the sequence's first byte. */
static uint8_t put_length(gh_region *room, size_t length)
{
    if (length < LONG_LENGTH)
        return (uint8_t)length;
    for (length -= LONG_LENGTH; length >= UINT8_MAX; length -= UINT8_MAX)
        *room->at++ = UINT8_MAX;
    *room->at++ = (uint8_t)length;
    return LONG_LENGTH;
}

static bool put_sequence(gh_region *room, const uint8_t *literals, size_t count, match copied)
{
    if (sequence_bytes(count, copied.size_bytes) > gh_region_bytes(*room))
        return false;
    uint8_t *lengths = room->at++;
    *lengths = (uint8_t)(put_length(room, count) << 4);
    room->at = mempcpy(room->at, literals, count);
    if (copied.size_bytes) {
        *room->at++ = (uint8_t)copied.distance;
        *room->at++ = (uint8_t)(copied.distance >> 8);
        *lengths |= put_length(room, copied.size_bytes - LEAST_MATCH_BYTES);
    }
    return true;
}

/* It searches harder than a fast compressor, and so has bytes to spare. To use those up, it takes matches
 * only until the rest of the text, as literals, fills the room. */
static bool fill(gh_region room, matcher *in)
{
    size_t done = 0, end = in->size_bytes;
    for (size_t at = 0; at + LAST_MATCH <= end && sequence_bytes(end - done, 0) > gh_region_bytes(room);) {
        match found = longest_match(in, at);
        if (found.size_bytes >= LEAST_MATCH_BYTES && at + LAST_MATCH < end &&
            longest_match(in, at + 1).size_bytes > found.size_bytes + 1)
            found.size_bytes = 0;
        while (found.size_bytes >= LEAST_MATCH_BYTES &&
               sequence_bytes(at - done, found.size_bytes) + sequence_bytes(end - at - found.size_bytes, 0) <
                   gh_region_bytes(room))
            found.size_bytes--;
        if (found.size_bytes < LEAST_MATCH_BYTES)
            at++;
        else if (put_sequence(&room, in->text + done, at - done, found))
            done = at += found.size_bytes;
        else
            return false;
    }
    return put_sequence(&room, in->text + done, end - done, (match){0}) && room.at == room.end;
}

gh_status gh_lz4_refill(gh_region block, const uint8_t *text, size_t size_bytes)
{
    matcher *in = calloc(1, sizeof *in + gh_region_bytes(block));
    if (!in)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory to compress a block");
    in->text = text;
    in->size_bytes = size_bytes;
    uint8_t *draft = (uint8_t *)(in + 1);
    bool fits = fill((gh_region){draft, draft + gh_region_bytes(block)}, in);
    if (fits)
        memcpy(block.at, draft, gh_region_bytes(block));
    free(in);
    return fits ? GH_OK : gh_fail(GH_ERR_STATE, "a compressed block does not fit its place without them");
}
