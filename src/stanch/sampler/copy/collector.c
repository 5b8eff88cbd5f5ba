/* Does what the `gc` module would do for the probe, but without writing to the job's objects.
 *
 * A collection writes to every object, and so does listing them. Here they are all frozen instead,
 * which links them into one list. The collector's reference counts, kept in a shadow, then show
 * which may be garbage, and only those are thawed. No bytecode runs in this file. */
#include "python_api.h"
#include <stdlib.h>

/* An object's shadow byte first counts references from tracked objects, and later is 0 or UNREACHED. */
enum { MOST_COUNTED = 254, UNREACHED = 255, DEEPEST = 64 };

static struct shadow shadow;
static object freeze;
size_t gc_header;
static struct object_stack waiting;

static uint8_t *note_of(object item) { return shadow_at(&shadow, (uint64_t)item / 32); }

void push(struct object_stack *stack, object item)
{
    if (stack->count == stack->capacity)
        stack->items = need(realloc(stack->items, (stack->capacity = 2 * stack->capacity + 1024) * sizeof item));
    stack->items[stack->count++] = item;
}

void start_collector(object gc)
{
    freeze = attribute(gc, "freeze");
    object list = new_list(), ask = need(PYTHON(object, PySys_GetObject, const char *)("getsizeof"));
    gc_header = PYTHON(size_t, PyLong_AsSize_t, object)(need(CALL(ask, list))) - FIELD(size_t, type_of(list), TP_BASICSIZE);
}

/* Freezes all tracked objects and returns them. A new list goes last, and so leads to the head. */
struct tracked freeze_all(void)
{
    need(CALL(freeze, NULL));
    object marker = new_list();
    need(CALL(freeze, NULL));
    return (struct tracked){next_tracked(next_tracked(marker)), marker};
}

static int count_reference(object item, void *unused)
{
    (void)unused;
    uint8_t *count = note_of(item);
    *count += *count < MOST_COUNTED;
    return 0;
}

static int reach(object item, void *depth)
{
    uint8_t *note = note_of(item);
    if (*note != UNREACHED)
        return 0;
    *note = 0;
    if ((long)depth < DEEPEST)
        traverse(item, reach, (char *)depth + 1);
    else
        push(&waiting, item);
    return 0;
}

/* Thaws the objects that no root leads to, and adds the roots to `roots` if that is given. A root is
 * referred to by something other than a tracked object. An object with too many references to count
 * is left to the collector, unless a root leads to it. */
static void thaw_unreached(struct tracked all, object roots)
{
    struct object_stack doubtful = {0};
    FOR_TRACKED(item, all)
        traverse(item, count_reference, NULL);
    FOR_TRACKED(item, all) {
        uint8_t *note = note_of(item);
        bool is_root = !FIELD(uint32_t, item, 0) || (*note < MOST_COUNTED && FIELD(uint32_t, item, 0) > *note);
        *note = is_root ? 0 : UNREACHED;
        if (is_root)
            push(&waiting, item);
    }
    for (size_t at = 0; roots && at < waiting.count; at++)
        if (FIELD(uint32_t, waiting.items[at], 0))
            append(roots, waiting.items[at]);
    while (waiting.count)
        traverse(waiting.items[--waiting.count], reach, NULL);
    FOR_TRACKED(item, all)
        if (*note_of(item) == UNREACHED)
            push(&doubtful, item);
    for (size_t at = 0; at < doubtful.count; at++) {
        PYTHON(void, PyObject_GC_UnTrack, object)(doubtful.items[at]);
        PYTHON(void, PyObject_GC_Track, object)(doubtful.items[at]);
    }
    free(doubtful.items);
    clear_shadow(&shadow);
}

static void add_instances(object list, struct tracked all, object kind)
{
    object last = NULL;
    bool is_wanted = false;
    FOR_TRACKED(item, all) {
        if (type_of(item) != last)
            is_wanted = PYTHON(int, PyType_IsSubtype, object, object)(last = type_of(item), kind);
        if (is_wanted)
            append(list, item);
    }
}

static int hold(object item, void *list) { return append(list, item), 0; }
static int hold_referents(object item, void *list) { return traverse(item, hold, list); }

/* Thaws all garbage for the next collection. Returns a list of what may die with the other threads:
 * their own objects, and their part of each instance of `local_type`. */
object prepare_collection(object local_type)
{
    struct tracked all = freeze_all();
    object held = new_list(), locals = new_list();
    if (local_type)
        add_instances(locals, all, local_type);
    thaw_unreached(all, local_type ? held : NULL);
    for (long at = 0; at < FIELD(long, locals, OB_SIZE); at++)
        traverse(FIELD(object *, locals, LIST_ITEMS)[at], hold_referents, held);
    PYTHON(void, Py_DecRef, object)(locals);
    return held;
}

static object thaw_garbage(object self, object unused)
{
    (void)self, (void)unused;
    return prepare_collection(NULL);
}

static object instances_of(object self, object kind)
{
    (void)self;
    struct tracked all = freeze_all();
    object found = new_list();
    add_instances(found, all, kind);
    return found;
}

struct python_function collector_functions[] = {
    {"thaw_garbage", thaw_garbage, METH_NOARGS, NULL}, {"instances_of", instances_of, METH_O, NULL}, {0},
};
