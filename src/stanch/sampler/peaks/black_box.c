/* Writes the black box, a ring that the whole job shares. It lies in a file of the doctor's, so it
 * outlives the process.
 *
 * The trap: a fork inherits it, and may then install a seccomp filter that kills it for a system
 * call. So writing makes none, except in a process that the doctor has vetted. */
#include "../sampler.h"
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { REWRITES = 1 << 24 };

static struct black_box *box;
static bool has_tried;
uint64_t shared_device;

static void map_box(void)
{
    struct stat status;
    int file = syscall(SYS_openat, AT_FDCWD, tables.box_path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (file < 0)
        return;
    /* If the doctor is gone and its pid reused, the path leads to some other file. The seals reveal
     * that, since only a memfd has them. */
    bool is_box = syscall(SYS_fcntl, file, F_GET_SEALS) == (F_SEAL_SHRINK | F_SEAL_GROW) &&
                  !syscall(SYS_fstat, file, &status) && status.st_size == sizeof *box;
    int flags = MAP_SHARED | (box ? MAP_FIXED : 0);
    long start = is_box ? syscall(SYS_mmap, box, sizeof *box, PROT_READ | PROT_WRITE, flags, file, 0l) : -1;
    syscall(SYS_close, file);
    if (!syscall(SYS_newfstatat, AT_FDCWD, "/dev/shm", &status, 0))
        shared_device = status.st_dev;
    if (start != -1)
        __atomic_store_n(&box, (struct black_box *)start, __ATOMIC_RELEASE);
}

bool has_black_box(void)
{
    if (!has_tried && tables.may_make_syscalls && !__atomic_exchange_n(&has_tried, true, __ATOMIC_ACQUIRE))
        map_box();
    return box;
}

/* A thread may still be writing, so blank pages replace the box until the next doctor's does. */
void give_up_black_box(void)
{
    if (box && tables.may_make_syscalls)
        syscall(SYS_mmap, box, sizeof *box, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0l);
    tables.may_make_syscalls = false;
    has_tried = false;
}

/* An odd version marks a slot that is being written. */
static void begin_writing(struct entry_handle *handle)
{
    uint64_t last = handle->version;
    if (last && last % REWRITES < REWRITES - 2 &&
        __sync_bool_compare_and_swap(&box->versions[handle->slot], last, last + 1)) {
        handle->version = last + 2;
        return;
    }
    uint64_t ticket = __atomic_add_fetch(&box->tickets, 1, __ATOMIC_RELAXED);
    *handle = (struct entry_handle){ticket % BOX_SLOTS, ticket * REWRITES + 2};
    __atomic_store_n(&box->versions[handle->slot], handle->version - 1, __ATOMIC_SEQ_CST);
}

/* Overwrites the last entry written through `handle` if that is still in the ring, or else takes a
 * new slot. `profile` may be NULL. */
void write_entry(struct entry_handle *handle, struct entry entry, const struct profile *profile)
{
    entry.time_ms = now_ms();
    begin_writing(handle);
    /* Without this, Arm may show the entry before the odd version. */
    __atomic_thread_fence(__ATOMIC_RELEASE);
    box->slots[handle->slot].entry = entry;
    if (profile)
        memcpy(&box->slots[handle->slot].profile, profile, sizeof *profile);
    __sync_bool_compare_and_swap(&box->versions[handle->slot], handle->version - 1, handle->version);
    if (tables.may_make_syscalls) /* Pages that stayed mapped would count as the job's memory. */
        syscall(SYS_madvise, box, sizeof *box, MADV_DONTNEED);
}
