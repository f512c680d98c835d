#include "store/live/record_folder.h"

#include "base/embedded.h"
#include "base/futex.h"
#include "base/nvidia_library.h"
#include "base/status.h"
#include "bindings/draft.h"
#include "bindings/import.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

enum { OWNER_CHECK_NS = 100 * 1000 * 1000 };

gh_path gh_path_in(const char *folder, const char *name)
{
    gh_path made;
    if (snprintf(made.text, sizeof made.text, "%s/%s", folder, name) >= (int)sizeof made.text)
        made.text[0] = '\0';
    return made;
}

/* The library cannot ask while the driver is starting. This question does not start it. */
static int driver_version(void)
{
    gh_library driver;
    int version = 0, (*ask)(int *) = NULL;
    if (gh_library_open("libcuda.so.1", &driver) == GH_OK)
        gh_library_bind(&driver, (gh_symbol[]){{"cuDriverGetVersion", 0}, {0}}, (void *)&ask);
    return ask && ask(&version) == 0 ? version : 0;
}

static gh_status unpack(const char *folder, const gh_embedded_file *file)
{
    gh_path path = gh_path_in(folder, file->path);
    for (char *slash = path.text; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        if (slash > path.text + strlen(folder))
            mkdir(path.text, 0700); /* The writing tells of a failure. */
    }
    return gh_file_write(path.text, file->text, file->size_bytes, false);
}

static gh_status fill_folder(const char *folder, const gh_record_options *options)
{
    const gh_embedded_file *library = gh_embedded_find(GH_RECORD_LIBRARY);
    if (!library)
        return gh_fail(GH_ERR_STATE, "this build has no injection library");
    gh_spool_settings settings = {.options = *options,
                                  .driver_version = driver_version(),
                                  .recorder = getpid(),
                                  .switches =
                                      options->window == GH_WINDOW_SWITCHED && options->delay_ns == 0};
    snprintf(settings.prefix, sizeof settings.prefix, "%s", gh_library_prefix());
    GH_TRY(gh_file_write(gh_path_in(folder, GH_SPOOL_SETTINGS).text, (const char *)&settings, sizeof settings,
                         false));
    GH_TRY(unpack(folder, library));
    for (int32_t i = 0; i < gh_embedded_file_count; i++)
        if (strncmp(gh_embedded_files[i].path, GH_RECORD_PYTHON "/", sizeof GH_RECORD_PYTHON) == 0)
            GH_TRY(unpack(folder, &gh_embedded_files[i]));
    /* NVTX and the driver say nothing of a library that does not load. */
    return dlopen(gh_path_in(folder, GH_RECORD_LIBRARY).text, RTLD_NOW) ? GH_OK
                                                                        : gh_fail(GH_ERR_IO, "%s", dlerror());
}

gh_status gh_record_prepare(const char *parent, const gh_record_options *options, const char **folder)
{
    static gh_path made;
    struct statvfs mount;
    if (statvfs(parent, &mount) == 0 && (mount.f_flag & ST_NOEXEC))
        return gh_fail(GH_ERR_IO, "'%s' is mounted noexec", parent);
    char absolute[PATH_MAX];
    if (!realpath(parent, absolute) ||
        (made = gh_path_in(absolute, ".gpuhost-record-XXXXXX"), !mkdtemp(made.text)))
        return gh_fail(GH_ERR_IO, "cannot write in '%s': %s", parent, strerror(errno));
    gh_status status = strchr(made.text, ':')
                           ? gh_fail(GH_ERR_IO, "PYTHONPATH cannot hold '%s', as it has a colon", absolute)
                           : fill_folder(made.text, options);
    if (status != GH_OK)
        gh_scratch_remove(made.text);
    *folder = made.text;
    return status;
}

/* The lock lasts as long as the mapping, which goes to no child. */
gh_status gh_record_settings_map(const char *folder, bool locks, gh_spool_settings **out)
{
    int descriptor = open(gh_path_in(folder, GH_SPOOL_SETTINGS).text, O_RDWR | O_CLOEXEC);
    struct stat about;
    bool is_sound = descriptor >= 0 && fstat(descriptor, &about) == 0 && about.st_size == sizeof **out;
    if (is_sound && locks)
        flock(descriptor, LOCK_EX);
    *out =
        is_sound ? mmap(NULL, sizeof **out, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0) : MAP_FAILED;
    if (descriptor >= 0)
        close(descriptor);
    if (*out == MAP_FAILED) {
        *out = NULL;
        return gh_fail(GH_ERR_IO, "cannot read the recording's settings in '%s'", folder);
    }
    madvise(*out, sizeof **out, MADV_DONTFORK);
    return GH_OK;
}

void gh_record_settings_unmap(gh_spool_settings *settings)
{
    if (settings)
        munmap(settings, sizeof *settings);
}

unsigned gh_record_settings_switch(gh_spool_settings *settings, bool opens)
{
    unsigned count = settings->switches;
    while (count % 2 != opens && !atomic_compare_exchange_weak(&settings->switches, &count, count + 1))
        continue;
    gh_futex_wake(&settings->switches);
    return count + (count % 2 != opens);
}

static bool is_owned(const char *folder)
{
    int descriptor = open(gh_path_in(folder, GH_SPOOL_SETTINGS).text, O_RDONLY | O_CLOEXEC);
    bool is_locked = descriptor >= 0 && flock(descriptor, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (descriptor >= 0)
        close(descriptor);
    return is_locked;
}

int32_t gh_record_owner(const char *folder)
{
    gh_spool_settings *settings = NULL;
    if (!is_owned(folder) || gh_record_settings_map(folder, false, &settings) != GH_OK)
        return 0;
    int32_t owner = settings->options.window == GH_WINDOW_SWITCHED ? settings->recorder : 0;
    gh_record_settings_unmap(settings);
    return owner;
}

gh_status gh_record_switch(const char *folder, bool opens)
{
    gh_spool_settings *settings;
    GH_TRY(gh_record_settings_map(folder, false, &settings));
    unsigned count = gh_record_settings_switch(settings, opens);
    for (unsigned settled;
         (settled = settings->settled) < count && is_owned(folder) && !gh_interrupt_signal();)
        gh_futex_wait(&settings->settled, settled, OWNER_CHECK_NS);
    gh_record_settings_unmap(settings);
    return GH_OK;
}
