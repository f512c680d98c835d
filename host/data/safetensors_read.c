#include "base/status.h"
#include "data/safetensors_header.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

enum { MAX_HEADER_BYTES = 100 * 1000 * 1000, STAGING_BYTES = 1 << 20 };

struct gh_safetensors {
    FILE *stream;
    int64_t data_offset;
    gh_safetensors_header header;
    char path[];
};

static gh_status read_exactly(gh_safetensors *file, void *target, size_t size_bytes)
{
    if (fread(target, 1, size_bytes, file->stream) == size_bytes)
        return GH_OK;
    return gh_fail(GH_ERR_IO, "%s", ferror(file->stream) ? strerror(errno) : "it shrank while being read");
}

static int compare_places(const void *left, const void *right)
{
    const gh_safetensors_entry *a = left, *b = right;
    return a->begin != b->begin ? (a->begin > b->begin) - (a->begin < b->begin)
                                : (a->end > b->end) - (a->end < b->end);
}

/* The format has the tensors fill the rest of the file exactly. */
static gh_status check_coverage(gh_safetensors_header *header, int64_t data_bytes)
{
    if (header->entries.count)
        qsort(header->entries.items, header->entries.count, sizeof *header->entries.items, compare_places);
    int64_t covered = 0;
    for (size_t i = 0; i < header->entries.count; i++) {
        const gh_safetensors_entry *entry = &header->entries.items[i];
        if (entry->begin != covered)
            return gh_fail(GH_ERR_FORMAT, "tensor '%s' %s", entry->name,
                           entry->begin < covered ? "overlaps another" : "follows a gap in the data");
        if (entry->end > data_bytes)
            return gh_fail(GH_ERR_FORMAT,
                           "it is cut off in tensor '%s', with %" PRId64 " of %" PRId64 " bytes of data",
                           entry->name, data_bytes, header->entries.items[header->entries.count - 1].end);
        covered = entry->end;
    }
    if (covered < data_bytes)
        return gh_fail(GH_ERR_FORMAT, "it has %" PRId64 " bytes after its last tensor", data_bytes - covered);
    return GH_OK;
}

static gh_status read_header(gh_safetensors *file)
{
    struct stat about;
    if (stat(file->path, &about) != 0)
        return gh_fail(GH_ERR_IO, "%s", strerror(errno));
    if (!S_ISREG(about.st_mode))
        return gh_fail(GH_ERR_IO, "it is not a file");
    file->stream = fopen(file->path, "rbe");
    if (!file->stream)
        return gh_fail(GH_ERR_IO, "%s", strerror(errno));

    uint64_t header_bytes;
    if (about.st_size < (off_t)sizeof header_bytes)
        return gh_fail(GH_ERR_FORMAT, "it is cut off: it has only %" PRId64 " bytes", (int64_t)about.st_size);
    GH_TRY(read_exactly(file, &header_bytes, sizeof header_bytes));
    if (memcmp(&header_bytes, "version ", sizeof header_bytes) == 0)
        return gh_fail(GH_ERR_FORMAT,
                       "it looks like a Git LFS pointer; fetch the real file with git lfs pull");
    if (header_bytes < 2 || header_bytes > MAX_HEADER_BYTES)
        return gh_fail(GH_ERR_FORMAT, "it is not a safetensors file: it claims a header of %" PRIu64 " bytes",
                       header_bytes);
    file->data_offset = (int64_t)(sizeof header_bytes + header_bytes);
    if (file->data_offset > about.st_size)
        return gh_fail(GH_ERR_FORMAT,
                       "it is cut off in its header, with %" PRId64 " of at least %" PRId64 " bytes",
                       (int64_t)about.st_size, file->data_offset);

    char *json = malloc(header_bytes);
    gh_status status = json ? read_exactly(file, json, header_bytes)
                            : gh_fail(GH_ERR_HOST_MEMORY, "no host memory for its header");
    if (status == GH_OK)
        status = gh_safetensors_header_parse(json, header_bytes, &file->header);
    free(json);
    return status == GH_OK ? check_coverage(&file->header, about.st_size - file->data_offset) : status;
}

gh_status gh_safetensors_open(const char *path, gh_safetensors **out)
{
    *out = NULL;
    gh_safetensors *file = calloc(1, sizeof *file + strlen(path) + 1);
    if (!file)
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory to open '%s'", path);
    memcpy(file->path, path, strlen(path) + 1);
    gh_status status = read_header(file);
    if (status != GH_OK) {
        gh_safetensors_close(file);
        return gh_fail(status, "cannot load '%s': %s", path, gh_last_error());
    }
    *out = file;
    return GH_OK;
}

void gh_safetensors_close(gh_safetensors *file)
{
    if (!file)
        return;
    if (file->stream)
        fclose(file->stream);
    gh_safetensors_header_clear(&file->header);
    free(file);
}

const char *gh_safetensors_name(const gh_safetensors *file, int32_t index)
{
    return (size_t)index < file->header.entries.count ? file->header.entries.items[index].name : NULL;
}

const gh_text_pair *gh_safetensors_metadata(const gh_safetensors *file, int32_t index)
{
    return (size_t)index < file->header.metadata.count ? &file->header.metadata.items[index] : NULL;
}

static gh_status read_elements(gh_safetensors *file, const gh_safetensors_entry *entry, gh_tensor *tensor)
{
    if (fseeko(file->stream, file->data_offset + entry->begin, SEEK_SET) != 0)
        return gh_fail(GH_ERR_IO, "%s", strerror(errno));
    char *staging = malloc(STAGING_BYTES);
    gh_status status = staging ? GH_OK : gh_fail(GH_ERR_HOST_MEMORY, "no host memory to read through");
    int64_t size_bytes = entry->end - entry->begin;
    for (int64_t done = 0; done < size_bytes && status == GH_OK; done += STAGING_BYTES) {
        int64_t piece = size_bytes - done < STAGING_BYTES ? size_bytes - done : STAGING_BYTES;
        status = read_exactly(file, staging, (size_t)piece);
        if (status == GH_OK)
            status = gh_tensor_upload(tensor, done, staging, piece);
    }
    free(staging);
    return status;
}

gh_status gh_safetensors_load(gh_safetensors *file, int32_t index, gh_device *device, gh_tensor **out)
{
    *out = NULL;
    if (!gh_safetensors_name(file, index))
        return gh_fail(GH_ERR_ARGUMENT, "'%s' has no tensor number %d", file->path, index);
    const gh_safetensors_entry *entry = &file->header.entries.items[index];
    if (entry->dtype == GH_DTYPE_COUNT)
        return gh_fail(GH_ERR_FORMAT,
                       "cannot load '%s': tensor '%s' is %s; gpuhost has F32, BF16, F16, I64, I32 and BOOL",
                       file->path, entry->name, entry->dtype_name);
    gh_status status = gh_tensor_create(device, entry->dtype, entry->rank, entry->shape, out);
    if (status == GH_OK)
        status = read_elements(file, entry, *out);
    if (status == GH_OK)
        return GH_OK;
    gh_tensor_release(*out);
    *out = NULL;
    return gh_fail(status, "cannot load '%s' from '%s': %s", entry->name, file->path, gh_last_error());
}
