/* PCRE2 is asked only for each character's class, once. Matching the pattern itself would skip invalid bytes,
 * and has limits that a long run can reach. */
#include "data/text_pieces.h"

#include "base/status.h"
#include "base/utf8.h"

#include <stdlib.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* PCRE2's \s is not Unicode's White_Space: it has U+180E too. */
static const char CLASSES[] = "(\\p{L})|(\\p{N})|([\\t-\\r\\x{85}\\p{Z}])";

/* The middle three are the numbers of their groups. */
enum { UNKNOWN, LETTER, NUMBER, SPACE, OTHER };

struct gh_splitter {
    pcre2_code *pattern;
    pcre2_match_data *match;
    uint8_t classes[GH_CODE_POINTS];
};

gh_status gh_splitter_create(gh_splitter **out)
{
    *out = NULL;
    gh_splitter *splitter = calloc(1, sizeof *splitter);
    if (!splitter)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for the classes of characters");
    int error;
    PCRE2_SIZE offset;
    splitter->pattern = pcre2_compile((PCRE2_SPTR)CLASSES, PCRE2_ZERO_TERMINATED, PCRE2_UTF | PCRE2_ANCHORED,
                                      &error, &offset, NULL);
    splitter->match = pcre2_match_data_create(OTHER, NULL);
    /* The first match allocates what all the later ones need. */
    if (!splitter->pattern || !splitter->match ||
        pcre2_match(splitter->pattern, (PCRE2_SPTR) " ", 1, 0, 0, splitter->match, NULL) != SPACE + 1) {
        gh_splitter_destroy(splitter);
        return gh_fail(GH_ERR_STATE, "PCRE2 lacks Unicode support or memory");
    }
    *out = splitter;
    return GH_OK;
}

void gh_splitter_destroy(gh_splitter *splitter)
{
    if (!splitter)
        return;
    pcre2_match_data_free(splitter->match);
    pcre2_code_free(splitter->pattern);
    free(splitter);
}

/* Moves *at past one character. */
static int next_class(gh_splitter *splitter, const char *text, size_t size_bytes, size_t *at)
{
    size_t start = *at;
    int32_t code = gh_utf8_next(text, size_bytes, at);
    if (code < 0)
        return OTHER;
    if (splitter->classes[code] == UNKNOWN) {
        int groups = pcre2_match(splitter->pattern, (PCRE2_SPTR)text + start, *at - start, 0, 0,
                                 splitter->match, NULL);
        splitter->classes[code] = (uint8_t)(groups > 0 ? groups - 1 : OTHER);
    }
    return splitter->classes[code];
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

size_t gh_splitter_first(gh_splitter *splitter, const char *text, size_t size_bytes)
{
    size_t end = contraction_bytes(text, size_bytes);
    if (end > 0)
        return end;
    /* A leading space joins a run of any class. `last` is where the run's last character starts. */
    size_t last = text[0] == ' ' && size_bytes > 1;
    end = last;
    int run = next_class(splitter, text, size_bytes, &end);
    for (size_t next = end; end < size_bytes && next_class(splitter, text, size_bytes, &next) == run;) {
        last = end;
        end = next;
    }
    return run == SPACE && end < size_bytes && last > 0 ? last : end;
}
