/* The files and folders of bindings/system.h. */
#include "bindings/system.h"

#include "base/status.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

int32_t gh_path_kind(const char *path)
{
    struct stat about;
    if (stat(path, &about) != 0)
        return GH_PATH_MISSING;
    return S_ISREG(about.st_mode) ? GH_PATH_FILE : S_ISDIR(about.st_mode) ? GH_PATH_FOLDER : GH_PATH_OTHER;
}

bool gh_path_is_link(const char *path)
{
    struct stat about;
    return lstat(path, &about) == 0 && S_ISLNK(about.st_mode);
}

int64_t gh_file_size(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISREG(about.st_mode) ? about.st_size : -1;
}

gh_status gh_file_hash(const char *path, char *hex)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return gh_fail(GH_ERR_IO, "cannot read '%s': %s", path, strerror(errno));
    XXH3_state_t *state = XXH3_createState();
    if (!state) {
        close(descriptor);
        return gh_fail(GH_ERR_HOST_MEMORY, "no host memory to hash '%s'", path);
    }
    XXH3_128bits_reset(state);
    char block[1 << 16];
    ssize_t size_bytes = 0;
    while ((size_bytes = read(descriptor, block, sizeof block)) > 0)
        XXH3_128bits_update(state, block, (size_t)size_bytes);
    int error = errno;
    XXH128_hash_t hash = XXH3_128bits_digest(state);
    snprintf(hex, 33, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
    XXH3_freeState(state);
    close(descriptor);
    return size_bytes == 0 ? GH_OK : gh_fail(GH_ERR_IO, "cannot read '%s': %s", path, strerror(error));
}

uint64_t gh_text_hash(const char *text, int64_t size_bytes)
{
    return XXH3_64bits(text, (size_t)size_bytes);
}

gh_status gh_file_read(void *stream, int64_t offset_bytes, void *target, int64_t size_bytes)
{
    for (int64_t done = 0, got; done < size_bytes; done += got) {
        got = pread(fileno(stream), (char *)target + done, (size_t)(size_bytes - done), offset_bytes + done);
        if (got <= 0)
            return gh_fail(GH_ERR_IO, "%s",
                           got ? strerror(errno) : "it has changed its length since it was opened");
    }
    return GH_OK;
}

gh_status gh_folder_create(const char *path)
{
    char prefix[PATH_MAX];
    size_t length = strlen(path);
    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/')
            continue;
        snprintf(prefix, sizeof prefix, "%.*s", (int)end, path);
        if (gh_path_kind(prefix) != GH_PATH_FOLDER && mkdir(prefix, 0777) != 0 && errno != EEXIST)
            return gh_fail(GH_ERR_IO, "cannot create the folder '%s': %s", prefix, strerror(errno));
    }
    return GH_OK;
}

gh_status gh_folder_check_writable(const char *path)
{
    char probe[PATH_MAX + 32];
    snprintf(probe, sizeof probe, "%s/.gpuhost-XXXXXX", path);
    int descriptor = mkstemp(probe);
    bool is_writable = descriptor >= 0 && write(descriptor, "", 1) == 1;
    int error = errno;
    if (descriptor >= 0) {
        close(descriptor);
        unlink(probe);
    }
    return is_writable ? GH_OK : gh_fail(GH_ERR_IO, "%s", strerror(error));
}

static glob_t matches;

gh_status gh_glob(const char *pattern)
{
    globfree(&matches);
    matches = (glob_t){0};
    bool has_memory = glob(pattern, GLOB_NOSORT | GLOB_TILDE, NULL, &matches) != GLOB_NOSPACE;
    return has_memory ? GH_OK : gh_fail(GH_ERR_HOST_MEMORY, "no host memory to list '%s'", pattern);
}

const char *gh_glob_match(int64_t index)
{
    return (size_t)index < matches.gl_pathc ? matches.gl_pathv[index] : NULL;
}

static struct dirent **entries;
static int entry_count;

/* Not through glob, which in many versions of glibc frees a name twice when memory runs out. */
gh_status gh_folder_list(const char *path)
{
    while (entry_count > 0)
        free(entries[--entry_count]);
    free((void *)entries);
    entries = NULL;
    entry_count = scandir(path, &entries, NULL, NULL);
    bool has_memory = entry_count >= 0 || errno != ENOMEM;
    return has_memory ? GH_OK : gh_fail(GH_ERR_HOST_MEMORY, "no host memory to list '%s'", path);
}

const char *gh_folder_entry(int64_t index)
{
    return index >= 0 && index < entry_count ? entries[index]->d_name : NULL;
}
