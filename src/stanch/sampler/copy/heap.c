/* This is the copy's allocator. The job's own may be locked by a thread that the copy lacks,
 * so the copy never enters it: the job's blocks are left in place when freed. */
#include "../sampler.h"
#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { HEADER = 16, STEP = 16 << 20, RETURNED_TO_KERNEL = 1 << 18 };

static char *start, *top, *usable, *end;
static void *free_blocks[64]; /* Each power of two has a list of blocks of that size. */

bool is_counting;
size_t counted_bytes;

bool is_in_copy_heap(void *block) { return (char *)block >= start && (char *)block < end; }
static size_t *power_of(void *block) { return (size_t *)block - 1; }
static size_t *counted_size_of(void *block) { return (size_t *)block - 2; }

static void *counted(void *block, size_t size)
{
    counted_bytes += *counted_size_of(block) = is_counting ? (size + 15) & ~15ul : 0;
    return block;
}

static void *copy_memalign(size_t alignment, size_t size)
{
    if (size > (size_t)(end - start) || alignment > (size_t)(end - start))
        return NULL;
    size_t power = size <= HEADER ? 4 : 64 - __builtin_clzl(size - 1);
    char *block = free_blocks[power];
    if (block && alignment <= HEADER) {
        free_blocks[power] = *(void **)block;
        return counted(block, size);
    }
    alignment = alignment < HEADER ? HEADER : alignment;
    block = (char *)(((uintptr_t)top + HEADER + alignment - 1) & -alignment);
    if (block + (1ull << power) > end)
        return NULL;
    /* Memory is committed in steps, since under strict overcommit the job shares the same limit. */
    for (; usable < block + (1ull << power); usable += STEP)
        if (mprotect(usable, STEP, PROT_READ | PROT_WRITE))
            return NULL;
    top = block + (1ull << power);
    *power_of(block) = power;
    return counted(block, size);
}

static void copy_free(void *block)
{
    if (!is_in_copy_heap(block))
        return;
    size_t power = *power_of(block), size = 1ull << power;
    counted_bytes -= *counted_size_of(block);
    if (size >= RETURNED_TO_KERNEL)
        madvise((void *)(((uintptr_t)block + PAGE) & -PAGE), size - PAGE, MADV_DONTNEED);
    *(void **)block = free_blocks[power];
    free_blocks[power] = block;
}

static void *copy_malloc(size_t size) { return copy_memalign(HEADER, size); }

static void *copy_calloc(size_t count, size_t size)
{
    char *untouched = top, *block;
    if (__builtin_mul_overflow(count, size, &size) || !(block = copy_malloc(size)))
        return NULL;
    for (size_t at = 0; block < untouched && at < size; at++)
        ((volatile char *)block)[at] = 0; /* Without volatile, the compiler calls calloc. */
    return block;
}

static void *copy_realloc(void *old, size_t size)
{
    size_t had = !old ? 0 : is_in_copy_heap(old) ? 1ull << *power_of(old) : malloc_usable_size(old);
    if (is_in_copy_heap(old) && size <= had) {
        counted_bytes -= *counted_size_of(old);
        return counted(old, size);
    }
    void *block = copy_malloc(size);
    if (block && old) {
        memcpy(block, old, had < size ? had : size);
        copy_free(old);
    }
    return block;
}

static int copy_posix_memalign(void **out, size_t alignment, size_t size)
{
    return (*out = copy_memalign(alignment, size)) ? 0 : ENOMEM;
}

bool use_copy_heap(void)
{
    for (size_t size = 64ull << 30; size >= STEP; size /= 2) {
        start = (char *)syscall(SYS_mmap, 0, size, PROT_NONE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (start != MAP_FAILED) {
            top = usable = start;
            end = start + size;
            next = (struct allocator){copy_malloc,   copy_calloc,   copy_realloc,       copy_free,
                                      copy_memalign, copy_memalign, copy_posix_memalign};
            return true;
        }
    }
    return false;
}
