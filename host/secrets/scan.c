/* Finds the secrets in a text: which value belongs to which name, in commands, code and prose. */
#include "base/status.h"
#include "secrets/patterns.h"

#include <ctype.h>
#include <string.h>

enum { LONG_VALUE_BYTES = 2000 };

/* A search of one text for names with values. */
typedef struct scan {
    gh_slice text;
    gh_text_kind kind;
    gh_status (*found)(void *, const gh_finding *);
    void *context;
    gh_slice named[GROUP_COUNT], value[GROUP_COUNT], literal[GROUP_COUNT]; /* the latest match of each */
    size_t literal_end, next;
} scan;

static size_t end_of(const scan *in, gh_slice part)
{
    return (size_t)(part.text - in->text.text) + part.size_bytes;
}

static bool is_at(const scan *in, size_t at, const char *characters)
{
    return at < in->text.size_bytes && in->text.text[at] && strchr(characters, in->text.text[at]);
}

static bool ends_with(const scan *in, size_t end, const char *ending)
{
    size_t size = strlen(ending);
    return end <= in->text.size_bytes && end >= size && memcmp(in->text.text + end - size, ending, size) == 0;
}

static bool is_in_comment_or_long_string(scan *in)
{
    size_t place = end_of(in, in->named[NAME]);
    while (in->literal_end < place) {
        if (gh_pattern_search(LITERAL, in->text, in->literal_end, in->literal) != GH_OK)
            return true;
        in->literal_end = in->literal[0].text ? end_of(in, in->literal[0]) : in->text.size_bytes;
    }
    return in->literal[0].text && in->literal[0].text < in->named[NAME].text && !in->literal[1].text;
}

static bool is_after_open_quote(gh_slice text, const char *place)
{
    enum { MOST_BYTES_BACK = 1000 };
    size_t doubles = 0, singles = 0;
    for (const char *at = place; at > text.text && at[-1] != '\n' && place - at < MOST_BYTES_BACK; at--) {
        doubles += at[-1] == '"';
        singles += at[-1] == '\'';
    }
    return doubles % 2 || singles % 2;
}

/* In code a bare value is an expression, unless it is in a string or a comment. Those may hold code too. */
static bool judge_bare_in_source(scan *in, gh_slice value, bool is_tight, gh_setting *setting)
{
    gh_slice name = in->named[NAME];
    size_t before = (size_t)(name.text - in->text.text) - 1, after = end_of(in, value);
    if (is_at(in, after, "("))
        return false;
    if (is_after_open_quote(in->text, name.text))
        return true;
    *setting = GH_AS_PROSE;
    if (is_tight &&
        (in->named[DASHES].size_bytes > 0 || is_at(in, before, "?&") || count_of(name, islower) == 0))
        return true;
    bool ends_line = after == in->text.size_bytes || is_at(in, after, "\r\n]");
    bool is_code = memchr(value.text, '[', value.size_bytes) ||
                   (!ends_line &&
                    (memchr(value.text, '.', value.size_bytes) || memchr(value.text, '*', value.size_bytes) ||
                     !gh_pattern_matches(PASSWORD_LIKE, value)));
    return !is_code && is_in_comment_or_long_string(in);
}

