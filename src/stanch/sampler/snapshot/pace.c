/* Holds the job back while it rewrites its heap faster than a copy has room for.
 *
 * Even reading an object writes to it, and each page written while a copy lives is duplicated. The
 * doctor says how many page faults the job may have had so far; see collect/snapshot/pace.py. */
#include "../sampler.h"
#include <errno.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <time.h>

enum { NAP_NS = 2000000, LONGEST_HOLD_NS = 50000000, DOCTOR_SILENT_MS = 1000 };

static uint64_t page_faults(void)
{
    struct rusage usage = {0};
    if (tables.may_make_syscalls)
        syscall(SYS_getrusage, RUSAGE_SELF, &usage);
    return usage.ru_minflt;
}

/* The limit lapses if the doctor is stopped or dead. */
static bool is_ahead(uint64_t faults)
{
    static uint64_t beat, beat_ms;
    uint64_t most = __atomic_load_n(&tables.most_faults, __ATOMIC_ACQUIRE), now = coarse_now_ms();
    if (beat != tables.pace_heartbeat)
        beat = tables.pace_heartbeat, beat_ms = now;
    if (now > beat_ms + DOCTOR_SILENT_MS)
        tables.most_faults = most = 0;
    return most && faults > most;
}

/* Waits briefly, and returns whether the job still has too many faults. The wait is short so that
 * the job's other threads and its signal handlers get a turn. */
bool keep_pace(void)
{
    uint64_t faults = page_faults(), start = now_ns();
    if (!is_ahead(faults))
        return false;
    int error = errno;
    while (is_ahead(faults) && now_ns() < start + LONGEST_HOLD_NS)
        syscall(SYS_nanosleep, &(struct timespec){.tv_nsec = NAP_NS}, NULL);
    errno = error;
    uint64_t held = now_ns() - start;
    tables.held_ns += held;
    tables.longest_hold_ns = held > tables.longest_hold_ns ? held : tables.longest_hold_ns;
    return is_ahead(faults);
}
