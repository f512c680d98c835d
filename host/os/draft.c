#include "bindings/draft.h"

#include "base/status.h"
#include "base/write_all.h"
#include "bindings/system.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct gh_draft {
    int descriptor, flags;
    bool has_partial;
    char path[PATH_MAX + 1], partial[PATH_MAX + 32];
};

static gh_status unless(bool is_done)
{
    return is_done ? GH_OK : gh_fail(GH_ERR_IO, "%s", strerror(errno));
}

gh_status gh_draft_open(const char *path, int32_t flags, gh_draft **out)
{
    gh_draft *draft = *out = malloc(sizeof *draft);
    if (!draft)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory");
    *draft = (gh_draft){.descriptor = -1, .flags = flags};
    if (gh_path_kind(path) > GH_PATH_FILE)
        return gh_fail(GH_ERR_IO, "it is not a regular file");
    snprintf(draft->path, sizeof draft->path, "%s", path);
    snprintf(draft->partial, sizeof draft->partial, "%s.%d.partial", draft->path, getpid());
    if (flags & GH_DRAFT_RESTARTS)
        unlink(draft->partial);
    mode_t mode = flags & GH_DRAFT_PRIVATE ? 0600 : 0666;
    draft->descriptor = open(draft->partial, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    draft->has_partial = draft->descriptor >= 0;
    if (!draft->has_partial && errno == EEXIST)
        return gh_fail(GH_ERR_IO, "it is already being written, as '%s'", draft->partial);
    return unless(draft->has_partial);
}

gh_status gh_draft_write(gh_draft *draft, int64_t offset_bytes, const void *bytes, int64_t size_bytes)
{
    return unless(gh_write_all(draft->descriptor, offset_bytes, bytes, (size_t)size_bytes));
}

gh_status gh_draft_seal(gh_draft *draft)
{
    int descriptor = draft->descriptor;
    GH_TRY(unless(!(draft->flags & GH_DRAFT_DURABLE) || fsync(descriptor) == 0));
    draft->descriptor = -1;
    return unless(close(descriptor) == 0);
}

gh_status gh_draft_publish(gh_draft *draft, bool may_replace)
{
    /* Unlike a rename, a link cannot replace a file. Not every file system has links. */
    if (!may_replace && link(draft->partial, draft->path) == 0)
        unlink(draft->partial);
    else if (!may_replace && (errno == EEXIST || access(draft->path, F_OK) == 0))
        return gh_fail(GH_ERR_IO, "it exists");
    else
        GH_TRY(unless(rename(draft->partial, draft->path) == 0));
    draft->has_partial = false;
    return GH_OK;
}

void gh_draft_close(gh_draft *draft)
{
    if (draft && draft->descriptor >= 0)
        close(draft->descriptor);
    if (draft && draft->has_partial)
        unlink(draft->partial);
    free(draft);
}

gh_status gh_file_write(const char *path, const char *bytes, int64_t size_bytes, bool is_private)
{
    gh_draft *draft;
    bool is_written =
        gh_draft_open(path, GH_DRAFT_RESTARTS | (is_private ? GH_DRAFT_PRIVATE : 0), &draft) == GH_OK &&
        gh_draft_write(draft, 0, bytes, size_bytes) == GH_OK && gh_draft_seal(draft) == GH_OK &&
        gh_draft_publish(draft, true) == GH_OK;
    gh_draft_close(draft);
    return is_written ? GH_OK : gh_fail(GH_ERR_IO, "cannot write '%s': %s", path, gh_last_error());
}