/* How the name and the value stand together; false if they are no name and value at all. */
static bool judge_setting(scan *in, gh_slice value, gh_setting *setting)
{
    gh_slice separator = in->named[SEPARATOR], name = in->named[NAME];
    bool is_flag = in->named[DASHES].size_bytes > 0, is_quoted = in->value[QUOTED].text != NULL;
    /* The quote may end a string instead, as in "--token=" .. token .. " more". Or the string is a key. */
    if (is_quoted ? strchr(" .,;)+", value.text[0]) ||
                        (in->value[LEAD].size_bytes > 0 && is_at(in, end_of(in, in->value[0]), ":"))
                  : value.size_bytes >= 2 && memcmp(value.text, "--", 2) == 0)
        return false;
    *setting = in->kind == GH_TEXT_WORD && is_flag ? GH_AS_ARGUMENT : GH_AS_PROSE;
    if (in->named[BLANK].text) {
        *setting = in->kind == GH_TEXT_WORD ? GH_AS_ARGUMENT : GH_AS_PROSE;
        return is_flag || (is_quoted && count_of(name, islower) == 0);
    }
    if (separator.text[0] == ',' && !in->named[LATER_NAMES].text) {
        size_t quote = (size_t)(name.text - in->text.text) - 1;
        if (ends_with(in, quote, "env(") || ends_with(in, quote, "default(") ||
            ends_with(in, quote, "environ.get("))
            *setting = GH_AS_ASSIGNMENT;
        return is_quoted && (is_flag || is_at(in, quote, "\"'"));
    }
    bool is_tight = separator.size_bytes == 1 ? separator.text[0] == '='
                                              : separator.size_bytes == 2 && separator.text[0] == ':' &&
                                                    !isspace((unsigned char)separator.text[1]);
    *setting = is_tight && in->kind == GH_TEXT_WORD ? GH_AS_ARGUMENT
               : is_tight || is_quoted              ? GH_AS_ASSIGNMENT
                                                    : GH_AS_PROSE;
    return is_quoted || in->kind != GH_TEXT_SOURCE || judge_bare_in_source(in, value, is_tight, setting);
}

/* The name's place in the `a, b, c` with which a statement starts, or -1 if it is in no such list. */
static int place_among_names(const scan *in)
{
    enum { MOST_BYTES_BACK = 200 };
    size_t start = (size_t)(in->named[NAME].text - in->text.text), at = start;
    int commas = 0;
    for (; at > 0 && start - at < MOST_BYTES_BACK && !ends_with(in, at, "local "); at--) {
        if (!isalnum((unsigned char)in->text.text[at - 1]) && !is_at(in, at - 1, "_., \t"))
            break;
        commas += in->text.text[at - 1] == ',';
    }
    return at == 0 || ends_with(in, at, "local ") || is_at(in, at - 1, "\n;") ? commas : -1;
}

/* Where the name's value starts, which in `a, b = x, y` need not be after the separator. 0 if nowhere. */
static gh_status find_value(const scan *in, size_t *at)
{
    size_t first = *at = end_of(in, in->named[SEPARATOR]);
    bool has_later = in->named[LATER_NAMES].text != NULL;
    bool is_assignment = memchr(in->named[SEPARATOR].text, '=', in->named[SEPARATOR].size_bytes);
    int place = is_assignment && !in->named[DASHES].size_bytes ? place_among_names(in) : -1;
    gh_slice groups[GROUP_COUNT] = {0};
    if (place > 0 || (place == 0 && has_later))
        GH_TRY(gh_pattern_search(LISTED_VALUE, in->text, first, groups));
    if (!groups[0].text) {
        *at = has_later ? 0 : first;
        return GH_OK;
    }
    for (; place > 0 && *at; place--) {
        GH_TRY(gh_pattern_search(LISTED_VALUE, in->text, *at, groups));
        *at = groups[0].text ? end_of(in, groups[0]) : 0;
    }
    return GH_OK;
}

/* The number that code gives the name, if the bare value starts with one. */
static gh_slice number_in_code(const scan *in, gh_slice value)
{
    gh_slice groups[GROUP_COUNT];
    bool is_given = in->named[BLANK].text
                        ? ends_with(in, (size_t)(in->named[NAME].text - in->text.text), "#define ")
                        : in->named[SEPARATOR].text[0] != ',' || in->named[LATER_NAMES].text;
    return in->kind == GH_TEXT_SOURCE && is_given && gh_pattern_search(NUMERAL, value, 0, groups) == GH_OK
               ? groups[0]
               : (gh_slice){0};
}

