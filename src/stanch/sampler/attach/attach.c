/* Starts and ends sampling under `stanch attach`. All of this file runs with the GIL held.
 *
 * If the doctor's heartbeat stops, the job takes the hooks out by itself. The library then stays
 * loaded, since a thread may be in it, and the next attachment uses it again. */
#include "attach.h"
#include "loader_locks.h"
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>

enum { MS_BETWEEN_ROUNDS = 250, COPY_WAITS_MS = 10000, MS_BETWEEN_LOOKS = 10 };

const bool is_attach_library = true;

static uint64_t locks[LOADER_LOCKS];
static const struct loader loader = {locks, (int (*)(void *))pthread_mutex_trylock, (int (*)(void *))pthread_mutex_unlock};
static bool is_attached;
static uint64_t beat, beat_ms, round_ms, libraries, entered_ms, pointed_ms;

/* This library was loaded by a path in /proc/self/fd, which a debugger would look up as its own. */
static void rename_library(void)
{
    extern Elf64_Dyn _DYNAMIC[];
    for (struct link_map *map = _r_debug.r_map; map; map = map->l_next)
        if (map->l_ld == _DYNAMIC && strlen(map->l_name) >= strlen("/libstanch.so"))
            strcpy(map->l_name, "/libstanch.so");
}

static enum status prepare(void)
{
    rename_library();
    find_next_functions();
    /* If malloc is linked into Python, Python's calls to it go through no slot that can be hooked. */
    return are_in_one_object(next.malloc, next_function("Py_GetVersion")) ? STATUS_BYPASSED : prepare_sampling();
}

static void enter(void)
{
    if (!hook_pymalloc()) {
        tables.status = STATUS_HOOKED;
        return;
    }
    if (own_pid != getpid())
        adopt_lock();
    libraries = libraries_loaded();
    point_slots(true);
    tables.status = STATUS_SAMPLING;
    forget_all_samples(); /* A thread may have added a sample as the last attachment ended. */
    forget_peaks();
    forget_devices();
    has_unread_cells = runs_cells;
    beat = tables.heartbeat;
    beat_ms = entered_ms = pointed_ms = coarse_now_ms();
    is_attached = recording = true;
}

static void leave(void)
{
    recording = is_attached = false;
    point_slots(false);
    forget_copy();
    forget_all_samples();
    unhook_pymalloc();
    give_up_black_box();
    tables.ask = tables.cure = tables.old_blocks_offered = tables.short_lived_classes = tables.heartbeat = 0;
    tables.wanted_count = 0;
    tables.status = STATUS_DETACHED;
}

/* The trampoline calls this while it holds the dynamic linker's locks. */
EXPORT void stanch_enter(const struct trampoline *trampoline)
{
    static enum status prepared;
    memcpy(locks, trampoline->loader_locks, sizeof locks);
    if (!tables.enter)
        prepared = prepare();
    tables.enter = (uint64_t)stanch_enter;
    tables.heartbeat = tables.heartbeat ?: 1;
    if (prepared != STATUS_SAMPLING)
        tables.status = prepared;
    else if (!is_attached)
        enter();
}

static void take_old_blocks(void)
{
    uint64_t count = __atomic_exchange_n(&tables.old_blocks_offered, 0, __ATOMIC_ACQUIRE);
    for (uint64_t index = 0; index < count && index < MAX_OLD_BLOCKS; index++)
        remember_old(tables.old_blocks[index]);
}

static void make_round(uint64_t now)
{
    if (beat != tables.heartbeat)
        beat = tables.heartbeat, beat_ms = now;
    bool is_wanted = beat && now < beat_ms + 1000 * HEARTBEAT_TIMEOUT_SECONDS;
    bool has_no_copy = reap_copy(!is_wanted) && !ranges_to_restore;
    if (!take_loader(&loader))
        return;
    if (is_attached && !is_wanted && has_no_copy) {
        leave();
    } else if (!is_attached && is_wanted) { /* The hooks stayed in, so no trampoline is needed. */
        enter();
    } else if (!is_attached) {
        unhook_pymalloc(); /* The tool that had wrapped the hooks may have given them back. */
    } else if (libraries != libraries_loaded() || now - pointed_ms > pointed_ms - entered_ms) {
        libraries = libraries_loaded();
        pointed_ms = now;
        point_slots(true);
    }
    release_loader(&loader, LOADER_LOCKS);
    if (!is_surveying) /* A survey would take these blocks for unknown memory, and count them twice. */
        take_old_blocks();
}

void maintain_attachment(void)
{
    static bool is_at_it;
    uint64_t now = coarse_now_ms();
    bool is_due = now >= round_ms + MS_BETWEEN_ROUNDS || tables.ask || (is_attached && !tables.heartbeat);
    if (LIKELY(!is_due) || muted || is_at_it || (is_attached && !recording && tables.status == STATUS_SAMPLING))
        return; /* The last condition holds in a copy. */
    int error = errno;
    is_at_it = true;
    round_ms = now;
    make_round(now);
    is_at_it = false;
    errno = error;
}

/* The job may see none of the doctor's files, so the copy makes both memfds itself. The doctor
 * reaches them through /proc, and seals the request when it is complete. */
bool open_channel(void)
{
    enum { ALLOW_SEALING = 2 };
    if (syscall(__NR_memfd_create, "stanch-request", ALLOW_SEALING) != REQUEST_FD ||
        syscall(__NR_memfd_create, "stanch-reply", ALLOW_SEALING) != REPLY_FD)
        return false;
    for (int waited = 0; waited < COPY_WAITS_MS; waited += MS_BETWEEN_LOOKS) {
        if (fcntl(REQUEST_FD, F_GET_SEALS) & F_SEAL_WRITE)
            return true;
        nanosleep(&(struct timespec){0, MS_BETWEEN_LOOKS * 1000000}, NULL);
    }
    leave_copy(COPY_BUSY);
}
