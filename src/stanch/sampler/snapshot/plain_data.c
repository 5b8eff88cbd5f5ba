/* Chooses what a copy does not inherit: memory that holds no pointers, such as an array's numbers.
 * Its pages then stay as they are in the job, huge and writable, and count only once.
 *
 * The choice need not be right, since the copy fetches any such page that it touches after all.
 * But it would get the page as it is by then, so whatever may hold a pointer is inherited. */
#include "../sampler.h"
#include <sys/mman.h>
#include <sys/syscall.h>

enum { WIPE_ON_FORK = 18, KEEP_ON_FORK = 19 };
enum { SPOTS = 8, WORDS_A_SPOT = 64, LOWEST_ADDRESS = 1 << 16, NEAR_THE_STACK = 1 << 20 };

struct range left_out[2 * MAX_RANGES];
size_t left_out_count;
static size_t taken_back_count;
static uint64_t left_out_resident;

static bool is_mapped(uint64_t address)
{
    unsigned char resident;
    return !mincore((void *)(address & -PAGE), 1, &resident);
}

/* Some integers look like addresses, but seldom a quarter of them. */
static bool has_pointers_at(uint64_t address, int memory)
{
    uint64_t words[WORDS_A_SPOT];
    size_t count = 0, found = 0;
    if (syscall(SYS_pread64, memory, words, sizeof words, address) != sizeof words)
        return true;
    for (size_t at = 0; at < COUNT(words); at++)
        if (words[at] >= LOWEST_ADDRESS && words[at] < 1ull << 48 && words[at] % 8 == 0)
            words[count++] = words[at];
    for (size_t at = 0; at < count && found + count - at >= COUNT(words) / 4; at++)
        found += is_mapped(words[at]);
    return found >= COUNT(words) / 4;
}

/* A few spots are checked, since a block holds one kind of data. A page that was never written is
 * not read, which would map it. */
static bool is_plain(struct range block, int memory)
{
    uint64_t part = (block.end - block.start) / SPOTS & -PAGE;
    for (uint64_t at = block.start; at + part <= block.end; at += part)
        if (resident_within(at, PAGE) && has_pointers_at(at, memory))
            return false;
    return true;
}

uint64_t resident_within(uint64_t start, uint64_t size)
{
    static unsigned char pages[1 << 14];
    uint64_t resident = 0, page_size = PAGE;
    for (uint64_t at = start & -page_size; at < start + size; at += sizeof pages * page_size) {
        uint64_t left = (start + size - at + page_size - 1) / page_size, count = left < sizeof pages ? left : sizeof pages;
        if (mincore((void *)at, count * page_size, pages))
            break;
        for (uint64_t page = 0; page < count; page++)
            resident += pages[page] & 1;
    }
    return resident * page_size;
}

/* A madvise that fails may still have marked part of the range, so the mark is then taken off. */
static void leave_out(struct range range, bool is_all_resident)
{
    uint64_t size = range.end - range.start;
    if (left_out_count >= tables.most_left_out || left_out_count == COUNT(left_out))
        return;
    if (syscall(SYS_madvise, range.start, size, WIPE_ON_FORK)) {
        syscall(SYS_madvise, range.start, size, KEEP_ON_FORK);
        return;
    }
    left_out[left_out_count++] = range;
    left_out_resident += is_all_resident ? size : resident_within(range.start, size);
}

/* Only whole huge pages are left out, since a cut would split one. A block's first page is kept,
 * since it may hold an object's header. */
static void leave_out_blocks(int memory)
{
    for (const struct sample *block = tables.samples; block < tables.samples + tables.samples_used; block++) {
        if (!block->address || block->kind != KIND_MALLOC || block->size < ALWAYS_SAMPLED)
            continue;
        struct range inner = {(block->address + PAGE + HUGE_PAGE - 1) & -HUGE_PAGE, (block->address + block->size - 1) & -HUGE_PAGE};
        if (inner.start < inner.end && is_plain(inner, memory))
            leave_out(inner, false);
    }
}

static void leave_out_surveyed(struct span range)
{
    uint64_t step = range.has_huge_pages ? HUGE_PAGE : SURVEY_GRAIN, start = range.start;
    for (uint64_t at = start, end; at < range.end; at = end) {
        end = (at & -step) + step < range.end ? (at & -step) + step : range.end;
        bool is_stale = was_reused(at, end);
        uint64_t last = is_stale ? at : end;
        if ((is_stale || end == range.end) && last - start >= SHORTEST_RANGE)
            leave_out((struct range){start, last}, true);
        start = is_stale ? end : start;
    }
}

/* Returns how many resident bytes are left out. The caller must hold the lock and close the gate. */
uint64_t leave_out_plain_data(int memory)
{
    /* These bound the sampler's own memory. Unless hidden, they may resolve to the program's. */
    extern __attribute__((visibility("hidden"))) char __ehdr_start[], _end[];
    note_reuse(__ehdr_start, _end - __ehdr_start);
    note_reuse((char *)__builtin_frame_address(0) - NEAR_THE_STACK, 2 * NEAR_THE_STACK);
    left_out_resident = 0;
    leave_out_blocks(memory);
    for (size_t at = 0; is_surveying && at < tables.plain_count && at < MAX_RANGES; at++)
        leave_out_surveyed(tables.plain[at]);
    return left_out_resident;
}

/* Takes the marks off again, since the job's own children must inherit these ranges. */
void take_back_plain_data(void)
{
    for (taken_back_count = left_out_count; left_out_count;) {
        struct range range = left_out[--left_out_count];
        syscall(SYS_madvise, range.start, range.end - range.start, KEEP_ON_FORK);
    }
}

/* Returns the end of the last copy's left-out range that holds this address, or else the address. */
uint64_t past_left_out(uint64_t address)
{
    for (const struct range *range = left_out; range < left_out + taken_back_count; range++)
        if (address >= range->start && address < range->end)
            return range->end;
    return address;
}
