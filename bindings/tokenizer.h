/* Byte-level byte-pair encoding, as Hugging Face's tokenizers does it: added tokens are found first, and the
 * text between them is normalised, cut into pieces and merged. A tokenizer serves one thread at a time. */
#pragma once
#include "bindings/base.h"

typedef struct gh_tokenizer gh_tokenizer;

typedef struct gh_tokenizer_options {
    int32_t most_merges;
    int32_t unknown_id;       /* stands for a byte that has no token; -1 for none */
    bool fuses_unknown;       /* a run of such bytes gets one unknown_id */
    bool drops_unknown;       /* with no unknown_id they are left out; otherwise they are an error */
    bool prefers_whole_piece; /* a piece that is a token is taken as it is, with no merges */
    bool merges_in_rounds; /* as OpenAI's encoder: a pair is merged everywhere before any pair that this forms
                            */
    bool composes;         /* text is normalised to NFC */
} gh_tokenizer_options;

/* The caller destroys *out whatever the result. */
gh_status gh_tokenizer_create(const gh_tokenizer_options *options, gh_tokenizer **out);
/* Accepts NULL. */
void gh_tokenizer_destroy(gh_tokenizer *tokenizer);

/* A vocabulary's file spells each byte as one printable character. This writes the bytes of a spelled name,
 * which take no more room than the name, and gives their count; or -1 if the name has another character. */
int64_t gh_token_unspell(const char *name, int64_t size_bytes, char *bytes);

/* Ids are below 2^24. */
gh_status gh_tokenizer_add_token(gh_tokenizer *tokenizer, const char *bytes, int64_t size_bytes, int32_t id);
/* Ranks count from 1, and the lowest applies first. This replaces a merge of the same pair. */
void gh_tokenizer_add_merge(gh_tokenizer *tokenizer, int32_t left, int32_t right, int32_t result,
                            int32_t rank);

typedef struct gh_added_token {
    int32_t id;
    bool is_special;                /* it is text unless the call says otherwise */
    bool is_normalized;             /* it is looked for in normalised text, after the others */
    bool is_whole_word;             /* it is not found next to a character of a word */
    bool strips_left, strips_right; /* it swallows the white space on that side */
} gh_added_token;

/* `content` is not empty. This replaces an added token with the same content. */
gh_status gh_tokenizer_add_added_token(gh_tokenizer *tokenizer, const char *content, int64_t size_bytes,
                                       const gh_added_token *token);

enum {
    GH_SPLIT_NOWHERE,
    GH_SPLIT_AS_GPT2,
    GH_SPLIT_AT_NUMBER, /* each character of Unicode's category N is a match */
    GH_SPLIT_AT_STRING,
    GH_SPLIT_AT_REGEX /* in Oniguruma's syntax */
};

/* What becomes of a match. */
enum {
    GH_MATCH_ISOLATED,
    GH_MATCH_REMOVED,
    GH_MATCH_JOINS_PREVIOUS,
    GH_MATCH_JOINS_NEXT,
    GH_MATCH_JOINS_MATCHES
};

typedef struct gh_split_step {
    int32_t where;      /* GH_SPLIT_* */
    int32_t behavior;   /* GH_MATCH_* */
    bool is_inverted;   /* the text between the matches counts as the matches */
    bool adds_space;    /* first, in front of a piece that does not start with one */
    bool spells_pieces; /* later steps see each byte as the character that spells it; one step at most */
} gh_split_step;

/* Each step cuts the pieces of the step before it. `pattern` is for a string or a regex. */
gh_status gh_tokenizer_add_step(gh_tokenizer *tokenizer, const gh_split_step *step, const char *pattern,
                                int64_t pattern_bytes);

/* Whether GPT-2 would cut this text, which is not empty, before it merges any bytes. */
bool gh_gpt2_splits(const char *text, int64_t size_bytes);

typedef struct gh_encoding {
    int32_t *ids; /* NULL if there are none */
    int64_t count;
    int32_t special_as_text; /* the id of the first special token that was encoded as text, or -1 */
    int32_t dropped_byte;    /* the first byte that was left out for want of a token, or -1 */
} gh_encoding;

/* Takes any bytes. On success the caller releases out->ids with gh_token_ids_free. */
gh_status gh_tokenizer_encode(gh_tokenizer *tokenizer, const char *text, int64_t size_bytes,
                              bool parses_special, gh_encoding *out);
void gh_token_ids_free(int32_t *ids);
