/* Integer formatting for paths that run once an operator, where snprintf would dominate. */
#pragma once
#include <stdint.h>

enum { GH_DECIMAL_MAX_DIGITS = 20 };

/* Writes the digits, with no terminator, and returns the end. */
static inline char *gh_write_decimal(char *out, uint64_t value)
{
    char reversed[GH_DECIMAL_MAX_DIGITS];
    int count = 0;
    do {
        reversed[count++] = (char)('0' + value % 10);
        value /= 10;
    } while (value);
    while (count)
        *out++ = reversed[--count];
    return out;
}
