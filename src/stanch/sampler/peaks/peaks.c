/* Notices a process's climbs and peaks, however brief, and takes a profile of them.
 *
 * Samples only say when to look. The size comes from the kernel, since a sample may stand for far
 * more than is there. Except for `measure_process`, the caller must hold the lock. */
#include "../sampler.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { SMALLEST_STEP = 2 << 20, STEPS_IN_SIZE = 64 };
enum { MS_BETWEEN_LOOKS = 20, REWRITTEN_FOR_MS = 300 };
/* Profiles below the record may take a thousandth of the time, which is saved up to a limit. */
enum { NS_EARNED_A_MS = 1000, MOST_SAVED_NS = 20000000 };

struct tracker {
    uint64_t looked_ms, looked_at; /* looked_at is the sampled bytes at that moment. */
    uint64_t noted_ms, noted_height;
    struct entry_handle handle;
};

static struct {
    struct tracker climb, peak;
    uint64_t mark, step, record, paid_ms;
    uint64_t inherited; /* This is the least that the samples have weighed since the fork. */
    int64_t saved_ns;
    bool was_vetted;
} state = {.step = SMALLEST_STEP, .saved_ns = MOST_SAVED_NS};

static void forget_heights(void)
{
    state.climb = state.peak = (struct tracker){0};
    state.record = 0;
}

void forget_peaks(void)
{
    forget_heights();
    state.inherited = live_weight;
    tables.trough = 0;
}

/* The sizes stay 0 in a process that is not vetted for system calls. */
struct entry measure_process(enum entry_kind kind)
{
    struct entry entry = {.kind = kind, .pid = own_pid, .parent = parent_pid, .reaped_ms = reaped_ms};
    entry.gained = live_weight > state.inherited ? live_weight - state.inherited : 0;
    char text[160] = {0}, *rest = text;
    int file = tables.may_make_syscalls ? syscall(SYS_openat, AT_FDCWD, "/proc/self/statm", O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return entry;
    syscall(SYS_read, file, text, sizeof text - 1);
    syscall(SYS_close, file);
    enum { SIZE, RESIDENT, SHARED, DATA = 5 };
    uint64_t bytes[DATA + 1];
    for (size_t field = 0; field < COUNT(bytes); field++)
        bytes[field] = strtoul(rest, &rest, 10) * getpagesize();
    entry.address_space = bytes[SIZE];
    entry.data = bytes[DATA];
    entry.resident = bytes[RESIDENT];
    entry.anonymous = bytes[RESIDENT] - bytes[SHARED];
    return entry;
}

static bool is_time_to_look(struct tracker *tracker, uint64_t sampled, uint64_t now)
{
    if (now < tracker->looked_ms + MS_BETWEEN_LOOKS && sampled < tracker->looked_at + state.step)
        return false;
    tracker->looked_ms = now;
    tracker->looked_at = sampled;
    if (state.was_vetted != (bool)tables.may_make_syscalls) /* Earlier heights were measured in another way. */
        forget_heights();
    state.was_vetted = tables.may_make_syscalls;
    return has_black_box();
}

static uint64_t height_of(struct entry entry)
{
    uint64_t height = entry.anonymous ?: live_weight;
    state.step = height / STEPS_IN_SIZE > SMALLEST_STEP ? height / STEPS_IN_SIZE : SMALLEST_STEP;
    return height;
}

/* Returns whether to take a profile. New records are rare, so they always get one. */
static bool is_worth_it(uint64_t height, uint64_t now, int64_t ns_kept_back)
{
    state.saved_ns += (now - state.paid_ms) * NS_EARNED_A_MS;
    state.saved_ns = state.saved_ns < MOST_SAVED_NS ? state.saved_ns : MOST_SAVED_NS;
    state.paid_ms = now;
    return height > state.record + state.step / 2 || state.saved_ns > ns_kept_back;
}

static void note(struct tracker *tracker, struct entry entry, const struct sample *requester, uint64_t now)
{
    uint64_t start = now_ns(), height = height_of(entry);
    if (now > tracker->noted_ms + REWRITTEN_FOR_MS || height < tracker->noted_height)
        tracker->handle.version = 0;
    write_entry(&tracker->handle, entry, take_profile(requester));
    tracker->noted_ms = now;
    tracker->noted_height = height;
    if (height > state.record)
        state.record = height;
    else
        state.saved_ns -= now_ns() - start;
}

static COLD void look_at_climb(const struct sample *requester)
{
    uint64_t now = coarse_now_ms();
    if (!is_time_to_look(&state.climb, state.mark, now))
        return;
    struct entry entry = measure_process(ENTRY_CLIMB);
    uint64_t height = height_of(entry);
    if (!tables.trough || entry.anonymous < tables.trough)
        tables.trough = entry.anonymous;
    entry.asked = requester->size;
    if (height + entry.asked > state.record + state.step / 2 && is_worth_it(height, now, 0))
        note(&state.climb, entry, requester, now);
}

static COLD void look_at_peak(uint64_t freed)
{
    uint64_t now = coarse_now_ms();
    if (!is_time_to_look(&state.peak, live_weight, now))
        return;
    struct entry entry = measure_process(ENTRY_PEAK);
    uint64_t height = height_of(entry);
    entry.asked = freed;
    bool is_news = now > state.peak.noted_ms + PEAK_LASTS_MS || height > state.peak.noted_height + state.step / 2;
    if (is_news && is_worth_it(height, now, MOST_SAVED_NS / 2))
        note(&state.peak, entry, NULL, now);
}

void before_rise(const struct sample *added)
{
    if (live_weight < state.inherited)
        state.inherited = live_weight;
    if (recording && live_weight + added->weight > state.mark + state.step) {
        state.mark = live_weight + added->weight;
        look_at_climb(added);
    }
}

THREAD_LOCAL bool is_resizing;

/* Call this before a block is freed, while the process is still at its peak. */
void before_fall(uint64_t weight)
{
    if (recording && live_weight - weight + state.step < state.mark) {
        state.mark = live_weight - weight;
        int error = errno;
        look_at_peak(is_resizing ? 0 : weight);
        errno = error;
    }
}
