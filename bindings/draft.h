/* A file that appears whole or not at all: it is written as PATH.PID.partial, and then renamed. Messages give
 * a failure's cause, and leave it to the caller to name the file. */
#pragma once
#include "bindings/base.h"

typedef struct gh_draft gh_draft;

enum {
    GH_DRAFT_PRIVATE = 1,  /* only its owner can read it */
    GH_DRAFT_DURABLE = 2,  /* sealing waits for the disk */
    GH_DRAFT_RESTARTS = 4, /* an earlier draft of the same name is removed, and is no error */
};

/* The caller closes *out whatever the result. */
gh_status gh_draft_open(const char *path, int32_t flags, gh_draft **out);
gh_status gh_draft_write(gh_draft *draft, int64_t offset_bytes, const void *bytes, int64_t size_bytes);
/* Ends the writing. The file keeps its temporary name. */
gh_status gh_draft_seal(gh_draft *draft);
/* Gives a sealed file its name. */
gh_status gh_draft_publish(gh_draft *draft, bool may_replace);
/* Removes the file unless it was published. Accepts NULL. */
void gh_draft_close(gh_draft *draft);

/* All of those at once, in place of any file or link of that name. This message does name the file. */
gh_status gh_file_write(const char *path, const char *bytes, int64_t size_bytes, bool is_private);
