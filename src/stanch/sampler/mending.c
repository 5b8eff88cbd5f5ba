/* Puts the job's pages back as they lay before a snapshot.
 *
 * Each page that the job writes to under a copy moves to wherever one is free. That splits a huge
 * page, and scatters small ones, which a processor translates faster when they lie in a row. The
 * kernel would take hours to join the first, and never gathers the second. So the job asks for both
 * once the copy is gone, a little at a time. Linux 6.1 is the first to listen. The GIL is held. */
#include "sampler.h"
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

enum { COLD_PAGES = 20, COLLAPSE = 25, SLICE_NS = 5000000, MS_BETWEEN_SLICES = 40, LONGEST_WAIT_MS = 900000 };
enum { SCATTERED_IF_ONE_IN = 16 };

static struct surveyed_range ranges[MAX_RANGES];
static long awaited_copy;
static uint64_t copied_ms, next_slice_ms;
static int64_t rewritten_before;
static bool is_scattered;

/* A fault that added no page has replaced one. */
static int64_t rewritten_bytes(void) { return page_faults() * PAGE - measure_process(0).anonymous; }

void mend_heap_after(long copy)
{
    tables.left_to_mend = tables.heap_count < COUNT(ranges) ? tables.heap_count : COUNT(ranges);
    memcpy(ranges, tables.heap, tables.left_to_mend * sizeof *ranges);
    awaited_copy = copy;
    copied_ms = coarse_now_ms();
    rewritten_before = rewritten_bytes();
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

/* Small pages are gathered into a huge one. Advice about a part of that splits it where it lies. */
static bool mend(uint64_t frame, bool was_huge)
{
    if (syscall(SYS_madvise, frame, HUGE_PAGE, COLLAPSE))
        return errno == EAGAIN; /* or else there are none to be had, or none for this mapping */
    return was_huge || !syscall(SYS_madvise, frame, PAGE, COLD_PAGES);
}

static void mend_a_slice(int pagemap)
{
    for (uint64_t until = now_ns() + SLICE_NS; tables.left_to_mend && now_ns() < until;) {
        struct surveyed_range *range = &ranges[tables.left_to_mend - 1];
        uint64_t frame = (past_left_out(range->start) + HUGE_PAGE - 1) & -HUGE_PAGE;
        range->start = frame + HUGE_PAGE;
        if (range->start > range->end || !(range->has_huge_pages || is_scattered))
            tables.left_to_mend--;
        else if (is_whole_and_own(frame, pagemap) && !mend(frame, range->has_huge_pages))
            range->start = range->end;
    }
}

void mend_heap(void)
{
    uint64_t now = coarse_now_ms();
    if (now < next_slice_ms)
        return;
    int error = errno;
    if (!tables.is_vetted || now > copied_ms + LONGEST_WAIT_MS) {
        tables.left_to_mend = 0;
    } else if (!awaited_copy || syscall(SYS_kill, awaited_copy, 0)) {
        if (awaited_copy)
            is_scattered = rewritten_bytes() - rewritten_before > (int64_t)tables.inherited / SCATTERED_IF_ONE_IN;
        awaited_copy = 0;
        int pagemap = syscall(SYS_openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
        mend_a_slice(pagemap);
        syscall(SYS_close, pagemap);
    }
    next_slice_ms = coarse_now_ms() + MS_BETWEEN_SLICES;
    errno = error;
}
