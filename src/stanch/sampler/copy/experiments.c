/* Supports the experiments in probe/experiments/, which no job would survive. owners.py destroys
 * objects that are still in use, release.py takes items out of their owners, and traced_run.py
 * counts bytes while the job's code runs on. */
#include "python_api.h"
#include <string.h>

enum { TP_DEALLOC = 48, DOMAIN_MEM = 1, DOMAIN_OBJECT = 2 };

static void set_allocator(struct python_allocator allocator)
{
    for (int domain = DOMAIN_MEM; domain <= DOMAIN_OBJECT; domain++)
        PYTHON(void, PyMem_SetAllocator, int, struct python_allocator *)(domain, &allocator);
}

/* Only a sampled block is passed on. It reaches the copy's free, which leaves it in place too. */
static void leave_in_place(void *context, void *block)
{
    if (may_be_sampled(block) && find_sample(block))
        pymalloc.free(context, block);
}

/* Deallocates an object that is still referred to. Its block stays, as a bare immortal object. */
static object destroy(object self, object victim)
{
    (void)self;
    struct python_allocator sparing = pymalloc;
    sparing.free = leave_in_place;
    set_allocator(sparing);
    FIELD(long, victim, 0) = 0;
    void (*deallocate)(object) = FIELD(void *, type_of(victim), TP_DEALLOC);
    deallocate(victim);
    FIELD(long, victim, 0) = 1 << 29;
    FIELD(object, victim, 8) = need(dlsym(RTLD_DEFAULT, "PyBaseObject_Type"));
    PYTHON(void, PyErr_Clear, void)();
    return number(0);
}

/* Puts None in place of some items of a list or dict. In Python, a search would write to all the others. */
static object blank_items(object self, object arguments)
{
    (void)self;
    static struct shadow unwanted;
    object owner, items, none, key, value;
    if (!PARSE(arguments, "OOO", &owner, &items, &none))
        return NULL;
    traverse(items, set_bit, &unwanted);
    bool is_list = type_of(owner) == type_of(items);
    for (long at = 0; is_list && at < FIELD(long, owner, OB_SIZE); at++)
        if (has_bit(&unwanted, FIELD(object *, owner, LIST_ITEMS)[at]))
            PYTHON(int, PySequence_SetItem, object, long, object)(owner, at, none);
    for (long at = 0; !is_list && next_item(owner, &at, &key, &value);)
        if (has_bit(&unwanted, value))
            PYTHON(int, PyDict_SetItem, object, object, object)(owner, key, none);
    clear_shadow(&unwanted);
    return PYTHON(object, PyErr_Occurred, void)() ? NULL : number(0);
}

static void *counted_malloc(void *context, size_t size) { return (void)context, next.malloc(size); }
static void *counted_calloc(void *context, size_t count, size_t size) { return (void)context, next.calloc(count, size); }

static void *counted_realloc(void *context, void *old, size_t size)
{
    return old && !is_in_copy_heap(old) ? pymalloc.realloc(context, old, size) : next.realloc(old, size);
}

static void counted_free(void *context, void *block)
{
    is_in_copy_heap(block) ? next.free(block) : pymalloc.free(context, block);
}

/* Turns the counting of new blocks on or off, and returns the bytes of those that are still live. */
static object count_bytes(object self, object is_on)
{
    (void)self;
    static bool has_begun;
    if (!has_begun)
        set_allocator((struct python_allocator){pymalloc.context, counted_malloc, counted_calloc, counted_realloc, counted_free});
    has_begun = true;
    is_counting = PYTHON(int, PyObject_IsTrue, object)(is_on);
    return number(counted_bytes);
}

struct python_function experiment_functions[] = {
    {"destroy", destroy, METH_O, NULL}, {"count_bytes", count_bytes, METH_O, NULL},
    {"blank_items", blank_items, METH_VARARGS, NULL}, {0},
};
