/* Reads vocab.json and merges.txt, which spell each byte as one printable character. */
#include "base/list.h"
#include "bindings/json.h"
#include "data/tokenizer.h"

enum { ALPHABET_END = 0x144, MAX_FILE_BYTES = 256 << 20, MAX_QUOTED_BYTES = 100 };

typedef struct span {
    const char *start;
    size_t size_bytes;
} span;

typedef struct entry {
    span name;
    int32_t id, line;
} entry;

typedef struct reader {
    const gh_file_contents *vocab, *merges;
    gh_json *json;          /* owns the names */
    GH_LIST(entry) entries; /* sorted by name */
    GH_LIST(char) joined;
    gh_tokenizer *tokenizer;
} reader;

#define fail_at(file, line, format, ...)                                                                     \
    gh_fail(GH_ERR_FORMAT, "%s:%d: " format, (file)->path, line, ##__VA_ARGS__)
/* The arguments of %.*s. */
#define QUOTED(text)                                                                                         \
    (int)((text).size_bytes < MAX_QUOTED_BYTES ? (text).size_bytes : MAX_QUOTED_BYTES), (text).start

static bool starts_with(span text, const char *prefix)
{
    return text.size_bytes >= strlen(prefix) && memcmp(text.start, prefix, strlen(prefix)) == 0;
}

static gh_status text_of(const gh_file_contents *file, span *text)
{
    *text = (span){file->bytes, (size_t)file->size_bytes};
    if (file->size_bytes > MAX_FILE_BYTES)
        return fail_at(file, 1, "the file is larger than %d MiB", MAX_FILE_BYTES >> 20);
    if (text->size_bytes == 0)
        return fail_at(file, 1, "the file is empty");
    if (memchr(text->start, 0, text->size_bytes))
        return fail_at(file, 1, "the file is UTF-16 or not text; save it as UTF-8");
    return GH_OK;
}

static int compare_names(const void *left, const void *right)
{
    span a = ((const entry *)left)->name, b = ((const entry *)right)->name;
    return a.size_bytes != b.size_bytes ? (a.size_bytes > b.size_bytes) - (a.size_bytes < b.size_bytes)
                                        : memcmp(a.start, b.start, a.size_bytes);
}

/* -1 if the vocabulary lacks it. */
static int32_t id_of(const reader *r, span name)
{
    const entry *found =
        bsearch(&(entry){.name = name}, r->entries.items, r->entries.count, sizeof(entry), compare_names);
    return found ? found->id : -1;
}

static gh_status read_entries(reader *r)
{
    span text;
    int32_t line;
    GH_TRY(text_of(r->vocab, &text));
    if (gh_json_parse(text.start, (int32_t)text.size_bytes, &r->json, &line) != GH_OK)
        return fail_at(r->vocab, line, "%s", gh_last_error());
    if (gh_json_token_at(r->json, 0)->kind != GH_JSON_OBJECT ||
        gh_json_token_at(r->json, 1)->kind != GH_JSON_KEY)
        return fail_at(r->vocab, 1, "expected an object that gives each token its id");
    for (int32_t at = 1; gh_json_token_at(r->json, at)->kind == GH_JSON_KEY; at += 2) {
        const gh_json_token *key = gh_json_token_at(r->json, at), *value = gh_json_token_at(r->json, at + 1);
        span name = {key->text, (size_t)key->text_bytes};
        char *end;
        long id = strtol(value->text, &end, 10);
        if (value->kind != GH_JSON_NUMBER || *end || id < 0 || id >= GH_MAX_VOCAB_SIZE)
            return fail_at(r->vocab, value->line, "the id of '%.*s' must be a whole number from 0 to %d",
                           QUOTED(name), GH_MAX_VOCAB_SIZE - 1);
        if (!GH_LIST_APPEND(r->entries, ((entry){name, (int32_t)id, key->line})))
            return gh_tokenizer_out_of_memory();
    }
    return GH_OK;
}

/* Printable bytes are spelled as themselves, and the others in order from U+0100. */
static void fill_alphabet(int16_t byte_of[ALPHABET_END])
{
    int next = 0x100;
    for (int16_t byte = 0; byte < 256; byte++) {
        bool is_printable = (byte > 32 && byte < 127) || (byte > 160 && byte != 173);
        byte_of[byte] = -1;
        byte_of[is_printable ? byte : next++] = byte;
    }
}

/* Writes the bytes that a name spells, and gives their number; -1 if it has another character. */
static int32_t unspell(const int16_t byte_of[ALPHABET_END], span name, char *bytes)
{
    int32_t count = 0;
    for (size_t at = 0; at < name.size_bytes;) {
        int32_t code = gh_utf8_next(name.start, name.size_bytes, &at);
        if (code < 0 || code >= ALPHABET_END || byte_of[code] < 0)
            return -1;
        bytes[count++] = (char)byte_of[code];
    }
    return count;
}

static gh_status add_tokens(reader *r)
{
    int32_t vocab_size = 1;
    for (size_t i = 0; i < r->entries.count; i++)
        vocab_size = r->entries.items[i].id >= vocab_size ? r->entries.items[i].id + 1 : vocab_size;
    GH_TRY(gh_tokenizer_create(vocab_size, (size_t)r->vocab->size_bytes, &r->tokenizer));
    if (r->entries.count)
        qsort(r->entries.items, r->entries.count, sizeof(entry), compare_names);

    int16_t byte_of[ALPHABET_END];
    fill_alphabet(byte_of);
    char *bytes = r->tokenizer->text;
    for (size_t i = 0; i < r->entries.count; i++) {
        const entry *token = &r->entries.items[i];
        if (i > 0 && compare_names(token - 1, token) == 0)
            return fail_at(r->vocab, token->line, "'%.*s' is listed twice", QUOTED(token->name));
        if (r->tokenizer->tokens[token->id].bytes)
            return fail_at(r->vocab, token->line, "'%.*s' shares the id %d with another token",
                           QUOTED(token->name), token->id);
        int32_t size_bytes = unspell(byte_of, token->name, bytes);
        if (size_bytes == 1)
            r->tokenizer->byte_ids[(uint8_t)bytes[0]] = token->id;
        if (size_bytes < 0) { /* A special token, which stands for its own text. */
            size_bytes = (int32_t)token->name.size_bytes;
            memcpy(bytes, token->name.start, token->name.size_bytes);
        }
        r->tokenizer->tokens[token->id] = (gh_token_text){bytes, size_bytes};
        bytes += size_bytes;
    }
    r->tokenizer->end_of_text = id_of(r, (span){"<|endoftext|>", strlen("<|endoftext|>")});
    return GH_OK;
}

/* Takes from `text` the longest start that has none of the characters. */
static span take_until(span *text, const char *characters)
{
    span taken = {text->start, 0};
    while (taken.size_bytes < text->size_bytes && !strchr(characters, taken.start[taken.size_bytes]))
        taken.size_bytes++;
    *text = (span){text->start + taken.size_bytes, text->size_bytes - taken.size_bytes};
    return taken;
}

static span take_line(span *text)
{
    span line = take_until(text, "\r\n");
    size_t break_bytes = starts_with(*text, "\r\n") ? 2 : text->size_bytes > 0;
    *text = (span){text->start + break_bytes, text->size_bytes - break_bytes};
    return line;
}

static span take_word(span *line)
{
    while (starts_with(*line, " ") || starts_with(*line, "\t"))
        *line = (span){line->start + 1, line->size_bytes - 1};
    return take_until(line, " \t");
}

/* The line's number serves as the rank. Of a pair that is listed twice, the later counts. */
static gh_status add_merge(reader *r, span line, int32_t number)
{
    span rest = line, names[3];
    names[0] = take_word(&rest);
    names[1] = take_word(&rest);
    if (names[0].size_bytes == 0)
        return GH_OK;
    if (names[1].size_bytes == 0 || take_word(&rest).size_bytes > 0)
        return fail_at(r->merges, number, "expected two tokens with a space between them, got '%.*s'",
                       QUOTED(line));
    r->joined.count = 0;
    for (size_t i = 0; i < line.size_bytes; i++)
        if (!strchr(" \t", line.start[i]) && !GH_LIST_APPEND(r->joined, line.start[i]))
            return gh_tokenizer_out_of_memory();
    names[2] = (span){r->joined.items, r->joined.count};

    int32_t ids[3];
    for (int i = 0; i < 3; i++) {
        ids[i] = id_of(r, names[i]);
        if (ids[i] < 0)
            return fail_at(r->merges, number, "'%.*s' is not a token of %s", QUOTED(names[i]),
                           r->vocab->path);
    }
    *gh_merge_slot(r->tokenizer, ids[0], ids[1]) = (gh_merge){ids[0], ids[1], ids[2], number};
    return GH_OK;
}

static gh_status add_merges(reader *r)
{
    span text;
    GH_TRY(text_of(r->merges, &text));
    size_t slots = 2, lines = 0;
    for (span rest = text; rest.size_bytes > 0; take_line(&rest))
        slots *= 2 * ++lines > slots ? 2 : 1;
    r->tokenizer->merge_slots = slots;
    r->tokenizer->merges = calloc(slots, sizeof(gh_merge));
    if (!r->tokenizer->merges)
        return gh_tokenizer_out_of_memory();
    for (int32_t number = 1; text.size_bytes > 0; number++) {
        span line = take_line(&text);
        if (number > 1 || !starts_with(line, "#version")) /* Merges may begin with # too. */
            GH_TRY(add_merge(r, line, number));
    }
    return GH_OK;
}

static gh_status read_both(reader *r)
{
    GH_TRY(read_entries(r));
    GH_TRY(add_tokens(r));
    GH_TRY(add_merges(r));
    r->tokenizer->can_encode = true;
    return gh_splitter_create(&r->tokenizer->splitter);
}

static bool is_ascii(gh_token_text token)
{
    for (int32_t i = 0; i < token.size_bytes; i++)
        if (token.bytes[i] & 0x80)
            return false;
    return true;
}

int32_t gh_tokenizer_idle_merges(const gh_tokenizer *tokenizer)
{
    int32_t count = 0;
    for (size_t slot = 0; slot < tokenizer->merge_slots; slot++) {
        if (tokenizer->merges[slot].rank == 0)
            continue;
        gh_token_text joined = tokenizer->tokens[tokenizer->merges[slot].result];
        size_t size_bytes = (size_t)joined.size_bytes;
        if (is_ascii(joined) && gh_splitter_first(tokenizer->splitter, joined.bytes, size_bytes) < size_bytes)
            count++;
    }
    return count;
}

gh_status gh_tokenizer_from_merges(const gh_file_contents *vocab, const gh_file_contents *merges,
                                   gh_tokenizer **out)
{
    reader r = {.vocab = vocab, .merges = merges};
    gh_status status = read_both(&r);
    gh_json_destroy(r.json);
    free(r.entries.items);
    free(r.joined.items);
    if (status != GH_OK)
        gh_tokenizer_destroy(r.tokenizer);
    *out = status == GH_OK ? r.tokenizer : NULL;
    return status;
}
