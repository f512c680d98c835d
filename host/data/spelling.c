#include "data/spelling.h"

#include "base/utf8.h"
#include "bindings/tokenizer.h"

#include <utf8proc.h>

/* The unprintable bytes are 0 to 0x20, 0x7f to 0xa0, and 0xad. These are the code points where each run
 * starts. */
enum { FROM_0 = 0x100, FROM_7F = FROM_0 + 0x21, FOR_AD = FROM_7F + 0x22 };

static int32_t code_of(uint8_t byte)
{
    if (byte <= ' ')
        return FROM_0 + byte;
    if (byte >= 0x7f && byte <= 0xa0)
        return FROM_7F + byte - 0x7f;
    return byte == 0xad ? FOR_AD : byte;
}

/* -1 for a character that spells no byte. */
static int32_t byte_of(int32_t code)
{
    if (code < 0 || code > FOR_AD)
        return -1;
    if (code < FROM_0)
        return code_of((uint8_t)code) == code ? code : -1;
    if (code < FROM_7F)
        return code - FROM_0;
    return code == FOR_AD ? 0xad : code - FROM_7F + 0x7f;
}

size_t gh_spell(gh_slice bytes, char *name)
{
    size_t count = 0;
    for (size_t i = 0; i < bytes.size_bytes; i++)
        count += (size_t)utf8proc_encode_char(code_of((uint8_t)bytes.text[i]), (uint8_t *)name + count);
    return count;
}

int64_t gh_token_unspell(const char *name, int64_t size_bytes, char *bytes)
{
    int64_t count = 0;
    for (size_t at = 0; at < (size_t)size_bytes;) {
        int32_t byte = byte_of(gh_utf8_next(name, (size_t)size_bytes, &at));
        if (byte < 0)
            return -1;
        bytes[count++] = (char)byte;
    }
    return count;
}
