#include "secrets/withhold.h"

#include "base/list.h"
#include "base/names.h"
#include "base/status.h"
#include "secrets/json_text.h"
#include "secrets/known.h"

#include <ctype.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool has_read_environment, takes_every_home;

typedef struct findings {
    gh_slice text;
    GH_LIST(gh_finding) list;
    bool are_foreign; /* so their values are not sought in other texts */
} findings;

static gh_slice slice_of(const char *text)
{
    return (gh_slice){text ? text : "", text ? strlen(text) : 0};
}

static gh_slice part_of(gh_slice text, size_t start, size_t end)
{
    return (gh_slice){text.text + start, end - start};
}

static bool is(gh_slice text, const char *other)
{
    return text.size_bytes == strlen(other) && memcmp(text.text, other, text.size_bytes) == 0;
}

static gh_status no_memory(void)
{
    return gh_fail(GH_ERR_HOST_MEMORY, "no host memory to withhold secrets");
}

static gh_status prepare(void)
{
    GH_TRY(gh_rules_prepare());
    for (char **entry = environ; !has_read_environment && *entry; entry++) {
        gh_slice name = {*entry, strcspn(*entry, "=")};
        gh_slice value = slice_of(*entry + name.size_bytes + ((*entry)[name.size_bytes] == '='));
        bool is_path = value.text[0] == '/' && access(value.text, F_OK) == 0;
        if (!is_path && gh_rules_is_distinctive(value, GH_AS_ASSIGNMENT) &&
            gh_rules_say_secret(name, value, GH_AS_ASSIGNMENT))
            GH_TRY(gh_known_add(name, value, true));
    }
    has_read_environment = true;
    return GH_OK;
}

static gh_status note(void *context, const gh_finding *found)
{
    findings *all = context;
    if (found->is_distinctive && !all->are_foreign)
        GH_TRY(gh_known_add(found->name, part_of(all->text, found->start, found->end), true));
    return GH_LIST_APPEND(all->list, *found) ? GH_OK : no_memory();
}

/* Notes the end of the text, from `start`, if it is a secret value of the name. */
static gh_status note_value(findings *all, gh_slice name, size_t start, gh_setting setting)
{
    gh_slice value = part_of(all->text, start, all->text.size_bytes);
    if (!gh_rules_say_secret(name, value, setting))
        return GH_OK;
    return note(all,
                &(gh_finding){start, all->text.size_bytes, name, gh_rules_is_distinctive(value, setting)});
}

/* The length of the option's or variable's name with which a word starts. */
static size_t name_bytes(gh_slice word)
{
    size_t size = 0;
    while (size < word.size_bytes && word.text[size] &&
           (isalnum((unsigned char)word.text[size]) || strchr("-_.+", word.text[size])))
        size++;
    return size;
}

/* Unlike a value in running text, one that is a word, or the rest of one, may have any character in it. */
static gh_status note_word(findings *all, gh_slice before)
{
    gh_slice word = all->text;
    bool follows_flag = before.text[0] == '-' && name_bytes(before) == before.size_bytes;
    bool is_flag =
        word.size_bytes > 1 && word.text[0] == '-' && (word.text[1] == '-' || word.size_bytes == 2);
    if ((follows_flag || is(before, "login")) && !is_flag)
        GH_TRY(note_value(all, before, 0, GH_AS_ARGUMENT));
    const char *colon = memchr(word.text, ':', word.size_bytes);
    if (colon && (is(before, "--user") || is(before, "-u")) &&
        !isdigit((unsigned char)word.text[0])) /* That would be a user's and a group's id. */
        GH_TRY(note_value(all, slice_of("password"), (size_t)(colon - word.text) + 1, GH_AS_ARGUMENT));

    bool is_shell_command = follows_flag && before.size_bytes > 1 && before.text[1] != '-' &&
                            before.text[before.size_bytes - 1] == 'c';
    size_t size = name_bytes(word);
    if (!is_shell_command && size < word.size_bytes && word.text[size] == '=')
        GH_TRY(note_value(all, part_of(word, 0, size), size + 1, GH_AS_ARGUMENT));
    return GH_OK;
}

/* Of findings with one start, the first that was made names the secret. */
static int by_start(const void *a, const void *b)
{
    size_t first = ((const gh_finding *)a)->start, second = ((const gh_finding *)b)->start;
    return (first > second) - (first < second);
}

static void append(sqlite3_str *out, gh_slice text)
{
    sqlite3_str_append(out, text.text, (int)text.size_bytes);
}

