/* Hooks Python's small-object allocator. The hooks run with the GIL held. */
#include "../sampler.h"
#include <dlfcn.h>

enum { DOMAIN_MEM = 1, DOMAIN_OBJECT = 2 };
enum { RESTING_COUNTDOWN = 1 << 18, HELD_COUNTDOWN = 256, PACED_COUNTDOWN = 2048 };
enum { COMPILER_BLOCK = 8192, ITS_HEADER = 64 };

struct arena_allocator {
    void *context;
    void *(*allocate)(void *, size_t);
    void (*free)(void *, void *, size_t);
};

struct python_allocator pymalloc;
static struct arena_allocator arenas;
static void (*get)(int, struct python_allocator *), (*set)(int, struct python_allocator *);
static void (*get_arenas)(struct arena_allocator *), (*set_arenas)(struct arena_allocator *);
static int (*has_gil)(void);
static bool resting, is_hooked, is_cut_short;

static void *object_malloc(void *context, size_t size);
static void *any_calloc(void *context, size_t count, size_t size);

/* A rest (see hooks/rest.c) takes out the busiest hook, unless another tool has wrapped ours. */
static void set_resting(bool wanted)
{
    struct python_allocator hooks;
    get(DOMAIN_OBJECT, &hooks);
    if (hooks.calloc != any_calloc)
        return;
    hooks.malloc = wanted ? pymalloc.malloc : object_malloc;
    set(DOMAIN_OBJECT, &hooks);
    resting = wanted;
    tables.object_countdown = wanted ? RESTING_COUNTDOWN : next_countdown();
}

void end_rest(void)
{
    if (resting)
        set_resting(false);
}

static bool is_doctor_waiting(void) { return tables.ask || tables.cure || is_surveying || tables.most_faults; }

/* A job may move on to code that uses none of the hooks that a rest leaves in place. So malloc's
 * samples also look for the doctor's requests. Only this function may be called without the GIL. */
void end_rest_on_request(void)
{
    if (resting && (is_doctor_waiting() || tables.survey) && has_gil())
        postpone_rest();
}

/* Large blocks count down too, which spares every object a comparison. */
static inline bool passes(size_t size)
{
    return LIKELY(!__builtin_sub_overflow(tables.object_countdown, size, &tables.object_countdown));
}

/* A paced job is checked more often. The gaps are memoryless, so one may be cut and drawn anew. */
static void restart_countdown(void)
{
    tables.object_countdown = next_countdown();
    if ((is_cut_short = tables.most_faults && tables.object_countdown > PACED_COUNTDOWN))
        tables.object_countdown = PACED_COUNTDOWN;
}

static uint64_t weigh(size_t size, bool by_lasting_hook)
{
    maintain_attachment();
    if (has_unread_cells)
        read_cells_soon();
    if (recording && !muted) {
        follow_survey();
        if (ranges_to_restore)
            restore_pages();
        if (tables.most_faults && keep_pace()) {
            tables.object_countdown = HELD_COUNTDOWN;
            return 0;
        }
    }
    bool is_called = is_doctor_waiting();
    if (resting) {
        tables.object_countdown = RESTING_COUNTDOWN;
        if (is_called || is_rest_postponed())
            postpone_rest();
        return 0;
    }
    bool was_cut_short = is_cut_short;
    restart_countdown();
    if (may_rest(by_lasting_hook) && recording && !is_called)
        set_resting(true);
    /* malloc samples large blocks. If a snapshot is wanted, the doctor has cut the countdown. */
    if (!size || size > LARGEST_SMALL || tables.ask || was_cut_short)
        return 0;
    return is_skipped(size, KIND_OBJECT) ? 0 : draw_weight(size, KIND_OBJECT);
}

static COLD void *slow_malloc(void *context, size_t size, bool by_lasting_hook)
{
    uint64_t weight = weigh(size, by_lasting_hook);
    void *block = pymalloc.malloc(context, size);
    return weight ? move_to_malloc(block, size, weight) : block;
}

