/* The inner loop of the probe's heap walk; probe/walk.py steers it.
 *
 * In Python it cost 7 microseconds an object, and copied each page whose reference count
 * it touched. This takes no references: the copy's heap is frozen while it runs. */
#include "python_api.h"
#include <stdlib.h>

enum { TP_TRAVERSE = 184, TP_IS_GC = 328 };
enum { ARRAY_BASE = 48, ARRAY_DTYPE = 56, DTYPE_KIND = 24, ROOT = -1, SHORTEST_NOTED = 8 };
#define IS_CLASS (1ul << 31)

/* A type's plan, as probe/kinds.py makes it. Bits 2 to 14 mark the words of an
 * instance that may point to a buffer of its own. */
enum {
    HAS_SIZEOF = 1,
    VISIT_ALL = 1 << 15,
    VISIT_FIRST = 1 << 16,
    VISIT_LONG = 1 << 17,
    VISIT_VIEWS = 1 << 18,
};

struct table {
    uint64_t *slots;
    size_t capacity, used;
};

static struct table seen, plans;
static struct step { object item; long parent; } *steps;
static long step_count, step_capacity, cursor;

/* Only where the samples do not go back to the start is every object weighed. Light ones are added
 * up, and about once in `grain` bytes the sum goes to the object at hand. Leaves have their own. */
static object weigher;
static size_t grain, lent; /* the second counts references that the probe has added */
static struct pan { size_t sum, due; } pans[64], pan_of_leaves;

/* A slot holds an address, which has 48 bits on Arm, less the three that are always zero.
 * A plan fills the rest. */
enum { KEY_BITS = 45 };
static uint64_t key_in(uint64_t slot) { return slot & ((1ull << KEY_BITS) - 1); }

static uint64_t *find(const struct table *table, uint64_t key)
{
    size_t mask = table->capacity - 1, at = mix(key) >> 24 & mask;
    while (table->slots[at] && key_in(table->slots[at]) != key)
        at = (at + 1) & mask;
    return &table->slots[at];
}

static uint64_t *slot_for(struct table *table, object address)
{
    if (table->used >= table->capacity / 2) {
        struct table old = *table;
        table->capacity = old.capacity ? 4 * old.capacity : 1 << 12;
        table->slots = need(calloc(table->capacity, sizeof *table->slots));
        for (size_t at = 0; at < old.capacity; at++)
            if (old.slots[at])
                *find(table, key_in(old.slots[at])) = old.slots[at];
        free(old.slots);
    }
    return find(table, (uint64_t)address >> 3);
}

static bool see(object item)
{
    uint64_t *slot = slot_for(&seen, item);
    if (*slot)
        return false;
    *slot = (uint64_t)item >> 3;
    seen.used++;
    return true;
}

/* An object may follow the collector's header and a managed dict's. */
static const struct sample *sample_holding(object item)
{
    static const int headers[] = {0, 16, 32, 24};
    bool has_header = FIELD(unsigned long, type_of(item), TP_FLAGS) & HAS_GC;
    for (size_t index = 0; index < (has_header ? COUNT(headers) : 1); index++) {
        const struct sample *sample = find_sample((char *)item - headers[index]);
        if (sample && (sample->kind == KIND_OBJECT || sample->size > LARGEST_SMALL))
            return sample;
    }
    return NULL;
}

static bool is_leaf(object item)
{
    unsigned long flags = FIELD(unsigned long, type_of(item), TP_FLAGS);
    return (flags & (IS_INT | IS_BYTES | IS_STR)) && !(flags & HAS_GC);
}

/* Returns the bytes that this object is to stand for. An even step could keep time with the data. */
static size_t put_on(struct pan *pan, size_t size)
{
    if (size >= grain)
        return size;
    if ((pan->sum += size) < (pan->due ?: grain))
        return 0;
    size_t sum = pan->sum;
    *pan = (struct pan){0, grain * (.5 + random_share())};
    return sum;
}

#define TELL(function, format, ...) \
    PYTHON(object, PyObject_CallFunction, object, const char *, ...)(function, format, __VA_ARGS__)

/* Returns the number that a callback gave, or -1 with its exception set. */
static long answer(object result)
{
    long value = result ? PYTHON(long, PyLong_AsLong, object)(result) : -1;
    PYTHON(void, Py_DecRef, object)(result);
    return value;
}

static void tell_weight(long index, size_t weight, void *buffer)
{
    if (weight && index != ROOT)
        need(answer(TELL(weigher, "lKK", index, weight, buffer)) ? NULL : weigher);
}

static void weigh_step(long plan)
{
    object item = steps[cursor].item;
    struct pan *pan = &pans[mix((uint64_t)type_of(item)) >> 58];
    size_t data = plan & VISIT_VIEWS ? size_of_array(item) : 0;
    if (data >= grain)
        tell_weight(cursor, data, FIELD(void *, item, ARRAY_DATA));
    tell_weight(cursor, put_on(pan, size_of_object(item, plan & HAS_SIZEOF) + (data < grain ? data : 0)), NULL);
}

/* A light leaf is not marked as seen, so each object that refers to it takes a share. */
static size_t weigh_leaf(object item)
{
    size_t size = size_of_leaf(item);
    if (size >= grain)
        return *slot_for(&seen, item) ? 0 : size;
    return put_on(&pan_of_leaves, size / (FIELD(size_t, item, 0) - lent ?: 1));
}

