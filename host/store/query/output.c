#include "store/query/output.h"

#include "base/status.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

gh_status gh_output_status(const gh_output *output)
{
    return output->error ? gh_fail(GH_ERR_IO, "%s", strerror(output->error)) : GH_OK;
}

static void note_failure(gh_output *output)
{
    if (!output->error)
        output->error = errno ? errno : EIO;
}

static void pass_on(gh_output *output, const char *bytes, size_t size_bytes)
{
    errno = 0;
    if (!output->error && gzfwrite(bytes, 1, size_bytes, output->stream) != size_bytes)
        note_failure(output);
}

void gh_output_spill(gh_output *output, const char *bytes, size_t size_bytes)
{
    pass_on(output, output->buffer, output->used_bytes);
    pass_on(output, bytes, size_bytes);
    output->used_bytes = 0;
}

gh_status gh_output_open(const char *path, bool is_gzip, gh_output **out)
{
    *out = NULL;
    gh_output *output = calloc(1, sizeof *output);
    if (!output)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a buffer");
    output->descriptor = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (output->descriptor < 0) {
        free(output);
        return gh_fail(GH_ERR_IO, "%s", strerror(errno));
    }
    /* Higher levels take twice as long for little gain on a trace. T is no compression. */
    output->stream = gzdopen(output->descriptor, is_gzip ? "wb3" : "wbT");
    if (!output->stream) {
        close(output->descriptor);
        free(output);
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory for a buffer");
    }
    *out = output;
    return GH_OK;
}

gh_status gh_output_write(gh_output *output, const char *bytes, int64_t size_bytes)
{
    gh_output_put(output, bytes, (size_t)size_bytes);
    return gh_output_status(output);
}

gh_status gh_output_close(gh_output *output)
{
    gh_output_spill(output, "", 0);
    if (gzflush(output->stream, Z_FINISH) != Z_OK || (!output->error && fsync(output->descriptor) != 0))
        note_failure(output);
    if (gzclose(output->stream) != Z_OK)
        note_failure(output);
    gh_status status = gh_output_status(output);
    free(output);
    return status;
}
