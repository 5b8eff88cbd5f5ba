/* Which allocations become samples, and how many bytes each then stands for.
 *
 * Stage one is Poisson by bytes and costs a subtraction. Stage two keeps a share of
 * those candidates, so that each size class stays within a budget of samples a second:
 * fine where the job allocates little, coarse where it churns. The odds depend only on
 * the past, so weights are unbiased. */
#include "sampler.h"
#include <time.h>

enum {
    MEAN_GAP = 16384,
    GAPS = 512,
    ALWAYS_SAMPLED = 8 << 20,
    WINDOW_MS = 500,
    SAMPLES_A_WINDOW = 30,
};

struct size_class {
    uint64_t window_start_ms;
    uint32_t candidates, taken, one_in;
};

/* Threads race on these; a lost count only blurs the budget. */
static struct size_class classes[2][64];
static THREAD_LOCAL uint64_t random_state;
uint64_t lightest_weight = MEAN_GAP;

/* Quantiles of the gap between candidates: a logarithm for each would cost too much. */
static uint32_t gaps[GAPS];

static uint32_t random_bits(void)
{
    uint64_t state = LIKELY(random_state) ? random_state : mix(now_ns() ^ (uint64_t)&random_state);
    random_state = state * 6364136223846793005ull + 1442695040888963407ull;
    return random_state >> 32;
}

/* Uniform in (0, 1]. */
double random_share(void) { return (random_bits() + 1.) * 0x1p-32; }

/* libm stays out of the job's processes, so log and exp are short series. */
static double natural_log(double value)
{
    union { double real; uint64_t bits; } parts = {value};
    int exponent = (int)(parts.bits >> 52) - 1023;
    parts.bits = (parts.bits & ((1ull << 52) - 1)) | 1023ull << 52;
    double z = (parts.real - 1) / (parts.real + 1), zz = z * z;
    return exponent * 0.6931471805599453 + 2 * z * (1 + zz * (1. / 3 + zz * (.2 + zz / 7)));
}

static double odds_of_candidate(size_t size)
{
    if (size > 16 * MEAN_GAP)
        return 1;
    double x = (double)size / MEAN_GAP / 256, miss = 1 - x * (1 - x / 2 * (1 - x / 3));
    for (int squarings = 0; squarings < 8; squarings++)
        miss *= miss;
    return 1 - miss;
}

void start_odds(void)
{
    for (int index = 0; index < GAPS; index++)
        gaps[index] = 1 - natural_log((index + .5) / GAPS) * MEAN_GAP;
}

/* The jitter keeps a loop of even-sized blocks from meeting the same few gaps. */
int64_t next_countdown(void)
{
    uint32_t bits = random_bits(), gap = gaps[bits / (UINT32_MAX / GAPS + 1)];
    return LIKELY(gap) ? gap - 15 + (bits >> 16 & 31) : MEAN_GAP;
}

static uint32_t budgeted_one_in(struct size_class *class)
{
    struct timespec clock;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &clock);
    uint64_t now = clock.tv_sec * 1000 + clock.tv_nsec / 1000000;
    uint64_t elapsed = now - class->window_start_ms;
    if (elapsed >= WINDOW_MS) {
        uint32_t one_in = 1 + (uint64_t)class->candidates * WINDOW_MS / elapsed / SAMPLES_A_WINDOW;
        *class = (struct size_class){.window_start_ms = now, .one_in = one_in};
    } else if (class->taken > 4 * SAMPLES_A_WINDOW) {
        class->one_in *= 2;
        class->taken = 2 * SAMPLES_A_WINDOW;
    }
    class->candidates++;
    uint32_t one_in = class->one_in;
    return one_in ? one_in : 1;
}

/* Returns 0 for a candidate that is passed over. */
uint64_t draw_weight(size_t size, enum kind kind)
{
    if (!recording || muted || !size)
        return 0;
    double one_in = 1;
    if (size < ALWAYS_SAMPLED) {
        struct size_class *class = &classes[kind == KIND_OBJECT][__builtin_clzl(size)];
        one_in = budgeted_one_in(class);
        if (one_in * (size + MEAN_GAP) < lightest_weight)
            one_in = (double)lightest_weight / (size + MEAN_GAP);
        if (one_in > 1 && random_share() * one_in > 1)
            return 0;
        class->taken++;
    }
    if (kind == KIND_MMAP)
        return size * one_in;
    /* Both allocators round up to 16 bytes, and malloc adds a word. */
    size_t footprint = (size + (kind == KIND_MALLOC ? 8 : 0) + 15) & ~15ul;
    return footprint * one_in / odds_of_candidate(size);
}