/* Appends the text from `start` to `end`, which holds no secret. */
static gh_status append_with_home(sqlite3_str *out, gh_slice text, size_t start, size_t end,
                                  gh_home_form form)
{
    while (form != GH_HOME_KEPT) {
        gh_finding home;
        GH_TRY(gh_rules_find_home(part_of(text, 0, end), start, takes_every_home, &home));
        if (home.end == 0)
            break;
        append(out, part_of(text, start, home.start));
        sqlite3_str_appendall(out, form == GH_HOME_TILDE ? "~" : GH_WITHHELD_START "HOME>");
        start = home.end;
    }
    append(out, part_of(text, start, end));
    return GH_OK;
}

static gh_status append_marked(sqlite3_str *out, findings *all, const gh_text_form *form)
{
    if (all->list.count > 1)
        qsort(all->list.items, all->list.count, sizeof(gh_finding), by_start);
    size_t done = 0;
    for (size_t i = 0; i < all->list.count;) {
        gh_finding joined = all->list.items[i];
        for (; i < all->list.count && all->list.items[i].start < joined.end; i++)
            joined.end = all->list.items[i].end > joined.end ? all->list.items[i].end : joined.end;
        const char *label;
        GH_TRY(gh_known_label(joined.name, part_of(all->text, joined.start, joined.end), &label));
        GH_TRY(append_with_home(out, all->text, done, joined.start, form->home));
        sqlite3_str_appendf(out, GH_WITHHELD_START "%s>", label);
        for (size_t at = joined.start; at < joined.end && form->kind == GH_TEXT_SOURCE; at++)
            sqlite3_str_appendchar(out, all->text.text[at] == '\n', '\n');
        done = joined.end;
    }
    return append_with_home(out, all->text, done, all->text.size_bytes, form->home);
}

static gh_status finish(sqlite3_str *built, gh_status status, gh_shareable *out)
{
    int size_bytes = sqlite3_str_length(built);
    bool is_whole = sqlite3_str_errcode(built) == SQLITE_OK;
    char *text = sqlite3_str_finish(built);
    if (status == GH_OK && is_whole && text) {
        *out = (gh_shareable){text, size_bytes};
        return GH_OK;
    }
    sqlite3_free(text);
    return status == GH_OK ? no_memory() : status;
}

/* The text is not JSON, but may be the value of a member called `key`. */
static gh_status withhold_text(gh_slice text, const gh_text_form *form, const char *key, gh_shareable *out)
{
    findings all = {.text = text};
    gh_finding home = {0};
    gh_status status = key ? note_value(&all, slice_of(key), 0, GH_AS_ARGUMENT) : GH_OK;
    if (status == GH_OK && form->kind == GH_TEXT_WORD)
        status = note_word(&all, slice_of(form->previous));
    if (status == GH_OK)
        status = gh_rules_search(text, form->kind, note, &all);
    if (status == GH_OK)
        status = gh_known_search(text, note, &all);
    if (status == GH_OK && form->home != GH_HOME_KEPT)
        status = gh_rules_find_home(text, 0, takes_every_home, &home);
    if (status == GH_OK && (all.list.count > 0 || home.end > 0)) {
        sqlite3_str *built = sqlite3_str_new(NULL);
        status = finish(built, append_marked(built, &all, form), out);
    }
    free(all.list.items);
    return status;
}

/* JSON is taken a string or number at a time, so that it stays JSON, and all else keeps its layout.
 * `decoded` has room for all the tokens' texts. */
static gh_status append_json(sqlite3_str *out, gh_slice json, gh_home_form home, char *decoded,
                             bool *has_changed)
{
    const char *key = NULL, *previous = NULL;
    for (size_t at = 0, end; at < json.size_bytes; at = end) {
        end = gh_json_text_token_end(json, at);
        gh_slice token = part_of(json, at, end);
        gh_shareable shown = {0};
        if (token.text[0] == '"' || isdigit((unsigned char)token.text[token.size_bytes - 1])) {
            gh_slice value = gh_json_text_decode(token, decoded + at);
            bool is_key = end < json.size_bytes && json.text[end] == ':';
            gh_text_form form = {GH_TEXT_WORD, home, is_key ? NULL : previous};
            bool is_number = token.text[0] != '"';
            if (!is_number || (key && gh_rules_say_secret(slice_of(key), value, GH_AS_ARGUMENT)))
                GH_TRY(withhold_text(value, &form, is_key ? NULL : key, &shown));
            key = is_key ? value.text : key;
            previous = is_key ? NULL : value.text;
        } else if (token.text[0] == '}') {
            key = NULL;
        }
        if (shown.text)
            gh_json_text_append(out, shown);
        else
            append(out, token);
        *has_changed |= shown.text != NULL;
        gh_shareable_free(&shown);
    }
    return GH_OK;
}

