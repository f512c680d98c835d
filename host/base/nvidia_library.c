#include "base/nvidia_library.h"

#include "base/status.h"

#include <dlfcn.h>
#include <glob.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct search {
    char name[64];
    char obstacle[512]; /* why the first file that was found did not load */
    gh_library *found;
} search;

/* Where the libraries lie below a toolkit, an environment or a folder of Python packages. */
static const char *const layouts[] = {
    "lib64",
    "lib",
    "targets/x86_64-linux/lib",
    "extras/CUPTI/lib64",
    "lib/x86_64-linux-gnu",
    "lib*/python3*/*-packages/nvidia/*/lib",
    "nvidia/*/lib",
};

static char prefix[PATH_MAX];

const char *gh_library_prefix(void)
{
    if (!prefix[0] && realpath("/proc/self/exe", prefix)) {
        *strrchr(prefix, '/') = '\0';
        char *folder = strrchr(prefix, '/');
        *(folder ? folder : prefix) = '\0';
    }
    return prefix;
}

void gh_library_set_prefix(const char *folder)
{
    snprintf(prefix, sizeof prefix, "%s", folder);
}

static bool open_file(const char *path, int flags, gh_library *out)
{
    struct link_map *map;
    out->handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL | flags);
    if (out->handle)
        snprintf(out->path, sizeof out->path, "%s",
                 dlinfo(out->handle, RTLD_DI_LINKMAP, &map) == 0 ? map->l_name : path);
    return out->handle;
}

/* `folder` is taken literally, and the rest is a pattern. Later matches come first: they are newer. */
static bool open_match(search *s, const char *folder, size_t folder_bytes, const char *rest)
{
    char pattern[3 * PATH_MAX];
    size_t length = 0;
    for (size_t i = 0; i < folder_bytes && i < PATH_MAX; i++) {
        if (strchr("*?[\\", folder[i]))
            pattern[length++] = '\\';
        pattern[length++] = folder[i];
    }
    snprintf(pattern + length, sizeof pattern - length, "/%s/%s", rest, s->name);

    glob_t matches = {0};
    bool is_open = false;
    for (size_t i = glob(pattern, 0, NULL, &matches) == 0 ? matches.gl_pathc : 0; i-- > 0 && !is_open;) {
        is_open = open_file(matches.gl_pathv[i], 0, s->found);
        if (!is_open && !s->obstacle[0])
            snprintf(s->obstacle, sizeof s->obstacle, "%s", dlerror());
    }
    globfree(&matches);
    return is_open;
}

static bool open_below(search *s, const char *folder, size_t folder_bytes, const char *step)
{
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++) {
        char rest[256];
        snprintf(rest, sizeof rest, "%s%s", step, layouts[i]);
        if (open_match(s, folder, folder_bytes, rest))
            return true;
    }
    return false;
}

/* Only a list that the user wrote for this purpose may name relative folders, or the libraries' own. */
static bool open_below_each(search *s, const char *list, const char *step, bool is_explicit)
{
    for (const char *folder = list; folder && *folder; folder += *folder == ':') {
        size_t length = strcspn(folder, ":");
        if (length > 0 && is_explicit && open_match(s, folder, length, "."))
            return true;
        if (length > 0 && (is_explicit || *folder == '/') && open_below(s, folder, length, step))
            return true;
        folder += length;
    }
    return false;
}

static bool open_in_each(search *s, const char *list)
{
    for (const char *folder = list; folder && *folder; folder += *folder == ':') {
        size_t length = strcspn(folder, ":");
        if (length > 0 && open_match(s, folder, length, "."))
            return true;
        folder += length;
    }
    return false;
}

