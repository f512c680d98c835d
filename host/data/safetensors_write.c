#include "base/status.h"
#include "data/safetensors_header.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <yajl/yajl_gen.h>

enum { STAGING_BYTES = 1 << 20 };

typedef struct contents {
    gh_named_tensor *tensors; /* in the order of the file */
    int32_t tensor_count;
    const gh_text_pair *metadata;
    int32_t metadata_count;
} contents;

static int64_t size_bytes_of(const gh_tensor *tensor)
{
    return tensor->numel * gh_dtype_size(tensor->array.dtype);
}

/* Wider types first, so that every tensor is aligned for readers that map the file. */
static int compare_order(const void *left, const void *right)
{
    const gh_named_tensor *a = left, *b = right;
    int32_t narrower = gh_dtype_size(b->tensor->array.dtype) - gh_dtype_size(a->tensor->array.dtype);
    return narrower ? narrower : strcmp(a->name, b->name);
}

static gh_status put_text(yajl_gen json, const char *text)
{
    if (yajl_gen_string(json, (const unsigned char *)text, strlen(text)) != yajl_gen_status_ok)
        return gh_fail(GH_ERR_ARGUMENT, "'%s' is not valid UTF-8", text);
    return GH_OK;
}

static void put_sizes(yajl_gen json, const char *key, const int64_t *sizes, int32_t count)
{
    put_text(json, key);
    yajl_gen_array_open(json);
    for (int32_t i = 0; i < count; i++)
        yajl_gen_integer(json, sizes[i]);
    yajl_gen_array_close(json);
}

static gh_status compose_header(yajl_gen json, const contents *all)
{
    yajl_gen_config(json, yajl_gen_validate_utf8, 1);
    yajl_gen_map_open(json);
    if (all->metadata_count > 0) {
        put_text(json, "__metadata__");
        yajl_gen_map_open(json);
        for (int32_t i = 0; i < all->metadata_count; i++) {
            GH_TRY(put_text(json, all->metadata[i].key));
            GH_TRY(put_text(json, all->metadata[i].value));
        }
        yajl_gen_map_close(json);
    }
    int64_t offset = 0;
    for (int32_t i = 0; i < all->tensor_count; i++) {
        const gh_tensor *tensor = all->tensors[i].tensor;
        if (strcmp(all->tensors[i].name, "__metadata__") == 0)
            return gh_fail(GH_ERR_ARGUMENT, "the format reserves the name '__metadata__'");
        GH_TRY(put_text(json, all->tensors[i].name));
        yajl_gen_map_open(json);
        put_text(json, "dtype");
        put_text(json, gh_safetensors_dtype_name(tensor->array.dtype));
        put_sizes(json, "shape", tensor->array.shape, tensor->array.rank);
        put_sizes(json, "data_offsets", (int64_t[]){offset, offset + size_bytes_of(tensor)}, 2);
        yajl_gen_map_close(json);
        offset += size_bytes_of(tensor);
    }
    yajl_gen_map_close(json);
    return GH_OK;
}

static gh_status io_failure(void)
{
    return gh_fail(GH_ERR_IO, "%s", strerror(errno));
}

static gh_status put_bytes(FILE *stream, const void *bytes, size_t size_bytes)
{
    return fwrite(bytes, 1, size_bytes, stream) == size_bytes ? GH_OK : io_failure();
}

static gh_status write_contents(FILE *stream, const contents *all, yajl_gen json, char *staging)
{
    const unsigned char *text;
    size_t text_bytes;
    GH_TRY(compose_header(json, all));
    yajl_gen_get_buf(json, &text, &text_bytes);
    uint64_t header_bytes = (text_bytes + 7) / 8 * 8;
    GH_TRY(put_bytes(stream, &header_bytes, sizeof header_bytes));
    GH_TRY(put_bytes(stream, text, text_bytes));
    GH_TRY(put_bytes(stream, "       ", header_bytes - text_bytes));

    for (int32_t i = 0; i < all->tensor_count; i++) {
        int64_t size_bytes = size_bytes_of(all->tensors[i].tensor);
        for (int64_t done = 0; done < size_bytes; done += STAGING_BYTES) {
            int64_t piece = size_bytes - done < STAGING_BYTES ? size_bytes - done : STAGING_BYTES;
            GH_TRY(gh_tensor_download(all->tensors[i].tensor, done, staging, piece));
            GH_TRY(put_bytes(stream, staging, (size_t)piece));
        }
    }
    return fflush(stream) == 0 && fsync(fileno(stream)) == 0 ? GH_OK : io_failure();
}

static gh_status write_atomically(const char *path, const contents *all, yajl_gen json, char *staging)
{
    struct stat about;
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode))
        return gh_fail(GH_ERR_IO, "it exists and is not a file");
    char partial[PATH_MAX + 32];
    snprintf(partial, sizeof partial, "%s.%d.partial", path, (int)getpid());
    FILE *stream = fopen(partial, "wbe");
    if (!stream)
        return io_failure();
    gh_status status = write_contents(stream, all, json, staging);
    if (fclose(stream) != 0 && status == GH_OK)
        status = io_failure();
    if (status == GH_OK && rename(partial, path) != 0)
        status = io_failure();
    if (status != GH_OK)
        unlink(partial);
    return status;
}

gh_status gh_safetensors_save(const char *path, const gh_named_tensor *tensors, int32_t tensor_count,
                              const gh_text_pair *metadata, int32_t metadata_count)
{
    contents all = {calloc((size_t)tensor_count + 1, sizeof *tensors), tensor_count, metadata,
                    metadata_count};
    char *staging = malloc(STAGING_BYTES);
    yajl_gen json = yajl_gen_alloc(NULL);
    gh_status status;
    if (all.tensors && staging && json) {
        for (int32_t i = 0; i < tensor_count; i++)
            all.tensors[i] = tensors[i];
        qsort(all.tensors, (size_t)tensor_count, sizeof *tensors, compare_order);
        status = write_atomically(path, &all, json, staging);
    } else {
        status = gh_fail(GH_ERR_HOST_MEMORY, "no host memory");
    }
    if (json)
        yajl_gen_free(json);
    free(staging);
    free(all.tensors);
    return status == GH_OK ? GH_OK : gh_fail(status, "cannot save '%s': %s", path, gh_last_error());
}
