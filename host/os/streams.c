#include "os/streams.h"

#include "base/status.h"
#include "bindings/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void gh_streams_reserve(void)
{
    /* Closing standard error is a usual way to ask for silence, so writing to that succeeds. */
    static const int modes[] = {O_WRONLY, O_RDONLY, O_WRONLY};
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0)
            open("/dev/null", modes[descriptor] | O_CLOEXEC); /* It takes the lowest free number. */
}

gh_status gh_streams_check(void)
{
    /* NFS reports a full disk only when a descriptor is closed. An empty write gives the cause of an earlier
     * failure, where that still holds. */
    if (fflush(stdout) != 0 || (ferror(stdout) && write(STDOUT_FILENO, "", 0) != 0) ||
        (close(dup(STDOUT_FILENO)) != 0 && errno != EBADF))
        return gh_fail(GH_ERR_IO, "cannot write to standard output: %s", strerror(errno));
    if (ferror(stdout) || ferror(stderr))
        return gh_fail(GH_ERR_IO, "some of what was printed could not be written; is the disk full?");
    if (fflush(NULL) != 0)
        return gh_fail(GH_ERR_IO, "cannot write a file that the script left open: %s", strerror(errno));
    return GH_OK;
}
