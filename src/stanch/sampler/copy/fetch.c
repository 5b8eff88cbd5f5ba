/* Serves the copy what it did not inherit, by reading it from the job when it is touched.
 * What is only read is soon dropped again, so a pass over a large array takes no memory. */
#include "../sampler.h"
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { MOST_UNWRITTEN = 256, PAGES_IN_A_TRACED_RUN = 16, LEAST_ALLOWANCE = 32 << 20, ALLOWANCES_IN_SIZE = 50 };

static struct range unwritten[MOST_UNWRITTEN]; /* This ring has the pieces that are read-only. */
static size_t fetches;
static int64_t allowance; /* This many more bytes may be written to, and so must stay. */
uint64_t left_out_discarded;

static int by_start(const void *first, const void *second)
{
    uint64_t a = ((struct range *)first)->start, b = ((struct range *)second)->start;
    return (a > b) - (a < b);
}

static bool protect(struct range range, int protection)
{
    return !syscall(SYS_mprotect, range.start, range.end - range.start, protection);
}

void hide_left_out(void)
{
    qsort(left_out, left_out_count, sizeof *left_out, by_start);
    for (size_t at = 0; at < left_out_count; at++)
        if (!protect(left_out[at], PROT_NONE)) /* Another thread has freed the range. */
            left_out[at].end = left_out[at].start;
    allowance = LEAST_ALLOWANCE + left_out_within(0, UINT64_MAX) / ALLOWANCES_IN_SIZE;
}

static const struct range *first_ending_after(uint64_t address)
{
    size_t low = 0, high = left_out_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (left_out[middle].end > address)
            high = middle;
        else
            low = middle + 1;
    }
    return left_out + low;
}

static struct range clipped(struct range range, uint64_t start, uint64_t end)
{
    return (struct range){range.start > start ? range.start : start, range.end < end ? range.end : end};
}

uint64_t left_out_within(uint64_t start, uint64_t end)
{
    uint64_t size = 0;
    for (const struct range *at = first_ending_after(start); at < left_out + left_out_count && at->start < end; at++)
        size += clipped(*at, start, end).end - clipped(*at, start, end).start;
    return size;
}

/* Reading a page that the job has never written would map it there. */
static void read_from_job(struct range piece)
{
    uint64_t entries[PAGES_IN_A_TRACED_RUN] = {0}, count = (piece.end - piece.start) / PAGE;
    syscall(SYS_pread64, PAGEMAP_FD, entries, count * sizeof *entries, piece.start / PAGE * sizeof *entries);
    for (uint64_t page = 0, first = 0; page <= count; page++) {
        if (page < count && entries[page] >> 62) /* The page is present or swapped. */
            continue;
        uint64_t start = piece.start + first * PAGE;
        if (first < page)
            syscall(SYS_pread64, MEMORY_FD, start, (page - first) * PAGE, start);
        first = page + 1;
    }
}

/* Forgets the pieces fetched in a range that is unmapped, since its addresses may be reused. */
void forget_fetched(uint64_t start, uint64_t end)
{
    for (struct range *piece = unwritten; fetches && piece < unwritten + MOST_UNWRITTEN; piece++)
        if (piece->start >= start && piece->end <= end)
            *piece = (struct range){0};
}

/* Handles a fault at this address, and returns whether the copy can go on. */
bool fetch(uint64_t address)
{
    const struct range *range = first_ending_after(address);
    if (range == left_out + left_out_count || address < range->start)
        return false;
    uint64_t size = PAGE * (tables.is_traced_run ? PAGES_IN_A_TRACED_RUN : 1);
    struct range piece = clipped(*range, address & -size, (address & -size) + size);
    if (!protect(piece, PROT_READ | PROT_WRITE))
        return false;
    for (struct range *known = unwritten; known < unwritten + MOST_UNWRITTEN; known++)
        if (known->start == piece.start) {
            *known = (struct range){0};
            if ((allowance -= size) < 0)
                leave_copy(COPY_WRITES_DATA);
            return true;
        }
    read_from_job(piece);
    struct range *oldest = &unwritten[fetches++ % MOST_UNWRITTEN];
    protect(*oldest, PROT_NONE);
    syscall(SYS_madvise, oldest->start, oldest->end - oldest->start, MADV_DONTNEED, VETTED_CALL);
    *oldest = piece;
    return protect(piece, PROT_READ);
}
