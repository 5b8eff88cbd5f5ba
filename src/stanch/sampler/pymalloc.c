/* Hooks on Python's small-object allocator. All of it runs with the GIL held.
 *
 * A sampled block is asked for at 513 bytes, which pymalloc hands to malloc. It then
 * comes back through free, so pymalloc's own free needs no hook. */
#include "sampler.h"
#include <dlfcn.h>

enum { LARGEST_SMALL = 512, DIVERTED = LARGEST_SMALL + 1, DOMAIN_MEM = 1, DOMAIN_OBJECT = 2 };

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

static inline bool passes(size_t size)
{
    return LIKELY(size > LARGEST_SMALL || (board.object_countdown -= size) > 0);
}

static COLD void *consider(void *context, void *old, size_t size, bool zeroed)
{
    board.object_countdown = next_countdown();
    /* With an ask waiting, the doctor has cut the countdown short: not a fair draw. */
    uint64_t weight = board.ask ? 0 : draw_weight(size, KIND_OBJECT);
    size_t asked = weight ? DIVERTED : size;
    muted++;
    void *block = old      ? pymalloc.realloc(context, old, asked)
                  : zeroed ? pymalloc.calloc(context, 1, asked)
                           : pymalloc.malloc(context, asked);
    muted--;
    if (weight)
        remember(block, size, weight, KIND_OBJECT, NULL);
    return block;
}

static void *memory_malloc(void *context, size_t size)
{
    return passes(size) ? pymalloc.malloc(context, size) : consider(context, NULL, size, false);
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
    return size > LARGEST_SMALL ? pymalloc.malloc(context, size) : consider(context, NULL, size, false);
}

static void *object_malloc(void *context, size_t size)
{
    if (LIKELY(size <= LARGEST_SMALL) ? passes(size) : !board.ask)
        return pymalloc.malloc(context, size);
    return before_new_object(context, size);
}

static void *any_calloc(void *context, size_t count, size_t size)
{
    if (passes(count * size))
        return pymalloc.calloc(context, count, size);
    return consider(context, NULL, count * size, true);
}

static void *any_realloc(void *context, void *old, size_t size)
{
    return passes(size) ? pymalloc.realloc(context, old, size) : consider(context, old, size, false);
}

/* An arena is counted as the objects cut from it. */
static void *allocate_arena(void *context, size_t size)
{
    muted++;
    void *arena = arenas.allocate(context, size);
    muted--;
    return arena;
}

bool hook_pymalloc(void)
{
    void (*get)(int, struct python_allocator *) = dlsym(RTLD_DEFAULT, "PyMem_GetAllocator");
    void (*set)(int, struct python_allocator *) = dlsym(RTLD_DEFAULT, "PyMem_SetAllocator");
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
