/* The safetensors format. */
#pragma once
#include "bindings/tensor.h"

typedef struct gh_safetensors gh_safetensors;

typedef struct gh_named_tensor {
    const char *name;
    const gh_tensor *tensor;
} gh_named_tensor;

typedef struct gh_text_pair {
    const char *key;
    const char *value;
} gh_text_pair;

/* Reads the header and checks it against the file, so a file that opens holds all that it lists. */
gh_status gh_safetensors_open(const char *path, gh_safetensors **out);
void gh_safetensors_close(gh_safetensors *file);

/* Both return NULL past the last entry. */
const char *gh_safetensors_name(const gh_safetensors *file, int32_t index);
const gh_text_pair *gh_safetensors_metadata(const gh_safetensors *file, int32_t index);

gh_status gh_safetensors_load(gh_safetensors *file, int32_t index, gh_device *device, gh_tensor **out);

/* Writes contiguous tensors. The file appears whole or not at all. */
gh_status gh_safetensors_save(const char *path, const gh_named_tensor *tensors, int32_t tensor_count,
                              const gh_text_pair *metadata, int32_t metadata_count);
