#include "data/gpt2_pieces.h"

#include "base/utf8.h"
#include "bindings/tokenizer.h"
#include "data/characters.h"

/* Moves *at past one character. */
static gh_character_class next_class(const char *text, size_t size_bytes, size_t *at)
{
    int32_t code = gh_utf8_next(text, size_bytes, at);
    return code >= 'a' && code <= 'z' ? GH_LETTER : gh_class_of(code);
}

static size_t contraction_bytes(const char *text, size_t size_bytes)
{
    static const char *const contractions[] = {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"};
    for (size_t i = 0; text[0] == '\'' && i < sizeof contractions / sizeof *contractions; i++) {
        size_t length = strlen(contractions[i]);
        if (length <= size_bytes && memcmp(text, contractions[i], length) == 0)
            return length;
    }
    return 0;
}

size_t gh_gpt2_first_piece(const char *text, size_t size_bytes)
{
    size_t end = contraction_bytes(text, size_bytes);
    if (end > 0)
        return end;
    /* A leading space joins a run of any class. `last` is where the run's last character starts. */
    size_t last = text[0] == ' ' && size_bytes > 1;
    end = last;
    gh_character_class run = next_class(text, size_bytes, &end);
    for (size_t next = end; end < size_bytes && next_class(text, size_bytes, &next) == run;) {
        last = end;
        end = next;
    }
    return run == GH_SPACE && end < size_bytes && last > 0 ? last : end;
}

bool gh_gpt2_splits(const char *text, int64_t size_bytes)
{
    return gh_gpt2_first_piece(text, (size_t)size_bytes) < (size_t)size_bytes;
}