/* Reports the latest value if it is a secret. One that only goes on from another must be unlike words. */
static gh_status judge_value(scan *in, bool is_continuation)
{
    bool is_bare = in->value[BARE].text != NULL;
    gh_slice value = in->value[is_bare ? BARE : QUOTED];
    if (!value.text)
        return GH_OK;
    while (is_bare && value.size_bytes > 1 && strchr(",]}", value.text[value.size_bytes - 1]))
        value.size_bytes--;
    size_t end = end_of(in, value);
    /* A value that is no secret may have one in it. Searching a long one again would take quadratic time. */
    in->next = value.size_bytes > LONG_VALUE_BYTES ? end - LONG_VALUE_BYTES : in->next;
    gh_setting setting;
    if (!judge_setting(in, value, &setting) ||
        !gh_rules_say_secret(in->named[NAME], value, is_continuation ? GH_AS_PROSE : setting)) {
        value = is_bare ? number_in_code(in, value) : (gh_slice){0};
        setting = GH_AS_NUMBER_IN_CODE;
        if (!value.text || !gh_rules_say_secret(in->named[NAME], value, setting))
            return GH_OK;
        end = end_of(in, value);
    }
    /* Other names and values of `a, b = x, y` have their turn still. */
    if (!in->named[LATER_NAMES].text && in->value[0].text == in->text.text + end_of(in, in->named[SEPARATOR]))
        in->next = end;
    return in->found(in->context, &(gh_finding){end - value.size_bytes, end, in->named[NAME],
                                                gh_rules_is_distinctive(value, setting)});
}

/* The name's value may be a list of strings, or several that are joined. */
static gh_status judge_values(scan *in)
{
    size_t at;
    GH_TRY(find_value(in, &at));
    for (bool is_list = false, is_continuation = false; at;) {
        GH_TRY(gh_pattern_search(VALUE, in->text, at, in->value));
        if (!in->value[0].text)
            break;
        is_list |= in->value[LEAD].size_bytes > 0 && is_at(in, at, "{[");
        GH_TRY(judge_value(in, is_continuation));
        gh_slice joint[GROUP_COUNT] = {0};
        if (in->value[QUOTED].text)
            GH_TRY(gh_pattern_search(NEXT_STRING, in->text, end_of(in, in->value[0]), joint));
        is_continuation = !joint[1].text;
        at = joint[0].text && (is_list || is_continuation) ? end_of(in, joint[0]) : 0;
    }
    return GH_OK;
}

static gh_status search_named_values(scan *in)
{
    GH_TRY(gh_pattern_search(HINT, in->text, 0, in->named));
    while (in->named[0].text) {
        GH_TRY(gh_pattern_search(NAMED, in->text, in->next, in->named));
        if (in->named[0].text) {
            in->next = (size_t)(in->named[SEPARATOR].text - in->text.text);
            GH_TRY(judge_values(in));
        }
    }
    return GH_OK;
}

gh_status gh_rules_search(gh_slice text, gh_text_kind kind, gh_status (*found)(void *, const gh_finding *),
                          void *context)
{
    GH_TRY(search_named_values(&(scan){.text = text, .kind = kind, .found = found, .context = context}));
    gh_slice groups[GROUP_COUNT];
    GH_TRY(gh_pattern_search(SHAPES, text, 0, groups));
    while (groups[0].text) {
        size_t context_start;
        const char *label = gh_pattern_label(&context_start);
        size_t start = (size_t)(groups[0].text - text.text), end = start + groups[0].size_bytes;
        bool needs_context = context_start != start;
        GH_TRY(found(context,
                     &(gh_finding){start, end, (gh_slice){label, strlen(label)},
                                   needs_context && gh_rules_is_distinctive(groups[0], GH_AS_ARGUMENT)}));
        GH_TRY(gh_pattern_search(SHAPES, text, end, groups));
    }
    return GH_OK;
}
