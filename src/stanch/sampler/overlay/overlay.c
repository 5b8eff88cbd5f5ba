/* This library is preloaded beside the sampler in the trials of `stanch fix`, and only there.
 *
 * It shows Python a patched stand-in for a source file, however Python comes to read it:
 * as a script, by an import, or through `inspect`. treat/trials/overlay.py fills its folder.
 * The trap: bytecode caches must neither hide the stand-in nor be made from it. */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
enum { FIRST_COUNTER = 0x57a0000, COUNTERS = 512, ROOM = PATH_MAX + NAME_MAX + 32 };

static char folder[PATH_MAX]; /* The path is empty in a process that is not Python. */
static uint64_t *counts;
static int (*next_open)(const char *, int, ...);

/* Another allocator may open files before dlsym can be called. */
static int plain_open(const char *path, int flags, mode_t mode)
{
    return next_open ? next_open(path, flags, mode) : syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

__attribute__((constructor)) static void start(void)
{
    int error = errno;
    const char *given = getenv("STANCH_TRIAL");
    next_open = dlsym(RTLD_NEXT, "open");
    if (given && strlen(given) < sizeof folder && dlsym(RTLD_DEFAULT, "Py_GetVersion")) {
        char path[ROOM];
        snprintf(path, sizeof path, "%s/counts", strcpy(folder, given));
        int file = plain_open(path, O_RDWR | O_CLOEXEC, 0);
        void *start = mmap(NULL, COUNTERS * sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        counts = start == MAP_FAILED ? NULL : start;
        if (file >= 0)
            close(file);
    }
    dlerror();
    errno = error;
}

static bool is_cache_of_patched(const char *path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    char mark[ROOM];
    if (!strstr(name, ".cpython-") || !strstr(name, ".pyc"))
        return false;
    snprintf(mark, sizeof mark, "%s/uncached-%.*s", folder, (int)strcspn(name, "."), name);
    return !access(mark, F_OK);
}

/* Returns the descriptor to read. Stand-ins go by inode, so links and relative paths work too. */
static int swap_in_stand_in(int file, int flags, bool may_renumber)
{
    int error = errno;
    struct stat status;
    char path[ROOM];
    if (!syscall(SYS_fstat, file, &status) && S_ISREG(status.st_mode)) {
        snprintf(path, sizeof path, "%s/%lu-%lu", folder, status.st_dev, status.st_ino);
        int stand_in = plain_open(path, O_RDONLY | O_CLOEXEC, 0);
        if (stand_in >= 0) {
            /* A snapshot's sandbox refuses dup3, and the probe must read what the job runs. */
            bool renumbers = dup3(stand_in, file, flags & O_CLOEXEC) < 0 && may_renumber;
            close(renumbers ? file : stand_in);
            file = renumbers ? stand_in : file;
        }
    }
    errno = error;
    return file;
}

EXPORT int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (*folder && is_cache_of_patched(path)) {
        errno = EACCES;
        return -1;
    }
    int file = plain_open(path, flags, mode);
    if (*folder && file >= 0 && (flags & (O_ACCMODE | O_PATH)) == O_RDONLY)
        file = swap_in_stand_in(file, flags, true);
    return file;
}

EXPORT FILE *fopen(const char *path, const char *mode)
{
    static FILE *(*next_fopen)(const char *, const char *);
    if (!next_fopen)
        next_fopen = dlsym(RTLD_NEXT, "fopen");
    FILE *stream = next_fopen(path, mode);
    if (*folder && stream && *mode == 'r' && !strchr(mode, '+'))
        swap_in_stand_in(fileno(stream), strchr(mode, 'e') ? O_CLOEXEC : 0, false);
    return stream;
}

EXPORT int open64(const char *, int, ...) __attribute__((alias("open")));
EXPORT FILE *fopen64(const char *, const char *) __attribute__((alias("fopen")));

/* A stand-in counts its iterations by calling os.strerror with a number that is no error.
 * That keeps the GIL, survives pickling, and is harmless where this library is missing. */
static bool has_counted(int number)
{
    bool is_counter = counts && number >= FIRST_COUNTER && number < FIRST_COUNTER + COUNTERS;
    if (is_counter)
        __atomic_add_fetch(&counts[number - FIRST_COUNTER], 1, __ATOMIC_RELAXED);
    return is_counter;
}

EXPORT char *strerror(int number)
{
    static char *(*next_strerror)(int);
    if (!next_strerror)
        next_strerror = dlsym(RTLD_NEXT, "strerror");
    return has_counted(number) ? "" : next_strerror(number);
}

/* Python calls this one from 3.15 on. */
EXPORT char *strerror_r(int number, char *buffer, size_t size)
{
    static char *(*next_strerror_r)(int, char *, size_t);
    if (!next_strerror_r)
        next_strerror_r = dlsym(RTLD_NEXT, "strerror_r");
    return has_counted(number) ? "" : next_strerror_r(number, buffer, size);
}
