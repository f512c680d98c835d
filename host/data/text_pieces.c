/* Patterns run on Oniguruma, as they do in Hugging Face's tokenizers, so each means the same here. */
#include "data/text_pieces.h"

#include "base/utf8.h"
#include "data/characters.h"
#include "data/gpt2_pieces.h"
#include "data/spelling.h"

#include <oniguruma.h>

enum { MOST_STEPS = 100 }; /* Each takes room on the stack. */

typedef struct gh_splitter_step {
    gh_split_step rule;
    OnigRegex regex;
    OnigRegion *match;
    char *string;
    size_t string_bytes;
} step;

static gh_status regex_failure(const char *what, int code, OnigErrorInfo *details)
{
    OnigUChar message[ONIG_MAX_ERROR_MESSAGE_LEN];
    onig_error_code_to_str(message, code, details);
    return gh_fail(code == ONIGERR_MEMORY ? GH_ERR_HOST_MEMORY : GH_ERR_FORMAT, "%s: %s", what, message);
}

static gh_status compile(step *added, gh_slice pattern)
{
    OnigEncoding utf8 = ONIG_ENCODING_UTF8;
    OnigErrorInfo details = {0};
    const OnigUChar *start = (const OnigUChar *)pattern.text;
    int code = onig_initialize(&utf8, 1);
    if (code == ONIG_NORMAL)
        code = onig_new(&added->regex, start, start + pattern.size_bytes, ONIG_OPTION_NONE, utf8,
                        ONIG_SYNTAX_DEFAULT, &details);
    if (code != ONIG_NORMAL)
        return regex_failure("the pattern is not valid", code, &details);
    return (added->match = onig_region_new()) ? GH_OK : gh_tokenizer_out_of_memory();
}

gh_status gh_splitter_add(gh_splitter *splitter, const gh_split_step *rule, gh_slice pattern)
{
    if (splitter->steps.count == MOST_STEPS)
        return gh_fail(GH_ERR_FORMAT, "the pre-tokenizer has more than %d steps", MOST_STEPS);
    if (!GH_LIST_APPEND(splitter->steps, (step){.rule = *rule}))
        return gh_tokenizer_out_of_memory();
    step *added = &splitter->steps.items[splitter->steps.count - 1];
    if (rule->where == GH_SPLIT_AT_STRING) {
        if (!(added->string = malloc(pattern.size_bytes + 1)))
            return gh_tokenizer_out_of_memory();
        memcpy(added->string, pattern.text, added->string_bytes = pattern.size_bytes);
    }
    return rule->where == GH_SPLIT_AT_REGEX ? compile(added, pattern) : GH_OK;
}

void gh_splitter_clear(gh_splitter *splitter)
{
    for (size_t i = 0; i < splitter->steps.count; i++) {
        const step *each = &splitter->steps.items[i];
        onig_free(each->regex);
        if (each->match)
            onig_region_free(each->match, 1);
        free(each->string);
    }
    free(splitter->steps.items);
    *splitter = (gh_splitter){0};
}

typedef struct splitting {
    const step *end; /* of the steps */
    bool is_spelled; /* the last step's pieces are */
    gh_slice_sink *sink;
    void *context;
    uint64_t work;
} splitting;

/* One step at work on one piece, which it sees as stretches: its matches, and the text between them. */
typedef struct cutting {
    splitting *whole;
    const step *step;
    gh_slice text;
    const char *shown;  /* to a regex, in place of the text */
    size_t piece_start; /* of the piece that is still growing */
    size_t end;         /* of the last stretch */
    bool was_match;     /* the last stretch */
} cutting;

typedef struct match {
    bool is_found;
    size_t start, end;
} match;

static gh_status find_regex(const cutting *c, size_t from, match *out)
{
    if (c->text.size_bytes > INT32_MAX)
        return gh_fail(GH_ERR_ARGUMENT, "a pattern cannot split more than 2 GiB of text at once");
    const OnigUChar *start = (const OnigUChar *)c->shown, *end = start + c->text.size_bytes;
    OnigRegion *region = c->step->match;
    int at = onig_search(c->step->regex, start, end, start + from, end, region, ONIG_OPTION_NONE);
    if (at >= 0)
        *out = (match){true, (size_t)region->beg[0], (size_t)region->end[0]};
    return at >= ONIG_MISMATCH ? GH_OK
                               : regex_failure("the tokenizer's pattern fails on this text", at, NULL);
}

