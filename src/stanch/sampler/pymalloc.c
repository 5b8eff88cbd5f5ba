/* Hooks on Python's small-object allocator. All of it runs with the GIL held.
 *
 * A sampled block is asked for at 513 bytes, which pymalloc hands to malloc. It then
 * comes back through free, so pymalloc's own free needs no hook. */
#include "sampler.h"
#include <dlfcn.h>

enum { LARGEST_SMALL = 512, DIVERTED = LARGEST_SMALL + 1, DOMAIN_MEM = 1, DOMAIN_OBJECT = 2 };
enum { RESTING_COUNTDOWN = 1 << 18 };

struct python_allocator {
    void *context;
    void *(*malloc)(void *, size_t);
    void *(*calloc)(void *, size_t, size_t);
    void *(*realloc)(void *, void *, size_t);
    void (*free)(void *, void *);
};

struct arena_allocator {
    void *context;
    void *(*allocate)(void *, size_t);
    void (*free)(void *, void *, size_t);
};

static struct python_allocator pymalloc;
static struct arena_allocator arenas;
static void (*get)(int, struct python_allocator *), (*set)(int, struct python_allocator *);
static bool resting;

static void *object_malloc(void *context, size_t size);
static void *any_calloc(void *context, size_t count, size_t size);

/* A rest takes out the busiest hook. If another tool has wrapped ours, nothing changes. */
static void set_resting(bool wanted)
{
    struct python_allocator hooks;
    get(DOMAIN_OBJECT, &hooks);
    if (hooks.calloc != any_calloc)
        return;
    hooks.malloc = wanted ? pymalloc.malloc : object_malloc;
    set(DOMAIN_OBJECT, &hooks);
    resting = wanted;
    board.object_countdown = wanted ? RESTING_COUNTDOWN : next_countdown();
}

void end_rest(void)
{
    if (resting)
        set_resting(false);
}

/* Large blocks count down too, which spares every object a comparison. */
static inline bool passes(size_t size)
{
    return LIKELY(!__builtin_sub_overflow(board.object_countdown, size, &board.object_countdown));
}

static uint64_t weigh(size_t size, bool by_lasting_hook)
{
    bool is_called = board.ask || board.cure;
    if (resting) {
        board.object_countdown = RESTING_COUNTDOWN;
        if (is_called || is_alert())
            stay_alert();
        return 0;
    }
    board.object_countdown = next_countdown();
    if (may_rest(by_lasting_hook) && recording && !is_called)
        set_resting(true);
    /* malloc samples the large. With an ask waiting, the doctor has cut the countdown short. */
    if (!size || size > LARGEST_SMALL || board.ask)
        return 0;
    return is_skipped(size, KIND_OBJECT) ? 0 : draw_weight(size, KIND_OBJECT);
}

static COLD void *divert(void *context, void *old, size_t size, uint64_t weight, bool zeroed)
{
    muted++;
    void *block = old      ? pymalloc.realloc(context, old, DIVERTED)
                  : zeroed ? pymalloc.calloc(context, 1, DIVERTED)
                           : pymalloc.malloc(context, DIVERTED);
    muted--;
    remember(block, size, weight, KIND_OBJECT, NULL);
    return block;
}

static COLD void *slow_malloc(void *context, size_t size, bool by_lasting_hook)
{
    uint64_t weight = weigh(size, by_lasting_hook);
    return weight ? divert(context, NULL, size, weight, false) : pymalloc.malloc(context, size);
}

static void *memory_malloc(void *context, size_t size)
{
    return passes(size) ? pymalloc.malloc(context, size) : slow_malloc(context, size, true);
}

/* Where an object is about to be made, the heap is whole enough to be copied. */
static COLD void *before_new_object(void *context, size_t size)
{
    if (board.cure && recording && !muted)
        carry_out_cure();
    if (board.ask && recording && !muted) {
        take_snapshot();
        board.object_countdown = next_countdown();
        return pymalloc.malloc(context, size);
    }
    return slow_malloc(context, size, false);
}

static void *object_malloc(void *context, size_t size)
{
    return passes(size) ? pymalloc.malloc(context, size) : before_new_object(context, size);
}

static COLD void *slow_calloc(void *context, size_t count, size_t size)
{
    uint64_t weight = weigh(count * size, true);
    return weight ? divert(context, NULL, count * size, weight, true)
                  : pymalloc.calloc(context, count, size);
}

static void *any_calloc(void *context, size_t count, size_t size)
{
    return passes(count * size) ? pymalloc.calloc(context, count, size)
                                : slow_calloc(context, count, size);
}

static COLD void *slow_realloc(void *context, void *old, size_t size)
{
    uint64_t weight = weigh(size, true);
    return weight ? divert(context, old, size, weight, false) : pymalloc.realloc(context, old, size);
}

static void *any_realloc(void *context, void *old, size_t size)
{
    return passes(size) ? pymalloc.realloc(context, old, size) : slow_realloc(context, old, size);
}

/* An arena is counted as the objects cut from it. */
static void *allocate_arena(void *context, size_t size)
{
    stay_alert();
    muted++;
    void *arena = arenas.allocate(context, size);
    muted--;
    return arena;
}

bool hook_pymalloc(void)
{
    get = dlsym(RTLD_DEFAULT, "PyMem_GetAllocator");
    set = dlsym(RTLD_DEFAULT, "PyMem_SetAllocator");
    void (*get_arenas)(struct arena_allocator *) = dlsym(RTLD_DEFAULT, "PyObject_GetArenaAllocator");
    void (*set_arenas)(struct arena_allocator *) = dlsym(RTLD_DEFAULT, "PyObject_SetArenaAllocator");
    if (!get || !set || !get_arenas || !set_arenas)
        return false;

    struct python_allocator memory;
    get(DOMAIN_MEM, &memory);
    get(DOMAIN_OBJECT, &pymalloc);
    if (memory.malloc != pymalloc.malloc || memory.context != pymalloc.context)
        return false; /* a debug build, whose two domains do not mix */

    struct python_allocator hooks = {pymalloc.context, memory_malloc, any_calloc, any_realloc,
                                     pymalloc.free};
    set(DOMAIN_MEM, &hooks);
    hooks.malloc = object_malloc;
    set(DOMAIN_OBJECT, &hooks);

    get_arenas(&arenas);
    set_arenas(&(struct arena_allocator){arenas.context, allocate_arena, arenas.free});
    return true;
}