static void *memory_malloc(void *context, size_t size)
{
    /* Each compilation begins with a block of this size, so a cell is read before it runs. */
    if (!LIKELY(size - COMPILER_BLOCK - 1 >= ITS_HEADER) && runs_cells)
        read_cells_soon();
    return passes(size) ? pymalloc.malloc(context, size) : slow_malloc(context, size, true);
}

/* When an object is about to be made, the heap is consistent enough to be copied. */
static COLD void *before_new_object(void *context, size_t size)
{
    maintain_attachment();
    if (tables.cure && recording && !muted)
        carry_out_cure();
    if (tables.ask && recording && !muted) {
        take_snapshot();
        restart_countdown();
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
    void *block = pymalloc.calloc(context, count, size);
    return weight ? move_to_malloc(block, count * size, weight) : block;
}

static void *any_calloc(void *context, size_t count, size_t size)
{
    return passes(count * size) ? pymalloc.calloc(context, count, size)
                                : slow_calloc(context, count, size);
}

static inline void *resize(void *context, void *old, size_t size)
{
    return LIKELY(!may_be_sampled(old)) ? pymalloc.realloc(context, old, size)
                                        : resize_sampled(old, size);
}

static COLD void *slow_realloc(void *context, void *old, size_t size)
{
    uint64_t weight = weigh(size, true);
    if (!weight)
        return resize(context, old, size);
    muted++; /* A large block that shrinks stays with malloc, which must not sample it too. */
    void *block = resize(context, old, size);
    muted--;
    return move_to_malloc(block, size, weight);
}

static void *any_realloc(void *context, void *old, size_t size)
{
    return passes(size) ? resize(context, old, size) : slow_realloc(context, old, size);
}

/* An arena is counted as the objects cut from it. */
static void *allocate_arena(void *context, size_t size)
{
    postpone_rest();
    muted++;
    void *arena = arenas.allocate(context, size);
    muted--;
    return arena;
}

bool find_pymalloc(void)
{
    get = dlsym(RTLD_DEFAULT, "PyMem_GetAllocator");
    set = dlsym(RTLD_DEFAULT, "PyMem_SetAllocator");
    get_arenas = dlsym(RTLD_DEFAULT, "PyObject_GetArenaAllocator");
    set_arenas = dlsym(RTLD_DEFAULT, "PyObject_SetArenaAllocator");
    has_gil = dlsym(RTLD_DEFAULT, "PyGILState_Check");
    return has_gil && get && set && get_arenas && set_arenas && start_forcing_malloc();
}

bool hook_pymalloc(void)
{
    if (is_hooked)
        return true;
    struct python_allocator memory, objects;
    get(DOMAIN_MEM, &memory);
    get(DOMAIN_OBJECT, &objects);
    if (memory.malloc != objects.malloc || memory.context != objects.context)
        return false; /* The two domains differ in a debug build, and under tracemalloc. */
    pymalloc = objects;

    struct python_allocator hooks = {pymalloc.context, memory_malloc, any_calloc, any_realloc,
                                     pymalloc.free};
    set(DOMAIN_MEM, &hooks);
    hooks.malloc = object_malloc;
    set(DOMAIN_OBJECT, &hooks);

    get_arenas(&arenas);
    set_arenas(&(struct arena_allocator){arenas.context, allocate_arena, arenas.free});
    return is_hooked = true;
}

/* If another tool has since wrapped the hooks, they stay in place and forward every call. */
void unhook_pymalloc(void)
{
    end_rest();
    struct python_allocator memory, objects;
    struct arena_allocator of_arenas;
    get(DOMAIN_MEM, &memory);
    get(DOMAIN_OBJECT, &objects);
    get_arenas(&of_arenas);
    if (memory.calloc != any_calloc || objects.calloc != any_calloc || of_arenas.allocate != allocate_arena)
        return;
    set(DOMAIN_MEM, &pymalloc);
    set(DOMAIN_OBJECT, &pymalloc);
    set_arenas(&arenas);
    is_hooked = false;
}