/* The first match at or after `from`. */
static gh_status find(const cutting *c, size_t from, match *out)
{
    const char *text = c->text.text;
    size_t size_bytes = c->text.size_bytes;
    *out = (match){0};
    switch (c->step->rule.where) {
    case GH_SPLIT_AS_GPT2:
        *out = (match){true, from, from + gh_gpt2_first_piece(text + from, size_bytes - from)};
        return GH_OK;
    case GH_SPLIT_AT_NUMBER:
        for (size_t at = from; at < size_bytes && !out->is_found;) {
            out->start = at;
            out->is_found = gh_is_numeral(gh_utf8_next(text, size_bytes, &at));
            out->end = at;
        }
        return GH_OK;
    case GH_SPLIT_AT_STRING: {
        const char *found = memmem(text + from, size_bytes - from, c->step->string, c->step->string_bytes);
        if (found)
            *out = (match){true, (size_t)(found - text), (size_t)(found - text) + c->step->string_bytes};
        return GH_OK;
    }
    case GH_SPLIT_AT_REGEX:
        return find_regex(c, from, out);
    default:
        return GH_OK;
    }
}

static gh_status run_from(splitting *whole, const step *first, gh_slice text);

/* Ends the growing piece, and gives it to the next step. */
static gh_status pass_on(cutting *c)
{
    gh_slice piece = gh_slice_of(c->text, c->piece_start, c->end);
    const step *next = c->step + 1;
    c->piece_start = c->end;
    if (piece.size_bytes == 0 || !c->step->rule.spells_pieces || next == c->whole->end)
        return run_from(c->whole, next, piece);
    char *name = malloc(2 * piece.size_bytes);
    if (!name)
        return gh_tokenizer_out_of_memory();
    c->whole->is_spelled = true;
    gh_status status = run_from(c->whole, next, (gh_slice){name, gh_spell(piece, name)});
    free(name);
    return status;
}

static gh_status add_stretch(cutting *c, size_t end, bool is_match)
{
    int32_t behavior = c->step->rule.behavior;
    is_match ^= c->step->rule.is_inverted;
    bool joins = (behavior == GH_MATCH_JOINS_PREVIOUS && is_match && !c->was_match) ||
                 (behavior == GH_MATCH_JOINS_NEXT && !is_match && c->was_match) ||
                 (behavior == GH_MATCH_JOINS_MATCHES && is_match == c->was_match);
    if (!joins)
        GH_TRY(pass_on(c));
    if (behavior == GH_MATCH_REMOVED && is_match)
        c->piece_start = end;
    c->end = end;
    c->was_match = is_match;
    return GH_OK;
}

static gh_status cut_at_matches(cutting *c)
{
    size_t size_bytes = c->text.size_bytes;
    bool has_matched = false;
    for (size_t from = 0; from < size_bytes;) {
        match found;
        GH_TRY(gh_count_work(&c->whole->work));
        GH_TRY(find(c, from, &found));
        if (!found.is_found)
            break;
        if (has_matched && found.end <= c->end) { /* An empty match does not count right after another. */
            gh_utf8_next(c->text.text, size_bytes, &from);
            continue;
        }
        if (found.start > c->end)
            GH_TRY(add_stretch(c, found.start, false));
        GH_TRY(add_stretch(c, found.end, true));
        from = found.end;
        has_matched = true;
    }
    if (c->end < size_bytes)
        GH_TRY(add_stretch(c, size_bytes, false));
    return pass_on(c);
}

static gh_status cut(splitting *whole, const step *by, gh_slice text)
{
    char *copy = NULL;
    if (by->regex)
        GH_TRY(gh_text_for_patterns(text, &copy));
    gh_status status = cut_at_matches(
        &(cutting){.whole = whole, .step = by, .text = text, .shown = copy ? copy : text.text});
    free(copy);
    return status;
}

static gh_status run_from(splitting *whole, const step *first, gh_slice text)
{
    if (text.size_bytes == 0)
        return GH_OK;
    bool is_done = first == whole->end;
    if (is_done && !whole->is_spelled)
        return whole->sink(whole->context, text);
    if (!is_done && !(first->rule.adds_space && text.text[0] != ' '))
        return cut(whole, first, text);

    char *changed = malloc(text.size_bytes + 1);
    if (!changed)
        return gh_tokenizer_out_of_memory();
    gh_status status;
    if (is_done) {
        int64_t size_bytes = gh_token_unspell(text.text, (int64_t)text.size_bytes, changed);
        status = size_bytes < 0 ? gh_fail(GH_ERR_FORMAT, "the tokenizer's pattern cuts a character in two")
                                : whole->sink(whole->context, (gh_slice){changed, (size_t)size_bytes});
    } else {
        changed[0] = ' ';
        memcpy(changed + 1, text.text, text.size_bytes);
        status = cut(whole, first, (gh_slice){changed, text.size_bytes + 1});
    }
    free(changed);
    return status;
}

gh_status gh_splitter_run(const gh_splitter *splitter, gh_slice text, gh_slice_sink *sink, void *context)
{
    const step *first = splitter->steps.items, *end = first ? first + splitter->steps.count : NULL;
    return run_from(&(splitting){.end = end, .sink = sink, .context = context}, first, text);
}
