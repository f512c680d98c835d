#pragma once
#include <stddef.h>
#include <stdint.h>

enum { GH_CODE_POINTS = 0x110000 };

/* Moves *at past one character and gives its code point; or past one byte, with -1, if none starts there. */
static inline int32_t gh_utf8_next(const char *text, size_t size_bytes, size_t *at)
{
    static const int32_t least_code[] = {0, 0x80, 0x800, 0x10000};
    uint8_t lead = (uint8_t)text[(*at)++];
    if (lead < 0x80)
        return lead;
    size_t more = lead >= 0xf0 ? 3 : lead >= 0xe0 ? 2 : 1;
    if (lead < 0xc0 || lead >= 0xf8 || more > size_bytes - *at)
        return -1;
    int32_t code = lead & (0x3f >> more);
    for (size_t i = *at; i < *at + more; i++) {
        if (((uint8_t)text[i] & 0xc0) != 0x80)
            return -1;
        code = code << 6 | (text[i] & 0x3f);
    }
    if (code < least_code[more] || code >= GH_CODE_POINTS || (code >= 0xd800 && code <= 0xdfff))
        return -1;
    *at += more;
    return code;
}
