/* Gives the job back the huge pages that a snapshot has split.
 *
 * The kernel splits one that the job writes to while a copy shares it, and would take hours to join
 * those of a large heap again. So the job asks for that once the copy is gone, a little at a time.
 * Linux 6.1 is the first to listen. All of this runs with the GIL held. */
#include "sampler.h"
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

enum { COLLAPSE = 25, SLICE_NS = 5000000, MS_BETWEEN_SLICES = 40, LONGEST_WAIT_MS = 900000 };

static struct range ranges[MAX_RANGES];
static long awaited_copy;
static uint64_t copied_ms, next_slice_ms;

void join_huge_pages_after(long copy)
{
    tables.huge_to_join = tables.huge_count < COUNT(ranges) ? tables.huge_count : COUNT(ranges);
    memcpy(ranges, tables.huge, tables.huge_to_join * sizeof *ranges);
    awaited_copy = copy;
    copied_ms = coarse_now_ms();
}

/* Joining any other would take memory: for its holes, or for what it shares with a fork. */
static bool is_whole_and_own(uint64_t frame, int pagemap)
{
    static const uint64_t wanted = 1ull << 63 | 1ull << 56; /* present and exclusive */
    static uint64_t entries[512];
    for (uint64_t at = frame; at < frame + HUGE_PAGE; at += COUNT(entries) * PAGE) {
        if (syscall(SYS_pread64, pagemap, entries, sizeof entries, at / PAGE * sizeof *entries) != sizeof entries)
            return false;
        for (size_t page = 0; page < COUNT(entries); page++)
            if ((entries[page] & wanted) != wanted)
                return false;
    }
    return true;
}

static void join_a_slice(int pagemap)
{
    for (uint64_t until = now_ns() + SLICE_NS; tables.huge_to_join && now_ns() < until;) {
        struct range *range = &ranges[tables.huge_to_join - 1];
        uint64_t frame = (past_left_out(range->start) + HUGE_PAGE - 1) & -HUGE_PAGE;
        range->start = frame + HUGE_PAGE;
        if (range->start > range->end)
            tables.huge_to_join--;
        else if (is_whole_and_own(frame, pagemap) && syscall(SYS_madvise, frame, HUGE_PAGE, COLLAPSE) && errno != EAGAIN)
            range->start = range->end; /* there are none to be had, or none for this mapping */
    }
}

void join_huge_pages(void)
{
    uint64_t now = coarse_now_ms();
    if (now < next_slice_ms)
        return;
    int error = errno;
    if (!tables.is_vetted || now > copied_ms + LONGEST_WAIT_MS) {
        tables.huge_to_join = 0;
    } else if (!awaited_copy || syscall(SYS_kill, awaited_copy, 0)) {
        awaited_copy = 0;
        int pagemap = syscall(SYS_openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
        join_a_slice(pagemap);
        syscall(SYS_close, pagemap);
    }
    next_slice_ms = coarse_now_ms() + MS_BETWEEN_SLICES;
    errno = error;
}
