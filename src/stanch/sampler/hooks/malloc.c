/* Hooks malloc and its family. The hooks forward to whichever allocator comes next,
 * so a preloaded jemalloc or tcmalloc still serves the job. */
#include "../sampler.h"
#include <dlfcn.h>
#include <errno.h>

static THREAD_LOCAL int64_t countdown;
static THREAD_LOCAL bool counting;
static bool searching;
void *real_malloc;

/* Constructors of other libraries allocate before ours runs. dlsym may allocate too,
 * and copes with a refusal. */
static bool found(void)
{
    if (!searching)
        find_next_allocator();
    return !searching;
}

static void *early_malloc(size_t size) { return found() ? next.malloc(size) : NULL; }
static void *early_calloc(size_t n, size_t size) { return found() ? next.calloc(n, size) : NULL; }
static void *early_realloc(void *old, size_t size) { return found() ? next.realloc(old, size) : NULL; }
static void *early_memalign(size_t to, size_t size) { return found() ? next.memalign(to, size) : NULL; }

static int early_posix_memalign(void **out, size_t to, size_t size)
{
    return found() ? next.posix_memalign(out, to, size) : ENOMEM;
}

static void early_free(void *block)
{
    if (found())
        next.free(block);
}

struct allocator next = {
    early_malloc,   early_calloc,   early_realloc,        early_free,
    early_memalign, early_memalign, early_posix_memalign,
};

void find_next_allocator(void)
{
    searching = true;
    struct allocator allocator = {
        next_function("malloc"),   next_function("calloc"),
        next_function("realloc"),  next_function("free"),
        next_function("memalign"), next_function("aligned_alloc"),
        next_function("posix_memalign"),
    };
    next = allocator;
    real_malloc = allocator.malloc;
    searching = false;
}

/* Returns false if the program, or a library ahead of this one, has a malloc of its own. */
bool hooks_are_in_use(void)
{
    void *(*volatile allocate)(size_t) = dlsym(RTLD_DEFAULT, "malloc");
    void (*volatile release)(void *) = dlsym(RTLD_DEFAULT, "free");
    volatile int64_t *left = &countdown;
    *left = 2;
    release(allocate(1));
    bool counted = *left != 2;
    *left = 0;
    counting = false;
    return counted;
}

static inline bool passes(size_t size)
{
    if (!LIKELY(size < SURE_CANDIDATE))
        return is_skipped(size, KIND_MALLOC);
    if (!LIKELY(size < (uint64_t)countdown))
        return false;
    countdown -= size;
    return true;
}

static uint64_t weigh(size_t size)
{
    if (size < SURE_CANDIDATE) {
        countdown = next_countdown();
        if (!counting) { /* A thread's first countdown starts here. */
            counting = true;
            if (passes(size))
                return 0;
            countdown = next_countdown();
        }
        if (!size || is_skipped(size, KIND_MALLOC))
            return 0;
    }
    return draw_weight(size, KIND_MALLOC);
}

static COLD void *keep(void *block, size_t size, uint64_t weight, void *caller)
{
    if (!block)
        return note_failure(size);
    remember(block, size, weight, KIND_MALLOC, calling_library(caller, __builtin_frame_address(0)));
    end_rest_on_request();
    return block;
}

static COLD void *consider(void *block, size_t size, void *caller)
{
    uint64_t weight = weigh(size);
    return weight || !block ? keep(block, size, weight, caller) : block;
}

#define CALLER __builtin_return_address(0)

/* This is out of line so that the usual path is a compare and a jump, with no stack frame. */
static COLD void *slow_malloc(size_t size, void *caller)
{
    uint64_t weight = weigh(size);
    void *block = next.malloc(size);
    return weight || !block ? keep(block, size, weight, caller) : block;
}

static COLD void slow_free(void *block)
{
    forget_sample(block);
    next.free(block);
}

EXPORT void *malloc(size_t size)
{
    return passes(size) ? next.malloc(size) : slow_malloc(size, CALLER);
}

EXPORT void free(void *block)
{
    if (LIKELY(!may_be_sampled(block)))
        next.free(block);
    else
        slow_free(block);
}

EXPORT void *calloc(size_t count, size_t size)
{
    if (passes(count * size))
        return next.calloc(count, size);
    return consider(next.calloc(count, size), count * size, CALLER);
}

/* The allocator may move a large block by mremap, which must wait for the gate in tables/lock.c. */
static COLD void *resize_large(void *old, size_t size)
{
    enter_gate();
    void *block = next.realloc(old, size);
    leave_gate();
    return block;
}

static inline void *resize(void *old, size_t size)
{
    return LIKELY(size < SHORTEST_RANGE / 2) ? next.realloc(old, size) : resize_large(old, size);
}

EXPORT void *realloc(void *old, size_t size)
{
    if (__builtin_expect(may_be_sampled(old), 0)) {
        is_resizing = true;
        forget_sample(old);
        is_resizing = false;
    }
    if (passes(size))
        return resize(old, size);
    return consider(resize(old, size), size, CALLER);
}

EXPORT void *memalign(size_t alignment, size_t size)
{
    if (passes(size))
        return next.memalign(alignment, size);
    return consider(next.memalign(alignment, size), size, CALLER);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    if (passes(size))
        return next.aligned_alloc(alignment, size);
    return consider(next.aligned_alloc(alignment, size), size, CALLER);
}

EXPORT int posix_memalign(void **out, size_t alignment, size_t size)
{
    if (passes(size))
        return next.posix_memalign(out, alignment, size);
    int error = next.posix_memalign(out, alignment, size);
    if (error != EINVAL)
        consider(error ? NULL : *out, size, CALLER);
    return error;
}
