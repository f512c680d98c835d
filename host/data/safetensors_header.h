/* The JSON header of a safetensors file. */
#pragma once
#include "base/intern.h"
#include "bindings/safetensors.h"

typedef struct gh_safetensors_entry {
    const char *name;
    gh_dtype dtype; /* GH_DTYPE_COUNT for one that gpuhost lacks, which fails only if it is loaded */
    const char *dtype_name;
    int32_t rank;
    int64_t shape[GH_MAX_RANK];
    int64_t begin, end; /* bytes from the end of the header */
} gh_safetensors_entry;

/* All zero is an empty header. */
typedef struct gh_safetensors_header {
    GH_LIST(gh_safetensors_entry) entries;
    GH_LIST(gh_text_pair) metadata;
    gh_intern_table names, texts; /* own the strings */
} gh_safetensors_header;

/* Checks each entry by itself. The message does not name the file. Clear the header whatever the result. */
gh_status gh_safetensors_header_parse(const char *json, size_t size_bytes, gh_safetensors_header *header);
void gh_safetensors_header_clear(gh_safetensors_header *header);

/* Such as "BF16". */
const char *gh_safetensors_dtype_name(gh_dtype dtype);
