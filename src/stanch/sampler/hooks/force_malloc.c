/* Moves a sampled small block into malloc's heap. It then comes back through free, so
 * pymalloc's own free needs no hook.
 *
 * The block that pymalloc would have given is held empty meanwhile, as a placeholder. So
 * every other object lies where it would in a plain run. One gap would shift them all for good,
 * and slow a loop that walks them in address order. */
#include "../sampler.h"
#include <dlfcn.h>
#include <string.h>

/* Thinning may run without the GIL, so it cannot free placeholders, and spares their samples. */
enum { MAX_PLACEHOLDERS = MAX_SAMPLES / 4 };

static int (*has_gil)(void);
static int placeholders_held; /* This is atomic, since each subinterpreter may have its own GIL. */

bool start_forcing_malloc(void) { return (has_gil = dlsym(RTLD_DEFAULT, "PyGILState_Check")); }

static void count_placeholders(int change)
{
    __atomic_add_fetch(&placeholders_held, change, __ATOMIC_RELAXED);
}

void forget_placeholders(void) { placeholders_held = 0; }

void *move_to_malloc(void *block, size_t size, uint64_t weight)
{
    muted++;
    void *moved = block ? pymalloc.malloc(pymalloc.context, LARGEST_SMALL + 1) : NULL;
    muted--;
    if (!moved)
        return block;
    memcpy(moved, block, size);
    remember(moved, size, weight, KIND_OBJECT, NULL);
    if (placeholders_held < MAX_PLACEHOLDERS && give_placeholder(moved, block))
        count_placeholders(1);
    else
        pymalloc.free(pymalloc.context, block);
    return moved;
}

/* The GIL is checked, since after a missed free any thread may free a block at a sample's address. */
void free_placeholder(void *placeholder)
{
    if (!has_gil())
        return;
    pymalloc.free(pymalloc.context, placeholder);
    count_placeholders(-1);
}

/* A block that changes size goes back to its placeholder. Only realloc is trusted to know how much
 * the block holds, since its sample may be that of an earlier block. */
COLD void *resize_sampled(void *old, size_t size)
{
    void *placeholder = take_placeholder(old);
    void *block = pymalloc.realloc(pymalloc.context, old, size);
    if (!placeholder)
        return block;
    count_placeholders(-1);
    bool fits = block && size <= LARGEST_SMALL;
    void *returned = fits ? pymalloc.realloc(pymalloc.context, placeholder, size) : NULL;
    if (returned)
        memcpy(returned, block, size);
    pymalloc.free(pymalloc.context, returned ? block : placeholder);
    return returned ? returned : block;
}
