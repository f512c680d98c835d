/* Leads a text through the stages: added tokens, NFC, added tokens again, pieces and merges. */
#include "bindings/tokenizer.h"

#include "data/added_tokens.h"
#include "data/characters.h"
#include "data/merges.h"
#include "data/text_pieces.h"

struct gh_tokenizer {
    gh_added_tokens in_raw_text, in_normalized_text;
    gh_splitter splitter;
    gh_merges merges;
};

gh_status gh_tokenizer_create(const gh_tokenizer_options *options, gh_tokenizer **out)
{
    *out = calloc(1, sizeof **out);
    return *out ? gh_merges_init(&(*out)->merges, options) : gh_tokenizer_out_of_memory();
}

void gh_tokenizer_destroy(gh_tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    gh_added_tokens_clear(&tokenizer->in_raw_text);
    gh_added_tokens_clear(&tokenizer->in_normalized_text);
    gh_splitter_clear(&tokenizer->splitter);
    gh_merges_clear(&tokenizer->merges);
    free(tokenizer);
}

gh_status gh_tokenizer_add_token(gh_tokenizer *tokenizer, const char *bytes, int64_t size_bytes, int32_t id)
{
    return gh_merges_add_token(&tokenizer->merges, (gh_slice){bytes, (size_t)size_bytes}, id);
}

void gh_tokenizer_add_merge(gh_tokenizer *tokenizer, int32_t left, int32_t right, int32_t result,
                            int32_t rank)
{
    gh_merges_add(&tokenizer->merges, left, right, result, rank);
}

gh_status gh_tokenizer_add_step(gh_tokenizer *tokenizer, const gh_split_step *step, const char *pattern,
                                int64_t pattern_bytes)
{
    return gh_splitter_add(&tokenizer->splitter, step, (gh_slice){pattern, (size_t)pattern_bytes});
}

static gh_status with_normalized(const gh_tokenizer *tokenizer, gh_slice text, gh_slice_sink *sink,
                                 void *context)
{
    return tokenizer->merges.options.composes ? gh_with_composed(text, sink, context) : sink(context, text);
}

typedef struct addition {
    gh_added_tokens *tokens;
    const gh_added_token *token;
} addition;

static gh_status add_content(void *context, gh_slice content)
{
    const addition *added = context;
    return gh_added_tokens_add(added->tokens, content, added->token);
}

gh_status gh_tokenizer_add_added_token(gh_tokenizer *tokenizer, const char *content, int64_t size_bytes,
                                       const gh_added_token *token)
{
    gh_slice raw = {content, (size_t)size_bytes};
    if (!token->is_normalized)
        return gh_added_tokens_add(&tokenizer->in_raw_text, raw, token);
    return with_normalized(tokenizer, raw, add_content, &(addition){&tokenizer->in_normalized_text, token});
}

typedef struct encoder {
    const gh_tokenizer *tokenizer;
    bool parses_special;
    int32_t special_as_text;
    gh_merging merging;
} encoder;

/* Appends the ids of the added tokens in a text, and gives the text between them to `encode_between`. */
static gh_status encode_around(encoder *e, const gh_added_tokens *tokens, gh_slice text,
                               gh_slice_sink *encode_between)
{
    gh_added_search search = {.tokens = tokens,
                              .text = text,
                              .parses_special = e->parses_special,
                              .special_as_text = &e->special_as_text};
    for (;;) {
        gh_slice before;
        int32_t id = gh_added_search_next(&search, &before);
        GH_TRY(encode_between(e, before));
        if (id < 0)
            return GH_OK;
        if (!GH_LIST_APPEND(e->merging.ids, id))
            return gh_tokenizer_out_of_memory();
    }
}

static gh_status encode_plain(void *context, gh_slice text)
{
    encoder *e = context;
    return gh_splitter_run(&e->tokenizer->splitter, text, gh_merge_piece, &e->merging);
}

static gh_status encode_normalized(void *context, gh_slice text)
{
    encoder *e = context;
    return encode_around(e, &e->tokenizer->in_normalized_text, text, encode_plain);
}

static gh_status normalize_and_encode(void *context, gh_slice text)
{
    encoder *e = context;
    return with_normalized(e->tokenizer, text, encode_normalized, e);
}

gh_status gh_tokenizer_encode(gh_tokenizer *tokenizer, const char *text, int64_t size_bytes,
                              bool parses_special, gh_encoding *out)
{
    encoder e = {.tokenizer = tokenizer,
                 .parses_special = parses_special,
                 .special_as_text = -1,
                 .merging = {.merges = &tokenizer->merges, .dropped_byte = -1}};
    gh_status status = encode_around(&e, &tokenizer->in_raw_text, (gh_slice){text, (size_t)size_bytes},
                                     normalize_and_encode);
    gh_merging_end(&e.merging);
    if (status != GH_OK) {
        free(e.merging.ids.items);
        return status;
    }
    *out = (gh_encoding){e.merging.ids.items, (int64_t)e.merging.ids.count, e.special_as_text,
                         e.merging.dropped_byte};
    return GH_OK;
}

void gh_token_ids_free(int32_t *ids)
{
    free(ids);
}
