/* The header with which each of llm.c's files begins. */
#pragma once
#include "bindings/tokenizer.h"

enum {
    GH_LLMC_TOKENS_16 = 20240520,
    GH_LLMC_TOKENS_16_VERSION = 1,
    GH_LLMC_TOKENS_32 = 20240801,
    GH_LLMC_TOKENS_32_VERSION = 7,
    GH_LLMC_CHECKPOINT = 20240326
};

typedef struct gh_llmc_header {
    int32_t magic, version;
    int32_t count;       /* of tokens */
    int32_t end_of_text; /* in a tokenizer's file */
    int32_t unused[252];
} gh_llmc_header;
