/* Tells `--restart` that this attempt has read a file which the last one wrote; see
 * doctor/remedies/progress.py. Only libstanch-resuming.so has this, so other jobs' files are not hooked. */
#undef _FORTIFY_SOURCE
#include "../sampler.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

static char mark_path[64]; /* The path is empty when there is nothing to tell. */
static int64_t earliest_ns, latest_ns;
/* Until these are found, as while another allocator starts up, the hooks make raw system calls. */
static int (*next_open)(const char *, int, ...), (*next_openat)(int, const char *, int, ...);

__attribute__((constructor)) static void start(void)
{
    int error = errno;
    next_open = dlsym(RTLD_NEXT, "open");
    next_openat = dlsym(RTLD_NEXT, "openat");
    char *rest = getenv("STANCH_LAST_ATTEMPT");
    if (rest) {
        earliest_ns = strtoll(rest, &rest, 10);
        latest_ns = strtoll(rest, &rest, 10);
        strncpy(mark_path, rest + (*rest == ' '), sizeof mark_path - 1);
    }
    errno = error;
}

/* A file server stamps files by its own clock. */
static int64_t possible_skew_ns(int file)
{
    enum { EXT = 0xEF53, XFS = 0x58465342, TMPFS = 0x01021994, OVERLAY = 0x794C7630 };
    struct statfs system = {0};
    syscall(SYS_fstatfs, file, &system);
    bool is_local = system.f_type == EXT || system.f_type == XFS || system.f_type == TMPFS || system.f_type == OVERLAY;
    return is_local ? 0 : 600 * 1000000000ll;
}

static bool is_from_last_attempt(int file, const char *path)
{
    struct stat status;
    if (strstr(path, ".pyc") || !strncmp(path, "/sys/", 5) || syscall(SYS_fstat, file, &status))
        return false;
    int64_t written_ns = status.st_mtim.tv_sec * 1000000000ll + status.st_mtim.tv_nsec;
    int64_t skew_ns = possible_skew_ns(file);
    bool is_then = earliest_ns - skew_ns <= written_ns && written_ns <= latest_ns + skew_ns;
    return S_ISREG(status.st_mode) && status.st_size && is_then;
}

static int noted(int file, const char *path, int flags)
{
    if (!*mark_path || file < 0 || (flags & (O_WRONLY | O_APPEND | O_PATH)))
        return file;
    int error = errno;
    if (is_from_last_attempt(file, path)) {
        int mark = syscall(SYS_openat, AT_FDCWD, mark_path, O_WRONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
        /* If the doctor is gone and its pid reused, the path leads to some other file. The seals
         * reveal that, since only a memfd has them. */
        if (syscall(SYS_fcntl, mark, F_GET_SEALS) == F_SEAL_SHRINK)
            syscall(SYS_write, mark, "+", 1);
        syscall(SYS_close, mark);
        *mark_path = 0;
    }
    errno = error;
    return file;
}

static bool takes_mode(int flags) { return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE; }

EXPORT int openat(int folder, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    int file = next_openat ? next_openat(folder, path, flags, mode) : syscall(SYS_openat, folder, path, flags, mode);
    return noted(file, path, flags);
}

EXPORT int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = takes_mode(flags) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    int file = next_open ? next_open(path, flags, mode) : syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    return noted(file, path, flags);
}

EXPORT FILE *fopen(const char *path, const char *mode)
{
    static FILE *(*next_fopen)(const char *, const char *);
    if (!next_fopen)
        next_fopen = dlsym(RTLD_NEXT, "fopen");
    FILE *stream = next_fopen(path, mode);
    if (stream && *mark_path && *mode == 'r')
        noted(fileno(stream), path, O_RDONLY);
    return stream;
}

EXPORT int open64(const char *, int, ...) __attribute__((alias("open")));
EXPORT int openat64(int, const char *, int, ...) __attribute__((alias("openat")));
EXPORT FILE *fopen64(const char *, const char *) __attribute__((alias("fopen")));
