/* llm.c's token files: a header of 256 int32 words, then 16 or 32 bits for each token. */
#pragma once
#include "bindings/base.h"

typedef struct gh_token_file gh_token_file;
typedef struct gh_token_writer gh_token_writer;

/* Whether the bytes begin with the magic number of either width. */
bool gh_token_file_has_magic(const char *start, int64_t size_bytes);

/* Checks the header against the file's size, and maps the file. */
gh_status gh_token_file_open(const char *path, gh_token_file **out);
/* Accepts NULL. */
void gh_token_file_close(gh_token_file *file);

int64_t gh_token_file_count(const gh_token_file *file);

/* Fails, naming the first and its position, if a token of the range is not below vocab_size. Otherwise copies
 * the range to `ids`, unless that is NULL. */
gh_status gh_token_file_read(const gh_token_file *file, int64_t first, int64_t count, int64_t vocab_size,
                             int32_t *ids);

/* Starts a file under a temporary name, with the narrowest tokens that hold the vocabulary. The caller sees
 * to it that the ids are within that. */
gh_status gh_token_writer_open(const char *path, int64_t vocab_size, gh_token_writer **out);
gh_status gh_token_writer_append(gh_token_writer *writer, const int32_t *ids, int64_t count);
/* Completes the file on disk, still under its temporary name. Nothing may be appended afterwards. */
gh_status gh_token_writer_seal(gh_token_writer *writer);
/* Gives a sealed file its name. */
gh_status gh_token_writer_publish(gh_token_writer *writer, bool may_replace);
/* Removes the file unless it was published. Accepts NULL. */
void gh_token_writer_close(gh_token_writer *writer);
