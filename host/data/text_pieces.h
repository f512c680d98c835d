/* The pre-tokenizer: steps that cut text into the pieces within which bytes are merged. */
#pragma once
#include "bindings/tokenizer.h"
#include "data/encoding.h"

/* All zero has no steps, and leaves text whole. */
typedef struct gh_splitter {
    GH_LIST(struct gh_splitter_step) steps;
} gh_splitter;

gh_status gh_splitter_add(gh_splitter *splitter, const gh_split_step *rule, gh_slice pattern);
void gh_splitter_clear(gh_splitter *splitter);

/* Gives `sink` the pieces in order. None is empty. */
gh_status gh_splitter_run(const gh_splitter *splitter, gh_slice text, gh_slice_sink *sink, void *context);
