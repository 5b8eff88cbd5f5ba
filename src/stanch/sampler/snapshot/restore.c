/* Puts the job's page tables back as they were before a snapshot, a little at a time, once the copy
 * is gone. All of this runs with the GIL held.
 *
 * The kernel splits a huge page that the job writes to while a copy shares it, and would take hours
 * to join those of a large heap again. Linux 6.1 is the first that does so when asked.
 *
 * A small page stays read-only until it is next written, which for some is never. A processor
 * translates neighbours as one only if they are alike, so that would slow a large heap by 1 to 2%
 * for good. Linux 5.14 is the first that makes them writable when asked. */
#include "../sampler.h"
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>

enum { POPULATE_WRITE = 23, COLLAPSE = 25 };
enum { SLICE_NS = 5000000, MS_BETWEEN_SLICES = 40, LONGEST_WAIT_MS = 900000, PAGES_AT_ONCE = 512 };

size_t ranges_to_restore;
static struct span ranges[MAX_RANGES];
static long awaited_copy;
static uint64_t copied_ms, next_slice_ms;

/* Ranges with huge pages are restored first, since the next snapshot waits for them. */
static void set_ranges_left(size_t count)
{
    ranges_to_restore = count;
    tables.joining_at = count && ranges[count - 1].has_huge_pages ? ranges[count - 1].start : 0;
}

void restore_pages_after(long copy)
{
    size_t count = tables.heap_count < COUNT(ranges) ? tables.heap_count : COUNT(ranges);
    memcpy(ranges, tables.heap, count * sizeof *ranges);
    set_ranges_left(count);
    awaited_copy = copy;
    copied_ms = coarse_now_ms();
}

void forget_pages_to_restore(void) { set_ranges_left(0); }

/* Returns whether a page is present and this process's alone. Restoring a hole, or a page of a fork
 * or a file, would take memory. A userfaultfd would be told of a page that it watches. */
static bool is_own(uint64_t entry)
{
    static const uint64_t present = 1ull << 63, of_a_file = 1ull << 61, watched = 1ull << 57, exclusive = 1ull << 56;
    return (entry & (present | of_a_file | watched | exclusive)) == (present | exclusive);
}

/* Returns the pagemap entries from this address on, or NULL if they cannot be read. */
static const uint64_t *entries_at(uint64_t address, int pagemap)
{
    static uint64_t entries[PAGES_AT_ONCE];
    long size = syscall(SYS_pread64, pagemap, entries, sizeof entries, address / PAGE * sizeof *entries);
    return size == sizeof entries ? entries : NULL;
}

static bool is_whole_and_own(uint64_t frame, int pagemap)
{
    for (uint64_t at = frame; at < frame + HUGE_PAGE; at += PAGES_AT_ONCE * PAGE) {
        const uint64_t *entries = entries_at(at, pagemap);
        for (size_t page = 0; page < PAGES_AT_ONCE; page++)
            if (!entries || !is_own(entries[page]))
                return false;
    }
    return true;
}

/* This and make_writable restore the start of a range, and return whether to go on with the rest. */
static bool join_huge_page(struct span *range, int pagemap)
{
    uint64_t frame = (range->start + HUGE_PAGE - 1) & -HUGE_PAGE;
    range->start = frame + HUGE_PAGE;
    if (range->start > range->end)
        return false;
    return !is_whole_and_own(frame, pagemap) || !syscall(SYS_madvise, frame, HUGE_PAGE, COLLAPSE) || errno == EAGAIN;
}

static bool make_writable(struct span *range, int pagemap)
{
    uint64_t start = range->start, left = (range->end - start) / PAGE;
    size_t count = left < PAGES_AT_ONCE ? left : PAGES_AT_ONCE;
    const uint64_t *entries = entries_at(start, pagemap);
    range->start += count * PAGE;
    for (size_t first = 0, end = 0; entries && first < count; first = ++end) {
        while (end < count && is_own(entries[end]))
            end++;
        if (end > first && syscall(SYS_madvise, start + first * PAGE, (end - first) * PAGE, POPULATE_WRITE))
            return false;
    }
    return entries;
}

static void restore_a_slice(int pagemap)
{
    for (uint64_t until = now_ns() + SLICE_NS; ranges_to_restore && now_ns() < until;) {
        struct span *range = &ranges[ranges_to_restore - 1];
        range->start = past_left_out(range->start);
        bool is_done = range->start >= range->end || !(range->has_huge_pages ? join_huge_page : make_writable)(range, pagemap);
        set_ranges_left(ranges_to_restore - is_done);
    }
}

void restore_pages(void)
{
    uint64_t now = coarse_now_ms();
    if (now < next_slice_ms)
        return;
    int error = errno;
    if (!tables.may_make_syscalls || now > copied_ms + LONGEST_WAIT_MS) {
        forget_pages_to_restore();
    } else if (!awaited_copy || syscall(SYS_kill, awaited_copy, 0)) {
        awaited_copy = 0;
        int pagemap = syscall(SYS_openat, AT_FDCWD, "/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
        restore_a_slice(pagemap);
        syscall(SYS_close, pagemap);
    }
    next_slice_ms = coarse_now_ms() + MS_BETWEEN_SLICES;
    errno = error;
}