static bool open_anywhere(search *s)
{
    /* What was installed with gpuhost comes before the system's copy, which may be too old. */
    const char *own = gh_library_prefix();
    if (open_in_each(s, getenv("LD_LIBRARY_PATH")) || (own[0] && open_below(s, own, strlen(own), "")) ||
        open_file(s->name, 0, s->found))
        return true;
    const char *refusal = dlerror();
    if (refusal && strncmp(refusal, s->name, strlen(s->name)) != 0) /* It is there, but something is amiss. */
        snprintf(s->obstacle, sizeof s->obstacle, "%s", refusal);

    const char *const roots[] = {"CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH"};
    for (size_t i = 0; i < sizeof roots / sizeof *roots; i++)
        if (open_below_each(s, getenv(roots[i]), "", false))
            return true;
    return open_below_each(s, getenv("PATH"), "../", false) ||
           open_below_each(s, getenv("HOME"), ".local/", false) ||
           open_below_each(s, "/usr/local:/opt", "cuda*/", false) ||
           open_below_each(s, "/opt/conda:/usr/local:/usr", "", false) ||
           open_below_each(s, getenv("XDG_CACHE_HOME"), "gpuhost/compiler/", false) || /* setup.sh's wheels */
           open_below_each(s, getenv("HOME"), ".cache/gpuhost/compiler/", false);
}

gh_status gh_library_find(const char *stem, int32_t newest, int32_t oldest, gh_library *out)
{
    const char *chosen = getenv("GPUHOST_CUDA_PATH");
    bool is_chosen = chosen && chosen[0];
    search s = {.found = out};
    for (int pass = 0; pass < 2; pass++) {
        for (out->major = newest; out->major >= oldest; out->major--) {
            snprintf(s.name, sizeof s.name, "lib%s.so.%d", stem, out->major);
            if (pass == 0   ? open_file(s.name, RTLD_NOLOAD, out)
                : is_chosen ? open_below_each(&s, chosen, "", true)
                            : open_anywhere(&s))
                return GH_OK;
        }
    }
    if (s.obstacle[0])
        return gh_fail(GH_ERR_DEVICE, "lib%s does not load: %s", stem, s.obstacle);
    char older[32] = "";
    if (oldest < newest)
        snprintf(older, sizeof older, " (or .%d)", oldest);
    return gh_fail(GH_ERR_DEVICE, "lib%s.so.%d%s was not found %s", stem, newest, older,
                   is_chosen ? "under GPUHOST_CUDA_PATH"
                             : "on the library path, or in a CUDA toolkit, conda environment or pip wheel");
}

gh_status gh_library_open(const char *name, gh_library *out)
{
    return open_file(name, 0, out) ? GH_OK : gh_fail(GH_ERR_DEVICE, "%s", dlerror());
}

void gh_library_open_beside(const gh_library *neighbour, const char *pattern)
{
    gh_library opened;
    search s = {.found = &opened};
    snprintf(s.name, sizeof s.name, "%s", pattern);
    const char *slash = strrchr(neighbour->path, '/');
    if (slash)
        open_match(&s, neighbour->path, (size_t)(slash - neighbour->path), ".");
}

gh_status gh_library_bind(const gh_library *library, const gh_symbol *symbols, void *table)
{
    for (const gh_symbol *symbol = symbols; symbol->name; symbol++) {
        void *address = dlsym(library->handle, symbol->name);
        if (!address)
            return gh_fail(GH_ERR_DEVICE, "%s has no %s, so it is too old", library->path, symbol->name);
        memcpy((char *)table + symbol->offset, &address, sizeof address);
    }
    return GH_OK;
}

int32_t gh_library_major_for(int cuda_version)
{
    int32_t major = cuda_version / 1000;
    return major == 0 || major > GH_NEWEST_CUDA_MAJOR ? GH_NEWEST_CUDA_MAJOR
           : major < GH_OLDEST_CUDA_MAJOR             ? GH_OLDEST_CUDA_MAJOR
                                                      : major;
}

gh_status gh_library_advise(const char *wheel, int32_t major)
{
    /* From CUDA 13 on, only cuDNN's wheel keeps the version in its name. */
    bool has_suffix = major < 13 || strstr(wheel, "cudnn");
    return gh_fail(
        GH_ERR_DEVICE,
        has_suffix
            ? "%s; install it, as with pip install %s-cu%d, or name its folder in GPUHOST_CUDA_PATH"
            : "%s; install it, as with pip install '%s==%d.*', or name its folder in GPUHOST_CUDA_PATH",
        gh_last_error(), wheel, major);
}
