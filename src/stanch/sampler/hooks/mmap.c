/* Hooks anonymous mappings and new shared-memory segments. */
#include "../sampler.h"
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Until these are found, as while another allocator starts up, the hooks make raw system calls. */
static void *(*next_mmap)(void *, size_t, int, int, int, off_t);
static void *(*next_mremap)(void *, size_t, size_t, int, ...);
static int (*next_munmap)(void *, size_t);
static int (*next_shm_open)(const char *, int, mode_t);

void find_next_mmap(void)
{
    next_mmap = next_function("mmap");
    next_mremap = next_function("mremap");
    next_munmap = next_function("munmap");
    next_shm_open = next_function("shm_open");
}

static void consider(void *start, size_t size, void *caller)
{
    if (start == MAP_FAILED || !recording || muted)
        return;
    const char *library = library_at(caller);
    /* The allocator's own arenas are counted as the blocks cut from them. */
    if (library && library == library_at(real_malloc))
        return;
    uint64_t weight = is_skipped(size, KIND_MMAP) ? 0 : draw_weight(size, KIND_MMAP);
    if (weight)
        remember(start, size, weight, KIND_MMAP, library);
}

EXPORT void *mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
    void *start = next_mmap ? next_mmap(hint, size, protection, flags, fd, offset)
                            : (void *)syscall(SYS_mmap, hint, size, protection, flags, fd, offset);
    if (is_surveying && start != MAP_FAILED)
        note_reuse(start, size);
    if (start == MAP_FAILED && errno == ENOMEM)
        note_failure(size);
    else if ((flags & MAP_ANONYMOUS) && (protection & PROT_WRITE))
        consider(start, size, __builtin_return_address(0));
    else if ((flags & MAP_SHARED) && (protection & PROT_WRITE) && start != MAP_FAILED)
        check_shared_room(fd, size);
    return start;
}

EXPORT void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));

static bool is_page_start(void *address) { return (uintptr_t)address % PAGE == 0; }

EXPORT int munmap(void *start, size_t size)
{
    if (size && is_page_start(start))
        forget_range(start, size);
    if (left_out_count)
        forget_fetched((uint64_t)start, (uint64_t)start + size);
    return next_munmap ? next_munmap(start, size) : syscall(SYS_munmap, start, size);
}

/* The arguments do not say whether a mapping is anonymous, so it is sampled only if it was before. */
EXPORT void *mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    void *target = flags & ~MREMAP_MAYMOVE ? va_arg(rest, void *) : NULL;
    va_end(rest);
    is_resizing = true;
    double weight_a_byte = old_size && is_page_start(old) ? forget_range(old, old_size) : 0;
    is_resizing = false;
    enter_gate();
    void *start = next_mremap ? next_mremap(old, old_size, size, flags, target)
                              : (void *)syscall(SYS_mremap, old, old_size, size, flags, target);
    note_reuse(start == MAP_FAILED ? NULL : start, size);
    leave_gate();
    if (weight_a_byte && recording) {
        size = start == MAP_FAILED ? old_size : size;
        const char *library = library_at(__builtin_return_address(0));
        remember(start == MAP_FAILED ? old : start, size, weight_a_byte * size, KIND_MMAP, library);
    }
    return start;
}

/* Stands in for shm_open, which before glibc 2.34 is in librt, where the sampler may not find it. */
static int open_segment(const char *name, int flags, mode_t mode)
{
    char path[NAME_MAX + 16];
    if (snprintf(path, sizeof path, "/dev/shm/%s", name) >= (int)sizeof path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    return open(path, flags | O_NOFOLLOW | O_CLOEXEC, mode);
}

EXPORT int shm_open(const char *name, int flags, mode_t mode)
{
    int fd = (next_shm_open ? next_shm_open : open_segment)(name, flags, mode);
    if (fd >= 0 && (flags & O_CREAT)) {
        while (*name == '/')
            name++;
        note_event(KIND_SEGMENT, hash_text(name));
    }
    return fd;
}
