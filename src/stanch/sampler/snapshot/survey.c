/* Notes which addresses are put to a new use while the doctor surveys the running job's memory for
 * plain data. For that long, these functions wrap the allocator behind the hooks. */
#include "../sampler.h"
#include <string.h>

enum { GRAINS = 1 << 21, CHUNK_HEADER = 48, LONGEST_SURVEY_MS = 300000 };

bool is_surveying;
static uint64_t reused[GRAINS / 64]; /* Addresses that are 128 GB apart share a bit. */
static uint64_t began_ms;
static struct allocator real;

/* The allocator writes its own pointers to either side of a block. */
void *note_reuse(void *block, size_t size)
{
    uint64_t first = ((uint64_t)block - CHUNK_HEADER) / SURVEY_GRAIN, last = ((uint64_t)block + size + CHUNK_HEADER) / SURVEY_GRAIN;
    for (uint64_t grain = first; block && is_surveying && grain <= last && grain < first + GRAINS; grain++)
        if (!(reused[grain % GRAINS / 64] >> grain % 64 & 1))
            __atomic_or_fetch(&reused[grain % GRAINS / 64], 1ull << grain % 64, __ATOMIC_RELAXED);
    return block;
}

bool was_reused(uint64_t start, uint64_t end)
{
    for (uint64_t grain = start / SURVEY_GRAIN; grain * SURVEY_GRAIN < end; grain++)
        if (reused[grain % GRAINS / 64] >> grain % 64 & 1)
            return true;
    return false;
}

static void *noted_malloc(size_t size) { return note_reuse(real.malloc(size), size); }
static void *noted_calloc(size_t count, size_t size) { return note_reuse(real.calloc(count, size), count * size); }
static void *noted_realloc(void *old, size_t size) { return note_reuse(real.realloc(note_reuse(old, 0), size), size); }
static void noted_free(void *block) { real.free(note_reuse(block, 0)); }
static void *noted_memalign(size_t to, size_t size) { return note_reuse(real.memalign(to, size), size); }
static void *noted_aligned_alloc(size_t to, size_t size) { return note_reuse(real.aligned_alloc(to, size), size); }

static int noted_posix_memalign(void **out, size_t to, size_t size)
{
    int error = real.posix_memalign(out, to, size);
    note_reuse(error ? NULL : *out, size);
    return error;
}

/* Other threads call through these pointers meanwhile, so each is stored atomically. */
static void use_allocator(struct allocator allocator)
{
    for (size_t at = 0; at < sizeof next / sizeof(void *); at++)
        __atomic_store_n((void **)&next + at, ((void **)&allocator)[at], __ATOMIC_RELEASE);
}

void end_survey(void)
{
    if (is_surveying)
        use_allocator(real);
    is_surveying = false;
}

/* Starts or ends a survey as the doctor asks. The caller must hold the GIL. A survey also times out,
 * since a doctor that has gone would never end it. */
void follow_survey(void)
{
    uint64_t wanted = tables.survey;
    if (wanted == tables.survey_begun && (!is_surveying || coarse_now_ms() < began_ms + LONGEST_SURVEY_MS))
        return;
    end_survey();
    if (wanted && wanted != tables.survey_begun) {
        memset(reused, 0, sizeof reused);
        real = next;
        began_ms = coarse_now_ms();
        is_surveying = true;
        use_allocator((struct allocator){noted_malloc, noted_calloc, noted_realloc, noted_free,
                                         noted_memalign, noted_aligned_alloc, noted_posix_memalign});
    }
    __atomic_store_n(&tables.survey_begun, wanted, __ATOMIC_RELEASE);
}
