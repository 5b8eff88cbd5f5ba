/* Decides which allocations become samples, and how many bytes each then stands for.
 *
 * Stage one picks candidates: all large blocks, and small ones by a Poisson process over bytes.
 * Stage two keeps a share of them, to hold each size class to a budget of samples a second: fine
 * where the job allocates little, coarse where it churns, and coarser still where the doctor finds
 * that nothing lasts. The probabilities depend only on the past, so weights are unbiased. */
#include "../sampler.h"

enum {
    WINDOW_MS = 500,
    SAMPLES_A_WINDOW = 30,
    BYTES_SKIPPED = 1 << 18,
    SHORT_LIVED_COARSENESS = 8,
    /* A device has few size classes in use, and its blocks cost far more to make. */
    DEVICE_FINENESS = 4,
};

struct size_class {
    uint64_t window_start_ms;
    uint32_t candidates, taken, one_in, mean_skips;
    bool is_short_lived;
};

/* Threads race on these, but a lost count only makes the budget less exact. */
static struct size_class classes[COUNT(skips)];
int skips[COUNT(skips)];
static THREAD_LOCAL uint64_t random_state;
uint64_t lightest_weight = MEAN_GAP;

static uint32_t random_bits(void)
{
    uint64_t state = LIKELY(random_state) ? random_state : mix(now_ns() ^ (uint64_t)&random_state);
    random_state = state * 6364136223846793005ull + 1442695040888963407ull;
    return random_state >> 32;
}

/* Returns a uniform random number in (0, 1]. */
double random_share(void) { return (random_bits() + 1.) * 0x1p-32; }

/* The sampler does not bring libm into the job's processes, so log and exp are short series. */
static float log_2(float value)
{
    union { float real; uint32_t bits; } parts = {value};
    int exponent = (int)(parts.bits >> 23) - 127;
    float rest = (parts.bits & ((1 << 23) - 1)) * 0x1p-23f;
    return exponent + rest + rest * (1 - rest) * (.4227f - .1562f * rest);
}

static double candidate_probability(size_t size, enum kind kind)
{
    if (size >= SURE_CANDIDATE || kind >= KIND_MMAP)
        return 1;
    double x = (double)size / MEAN_GAP;
    return x * (1 - x / 2 * (1 - x / 3 * (1 - x / 4)));
}

int64_t next_countdown(void)
{
    return 1 + (24 - log_2((random_bits() >> 8) + 1)) * (.693147f * MEAN_GAP);
}

static uint32_t coarseness(const struct size_class *class)
{
    return class->is_short_lived ? SHORT_LIVED_COARSENESS : 1;
}

static bool is_of_device(const struct size_class *class) { return class - classes >= class_of(1, KIND_DEVICE); }

static uint32_t budget(const struct size_class *class)
{
    return SAMPLES_A_WINDOW * (is_of_device(class) ? DEVICE_FINENESS : 1);
}

static void start_window(struct size_class *class, uint64_t now, uint64_t elapsed)
{
    uint64_t expected = (uint64_t)class->candidates * WINDOW_MS / elapsed;
    bool is_short_lived = !is_of_device(class) && tables.short_lived_classes >> (class - classes) & 1;
    *class = (struct size_class){.window_start_ms = now, .is_short_lived = is_short_lived};
    class->one_in = 1 + expected * coarseness(class) / budget(class);
}

static uint32_t budgeted_one_in(struct size_class *class, uint32_t candidates)
{
    uint64_t now = coarse_now_ms(), elapsed = now - class->window_start_ms;
    if (elapsed >= WINDOW_MS) {
        start_window(class, now, elapsed);
    } else if (class->taken > 4 * budget(class)) {
        class->one_in *= 2;
        class->taken = 2 * budget(class);
    }
    class->candidates += candidates;
    uint32_t one_in = class->one_in;
    return one_in ? one_in : 1;
}

/* Where most candidates would be passed over anyway, runs of them are skipped unseen.
 * A run goes on after the churn has ended, so it must be short in bytes. */
static void plan_skips(struct size_class *class, uint32_t one_in, uint32_t bytes_each)
{
    uint32_t most = BYTES_SKIPPED * coarseness(class) / bytes_each;
    uint32_t mean = one_in / 4 < most ? one_in / 4 : most;
    class->mean_skips = mean;
    skips[class - classes] = (uint64_t)random_bits() * (2 * mean + 1) >> 32;
}

/* Returns how many candidates this one stands for, or 0 if it is passed over. */
static double draw_one_in(struct size_class *class, double bytes_each)
{
    uint32_t run = 1 + class->mean_skips, budgeted = budgeted_one_in(class, run);
    plan_skips(class, budgeted, bytes_each);
    double one_in = budgeted > run ? budgeted : run;
    if (one_in * bytes_each < lightest_weight)
        one_in = lightest_weight / bytes_each;
    if (random_share() * one_in > run)
        return 0;
    class->taken++;
    return one_in;
}

/* Returns the weight of a candidate that was not skipped, or 0 if it is not to be sampled. */
uint64_t draw_weight(size_t size, enum kind kind)
{
    if (!recording || muted)
        return 0;
    double probability = candidate_probability(size, kind);
    struct size_class *class = &classes[class_of(size, kind)];
    /* A small mapping may be the start of a large one, so it is not passed over for being light. */
    double bytes_each = kind >= KIND_MMAP && size < MEAN_GAP ? MEAN_GAP : size / probability;
    double one_in = size < ALWAYS_SAMPLED ? draw_one_in(class, bytes_each) : 1;
    /* Both allocators round up to 16 bytes, and malloc adds a word. */
    size_t footprint = (size + (kind == KIND_MALLOC ? 8 : 0) + 15) & ~15ul;
    return (kind >= KIND_MMAP ? size : footprint) * one_in / probability;
}