static gh_status withhold_json(gh_slice json, gh_home_form home, gh_shareable *out)
{
    char *decoded = malloc(json.size_bytes + 1);
    if (!decoded)
        return no_memory();
    bool has_changed = false;
    sqlite3_str *built = sqlite3_str_new(NULL);
    gh_status status = finish(built, append_json(built, json, home, decoded, &has_changed), out);
    free(decoded);
    if (!has_changed)
        gh_shareable_free(out);
    return status;
}

gh_status gh_withhold(const char *text, int32_t size_bytes, const gh_text_form *form, gh_shareable *out)
{
    *out = (gh_shareable){0};
    gh_slice whole = {text, (size_t)size_bytes};
    pthread_mutex_lock(&lock);
    gh_status status = prepare();
    if (status == GH_OK && form->kind == GH_TEXT_JSON && gh_json_text_is_whole(whole))
        status = withhold_json(whole, form->home, out);
    else if (status == GH_OK)
        status = withhold_text(whole, form, NULL, out);
    pthread_mutex_unlock(&lock);
    return status;
}

gh_status gh_secrets_find(gh_slice text, gh_text_kind kind, gh_slice previous, gh_finding **out,
                          size_t *count)
{
    findings all = {.text = text, .are_foreign = true};
    pthread_mutex_lock(&lock);
    gh_status status = prepare();
    if (status == GH_OK && kind == GH_TEXT_WORD)
        status = note_word(&all, previous);
    if (status == GH_OK)
        status = gh_rules_search(text, kind, note, &all);
    pthread_mutex_unlock(&lock);
    if (status != GH_OK) {
        free(all.list.items);
        return status;
    }
    *out = all.list.items;
    *count = all.list.count;
    return GH_OK;
}

void gh_shareable_free(gh_shareable *shareable)
{
    sqlite3_free(shareable->text);
    *shareable = (gh_shareable){0};
}

gh_status gh_make_shareable(const char **text, const gh_text_form *form, gh_shareable *held)
{
    *held = (gh_shareable){0};
    gh_status status = *text ? gh_withhold(*text, (int32_t)strlen(*text), form, held) : GH_OK;
    *text = status != GH_OK ? NULL : held->text ? held->text : *text;
    return status;
}

gh_text_form gh_stored_fact_form(const char *key)
{
    bool is_typed_again = key && strcmp(key, "script_arguments") == 0;
    return (gh_text_form){.kind = GH_TEXT_JSON, .home = is_typed_again ? GH_HOME_MARKED : GH_HOME_TILDE};
}

bool gh_is_secret(const char *name, const char *value)
{
    pthread_mutex_lock(&lock);
    bool is_secret =
        prepare() != GH_OK || gh_rules_say_secret(slice_of(name), slice_of(value), GH_AS_ARGUMENT);
    pthread_mutex_unlock(&lock);
    return is_secret;
}

gh_status gh_secret_add(const char *name, const char *value)
{
    pthread_mutex_lock(&lock);
    gh_status status = prepare();
    if (status == GH_OK)
        status = gh_known_add(slice_of(name), slice_of(value),
                              gh_rules_is_distinctive(slice_of(value), GH_AS_ARGUMENT));
    pthread_mutex_unlock(&lock);
    return status;
}

gh_status gh_secrets_add_environment(void)
{
    pthread_mutex_lock(&lock);
    has_read_environment = false;
    gh_status status = prepare();
    pthread_mutex_unlock(&lock);
    return status;
}

const char *gh_secret_value(const char *label)
{
    pthread_mutex_lock(&lock);
    const char *value = gh_known_value(label);
    pthread_mutex_unlock(&lock);
    return value;
}

bool gh_secrets_overwrite(char *bytes, size_t size_bytes, char filling)
{
    pthread_mutex_lock(&lock);
    bool has_found = gh_known_overwrite(bytes, size_bytes, filling);
    pthread_mutex_unlock(&lock);
    return has_found;
}

size_t gh_secrets_generation(void)
{
    pthread_mutex_lock(&lock);
    size_t count = gh_known_sought_count();
    pthread_mutex_unlock(&lock);
    return count;
}

void gh_withhold_every_home(bool is_on)
{
    pthread_mutex_lock(&lock);
    takes_every_home = is_on;
    pthread_mutex_unlock(&lock);
}

static bool filter_name(const char *text, char **shown)
{
    gh_shareable held;
    bool is_done = gh_make_shareable(&text, GH_STORED_NAME, &held) == GH_OK;
    *shown = held.text ? strdup(held.text) : NULL;
    is_done = is_done && (*shown || !held.text);
    gh_shareable_free(&held);
    return is_done;
}

/* Names go to run files, to NVTX and into messages, so none may be interned before this. */
__attribute__((constructor)) static void filter_names(void)
{
    gh_names_set_filter(filter_name);
}
