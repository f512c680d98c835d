#include "data/added_tokens.h"

#include "base/utf8.h"
#include "data/characters.h"

static uint64_t edge(uint32_t parent, char byte)
{
    return (uint64_t)parent << 8 | (uint8_t)byte;
}

gh_status gh_added_tokens_add(gh_added_tokens *tokens, gh_slice content, const gh_added_token *token)
{
    uint32_t node = 0;
    for (size_t i = 0; i < content.size_bytes; i++) {
        uint64_t key = edge(node, content.text[i]);
        if (!GH_LIST_GROW(tokens->ends) || !(node = gh_intern(&tokens->nodes, &key, sizeof key)))
            return gh_tokenizer_out_of_memory();
        if (node > tokens->ends.count)
            tokens->ends.items[tokens->ends.count++] = (gh_added_token){.id = -1};
    }
    if (node == 0)
        return gh_fail(GH_ERR_ARGUMENT, "an added token is empty");
    tokens->ends.items[node - 1] = *token;
    tokens->is_first_byte[(uint8_t)content.text[0]] = true;
    return GH_OK;
}

void gh_added_tokens_clear(gh_added_tokens *tokens)
{
    gh_intern_clear(&tokens->nodes);
    free(tokens->ends.items);
    *tokens = (gh_added_tokens){0};
}

/* The longest token that starts at `start`, with its end; or NULL. */
static const gh_added_token *longest_at(const gh_added_tokens *tokens, gh_slice text, size_t start,
                                        size_t *end)
{
    const gh_added_token *longest = NULL;
    uint32_t node = 0;
    for (size_t at = start; at < text.size_bytes; at++) {
        uint64_t key = edge(node, text.text[at]);
        if (!(node = gh_intern_find(&tokens->nodes, &key, sizeof key)))
            break;
        if (tokens->ends.items[node - 1].id >= 0) {
            longest = &tokens->ends.items[node - 1];
            *end = at + 1;
        }
    }
    return longest;
}

/* Moves *at past a character, and gives its code point; -1 for an invalid byte or at the end. */
static int32_t step_forward(gh_slice text, size_t *at)
{
    return *at < text.size_bytes ? gh_utf8_next(text.text, text.size_bytes, at) : -1;
}

/* Likewise backwards, but *at stays where the result is -1. */
static int32_t step_back(gh_slice text, size_t *at)
{
    for (size_t length = 1; length <= 4 && length <= *at; length++) {
        size_t end = *at - length;
        int32_t code = gh_utf8_next(text.text, *at, &end);
        if (code >= 0 && end == *at) {
            *at -= length;
            return code;
        }
    }
    return -1;
}

static bool touches_word(gh_slice text, size_t start, size_t end)
{
    return gh_is_in_word(step_back(text, &start)) || gh_is_in_word(step_forward(text, &end));
}

int32_t gh_added_search_next(gh_added_search *search, gh_slice *before)
{
    gh_slice text = search->text;
    size_t taken = search->taken;
    while (search->tokens->ends.count > 0 && search->at < text.size_bytes) {
        size_t start = search->at++;
        if (!search->tokens->is_first_byte[(uint8_t)text.text[start]])
            continue;
        const gh_added_token *token = longest_at(search->tokens, text, start, &search->at);
        size_t end = search->at;
        if (!token || (token->is_whole_word && touches_word(text, start, end)))
            continue;
        if (token->is_special && !search->parses_special) {
            if (*search->special_as_text < 0)
                *search->special_as_text = token->id;
            continue;
        }
        for (size_t at = start;
             token->strips_left && at > taken && gh_class_of(step_back(text, &at)) == GH_SPACE;)
            start = at;
        for (size_t at = end; token->strips_right && gh_class_of(step_forward(text, &at)) == GH_SPACE;)
            end = at;
        search->taken = end;
        if (token->strips_left && end == taken) /* The token before has swallowed all of it. */
            continue;
        *before = gh_slice_of(text, taken, start > taken ? start : taken);
        return token->id;
    }
    *before = gh_slice_of(text, search->taken, text.size_bytes);
    return -1;
}