static int adopt(object item, void *parent)
{
    unsigned long flags = FIELD(unsigned long, type_of(item), TP_FLAGS);
    /* A class is walked under its own name, not as some instance's type. */
    if ((flags & IS_CLASS) && (long)parent != ROOT)
        return 0;
    size_t weight = weigher && is_leaf(item) ? weigh_leaf(item) : 0;
    if ((is_leaf(item) && !weight && !sample_holding(item)) || !see(item)) {
        tell_weight((long)parent, weight, NULL);
        return 0;
    }
    if (step_count == step_capacity) {
        step_capacity = step_capacity ? 2 * step_capacity : 1 << 16;
        steps = need(realloc(steps, step_capacity * sizeof *steps));
    }
    steps[step_count++] = (struct step){item, (long)parent};
    tell_weight(step_count - 1, weight, NULL);
    return 0;
}

static void adopt_referents(long index)
{
    object item = steps[index].item, type = type_of(item);
    int (*traverse)(object, int (*)(object, void *), void *) = FIELD(void *, type, TP_TRAVERSE);
    int (*is_gc)(object) = FIELD(void *, type, TP_IS_GC);
    if ((FIELD(unsigned long, type, TP_FLAGS) & HAS_GC) && traverse && (!is_gc || is_gc(item)))
        traverse(item, adopt, (void *)index);
}

static long plan_for(object type, object planner)
{
    uint64_t slot = *slot_for(&plans, type);
    if (slot)
        return slot >> KEY_BITS;
    long plan = answer(TELL(planner, "(O)", type));
    if (plan >= 0) {
        *slot_for(&plans, type) = (uint64_t)(plan & ~VISIT_FIRST) << KEY_BITS | (uint64_t)type >> 3;
        plans.used++;
    }
    return plan;
}

static bool claim(object claimer, const struct sample *sample)
{
    return !sample || answer(TELL(claimer, "lK", cursor, sample->address)) >= 0;
}

/* An int of 0 beside padding that once held half a pointer looks like the start of a mapping. */
static const struct sample *sample_pointed_to(object item, int word)
{
    void *address = FIELD(void *, item, 8 * word);
    return (uint32_t)(uint64_t)address ? find_sample(address) : NULL;
}

/* Returns false with an exception set. */
static bool take_step(object planner, object visitor, object claimer, bool note_lengths)
{
    object item = steps[cursor].item;
    long plan = plan_for(type_of(item), planner);
    if (plan < 0 || !claim(claimer, sample_holding(item)))
        return false;
    if (weigher && !is_leaf(item))
        weigh_step(plan);
    bool is_view = (plan & VISIT_VIEWS) && FIELD(object, item, ARRAY_BASE);
    for (int word = 2; word < 15 && !is_view; word++)
        if ((plan >> word & 1) && !claim(claimer, sample_pointed_to(item, word)))
            return false;

    object dtype = plan & VISIT_VIEWS ? FIELD(object, item, ARRAY_DTYPE) : NULL;
    bool wanted = (plan & (VISIT_ALL | VISIT_FIRST)) || is_view ||
                  (dtype && FIELD(char, dtype, DTYPE_KIND) == 'O') ||
                  (note_lengths && (plan & VISIT_LONG) && FIELD(long, item, OB_SIZE) >= SHORTEST_NOTED);
    long enter = wanted ? answer(TELL(visitor, "lO", cursor, item)) : 1;
    if (enter > 0)
        adopt_referents(cursor);
    return enter >= 0;
}

static object walk_on(object self, object arguments)
{
    (void)self;
    object planner, visitor, claimer;
    int note_lengths;
    if (!PARSE(arguments, "OOOp", &planner, &visitor, &claimer, &note_lengths))
        return NULL;
    for (; cursor < step_count; cursor++)
        if (!take_step(planner, visitor, claimer, note_lengths))
            return NULL;
    return number(cursor);
}

static object walk_adopt(object self, object arguments)
{
    (void)self;
    long parent;
    object list;
    if (!PARSE(arguments, "lO", &parent, &list))
        return NULL;
    lent = 1;
    for (long at = 0; at < FIELD(long, list, OB_SIZE); at++)
        adopt(FIELD(object *, list, 24)[at], (void *)parent);
    lent = 0;
    return number(step_count);
}

static object walk_weigh(object self, object arguments)
{
    (void)self;
    if (!PARSE(arguments, "OK", &weigher, &grain))
        return NULL;
    PYTHON(void, Py_IncRef, object)(weigher);
    return number(0);
}

static object walk_see(object self, object item)
{
    (void)self;
    return number(see(item));
}

static object walk_is_new(object self, object item)
{
    (void)self;
    return number(!*slot_for(&seen, item));
}

static object walk_find(object self, object item)
{
    (void)self;
    long index = 0;
    while (index < step_count && steps[index].item != item)
        index++;
    return number(index < step_count ? index : ROOT);
}

static object walk_step(object self, object index)
{
    (void)self;
    struct step step = steps[PYTHON(long, PyLong_AsLong, object)(index)];
    return PYTHON(object, Py_BuildValue, const char *, ...)("Ol", step.item, step.parent);
}

struct python_function walk_functions[] = {
    {"walk_on", walk_on, METH_VARARGS, NULL}, {"walk_adopt", walk_adopt, METH_VARARGS, NULL},
    {"walk_see", walk_see, METH_O, NULL},     {"walk_is_new", walk_is_new, METH_O, NULL},
    {"walk_step", walk_step, METH_O, NULL},   {"walk_weigh", walk_weigh, METH_VARARGS, NULL},
    {"walk_find", walk_find, METH_O, NULL},   {0},
};
