/* What a trace says of an operator beyond its shapes, and of a collective, as lines of "KEY VALUE". A value
 * is a word or a nested list of words, without quotes or spaces. lua/gpuhost/costs/details.lua reads them. */
#include "store/import/kineto.h"

#include <stdio.h>
#include <stdlib.h>

/* Scalars such as an index may differ in every call, and would give each call a site of its own. */
enum { MAX_VARIANTS_OF_A_FORM = 64, MAX_VALUE_BYTES = 32768 };

static char *add_line(char *out, const char *key, gh_json_value value)
{
    if (!value.size_bytes || value.size_bytes > MAX_VALUE_BYTES)
        return out;
    out = stpcpy(out, key);
    *out++ = ' ';
    for (const char *at = value.text, *end = at + value.size_bytes; at < end; at++)
        if (*at > ' ' && *at != '"' && *at != '\\')
            *out++ = *at;
    *out++ = '\n';
    return out;
}

/* Writes a number briefly if it has up to three significant digits, as a rate of dropout or an epsilon has.
 * `out` may be `word`. Gives the new end. */
static char *keep_if_round(char *out, const char *word, size_t length)
{
    char *parsed_end, brief[16];
    double value = strtod(word, &parsed_end);
    if (parsed_end != word + length)
        return out;
    size_t brief_length = (size_t)snprintf(brief, sizeof brief, "%.3g", value);
    return brief_length <= length && strtod(brief, NULL) == value ? mempcpy(out, brief, brief_length) : out;
}

/* Blanks the scalars other than flags, whole numbers and round ones. The rest, such as an optimizer's step
 * size, change from call to call. Gives the new end. */
static char *keep_counts(char *list, const char *end)
{
    char *out = list;
    for (const char *word = list; word < end;) {
        size_t length = strcspn(word, "[],\n");
        if (strspn(word, "-0123456789") == length || !strncmp(word, "True", length) ||
            !strncmp(word, "False", length))
            out = (char *)memmove(out, word, length) + length;
        else
            out = keep_if_round(out, word, length);
        word += length;
        *out++ = *word++;
    }
    return out;
}

static char *add_collective(char *out, const gh_kineto_event *event)
{
    if (!event->collective.text)
        return out;
    out = add_line(out, "collective", event->collective);
    out = add_line(out, "count_in", event->count_in);
    out = add_line(out, "count_out", event->count_out);
    out = add_line(out, "type", event->collective_type);
    out = add_line(out, "group_size", event->group_size);
    out = add_line(out, "group_name", event->group_name);
    return add_line(out, "group_ranks", event->group_ranks);
}

static gh_name name_until(gh_kineto_reader *reader, char *text, char *end)
{
    *end = '\0';
    return end > text ? gh_kineto_intern(reader, text) : 0;
}

gh_name gh_kineto_kernel_details(gh_kineto_reader *reader, const gh_kineto_event *kernel)
{
    return name_until(reader, reader->text, add_collective(reader->text, kernel));
}

/* Counts one more variant of a name and shapes, and tells whether there is room for it. */
static bool has_room(gh_kineto_reader *reader, const gh_name form[2])
{
    uint32_t id = gh_intern(&reader->form_keys, form, 2 * sizeof *form);
    if (!gh_kineto_check_memory(
            reader, id && (id <= reader->form_counts.count || GH_LIST_APPEND(reader->form_counts, 0))))
        return false;
    uint32_t *count = &reader->form_counts.items[id - 1];
    *count += *count <= MAX_VARIANTS_OF_A_FORM;
    return *count <= MAX_VARIANTS_OF_A_FORM;
}

uint32_t gh_kineto_signature(gh_kineto_reader *reader, const gh_kineto_event *span, gh_name name, bool is_op)
{
    if (!span->dims.text && !span->collective.text)
        return 0;
    const gh_name form[2] = {name, is_op ? gh_kineto_list(reader, span->dims) : 0};
    char *text = mempcpy(reader->text, form, sizeof form);
    char *fixed_end = add_collective(add_line(text, "types", span->types), span);
    fixed_end = is_op ? fixed_end : add_line(fixed_end, "shapes", span->dims);
    char *values = add_line(fixed_end, "strides", span->strides);
    char *end = add_line(values, "values", span->concrete_inputs);
    *end = '\0';
    end = end > values ? keep_counts(values + strlen("values "), end) : end;

    size_t key_bytes = (size_t)(end - reader->text);
    uint32_t id = gh_intern_find(&reader->detail_texts, reader->text, key_bytes);
    if (id && id <= reader->detail_signatures.count)
        return reader->detail_signatures.items[id - 1];
    bool is_whole = has_room(reader, form);
    if (is_whole) {
        gh_kineto_check_memory(reader, gh_intern(&reader->detail_texts, reader->text, key_bytes));
        gh_kineto_count_text(reader, key_bytes);
    }
    uint32_t signature = gh_staged_events_signature(reader->events, name, form[1],
                                                    name_until(reader, text, is_whole ? end : fixed_end));
    gh_kineto_check_memory(reader,
                           signature && (!is_whole || GH_LIST_APPEND(reader->detail_signatures, signature)));
    return signature;
}
