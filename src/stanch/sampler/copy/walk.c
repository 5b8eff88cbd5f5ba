/* This is the inner loop of the probe's heap walk, which probe/heap/walk.py steers.
 *
 * In Python it would cost 7 microseconds an object, and copy each page whose reference count it
 * touched. This loop takes no references, since the copy's heap is frozen while it runs. */
#include "python_api.h"
#include <stdlib.h>

enum { ARRAY_BASE = 48, ARRAY_DTYPE = 56, DTYPE_KIND = 24, ROOT = -1, SHORTEST_NOTED = 8 };
enum { COMMON = 4096, DEEPEST_FOLDED = 6, MOST_LONGER = 1024, LONG_GAP = 256 };
#define IS_CLASS (1ul << 31)

/* These are the bits of a type's plan, which probe/heap/kinds.py makes. Bits 2 to 14 mark the words
 * of an instance that may point to a buffer of its own. */
enum {
    HAS_SIZEOF = 1,
    VISIT_IN_USER_DATA = 2,
    BUFFER_WORDS = (1 << 15) - 4,
    VISIT_ALL = 1 << 15,
    VISIT_FIRST = 1 << 16,
    VISIT_LONG = 1 << 17,
    VISIT_VIEWS = 1 << 18,
};

struct table {
    uint64_t *slots;
    size_t capacity, used;
};

static struct table plans;
static object planner; /* This reference is borrowed from the call that is under way. */
static struct shadow seen; /* There is a bit for each 16 bytes. */
static struct tracked survivors;
static uint32_t steps_of_type[1 << 12]; /* The index is a hash of the type. */
static long longer[64]; /* longer[n] counts the noted containers of 2^n items or more. */
static int in_user_data;
/* These match `Layout` in probe/inspectors/interface.py. */
static struct { object type; long native, storage, graph, data; } tensor;
static struct step { object item; long parent; } *steps;
static long step_count, step_capacity, cursor;

/* Every object is weighed only if sampling began after the job did. Light objects are added up, and
 * about once in `grain` bytes the current object gets the sum. Leaves have a separate sum. */
static object weigher;
static size_t grain, lent; /* `lent` counts the references that the probe has added. */
static struct tally { size_t sum, due; } tallies[64], leaf_tally;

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

static bool is_seen(object item) { return has_bit(&seen, item); }
static bool see(object item) { return !is_seen(item) && !set_bit(item, &seen); }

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

/* Returns the bytes that this object stands for. A fixed step could match a period in the data. */
static size_t accumulate(struct tally *tally, size_t size)
{
    if (size >= grain)
        return size;
    if ((tally->sum += size) < (tally->due ?: grain))
        return 0;
    size_t sum = tally->sum;
    *tally = (struct tally){0, grain * (.5 + random_share())};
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
    struct tally *tally = &tallies[mix((uint64_t)type_of(item)) >> 58];
    size_t data = plan & VISIT_VIEWS ? size_of_array(item) : 0;
    if (data >= grain)
        tell_weight(cursor, data, FIELD(void *, item, ARRAY_DATA));
    tell_weight(cursor, accumulate(tally, size_of_object(item, plan & HAS_SIZEOF) + (data < grain ? data : 0)), NULL);
}

/* A light leaf is not marked as seen, so each object that refers to it takes a share. */
static size_t weigh_leaf(object item)
{
    size_t size = size_of_leaf(item);
    if (size >= grain)
        return is_seen(item) ? 0 : size;
    return accumulate(&leaf_tally, size / (FIELD(size_t, item, 0) - lent ?: 1));
}

/* A word whose low half is 0 is ignored. An int of 0, beside padding that once held half a pointer,
 * looks like the start of a mapping. */
static const struct sample *sample_pointed_to(object item, int word)
{
    void *address = FIELD(void *, item, 8 * word);
    return (uint32_t)(uint64_t)address ? find_sample(address) : NULL;
}

static bool is_view(object item, long plan) { return (plan & VISIT_VIEWS) && FIELD(object, item, ARRAY_BASE); }

/* Returns log2 of a container's length if it is among the longest, which the probe wants, or 0. */
static int noted_length(object item, long plan)
{
    long length = in_user_data && (plan & VISIT_LONG) ? FIELD(long, item, OB_SIZE) : 0;
    int power = length >= SHORTEST_NOTED ? 63 - __builtin_clzl(length) : 0;
    return longer[power] < MOST_LONGER ? power : 0;
}

static bool needs_visit(object item, long plan)
{
    object dtype = plan & VISIT_VIEWS ? FIELD(object, item, ARRAY_DTYPE) : NULL;
    return (plan & (VISIT_ALL | VISIT_FIRST)) || is_view(item, plan) || (dtype && FIELD(char, dtype, DTYPE_KIND) == 'O') ||
           ((plan & VISIT_IN_USER_DATA) && in_user_data) || noted_length(item, plan);
}

/* Returns the slot with the plan of the item's type, or NULL with an exception set. */
static uint64_t *plan_for(object item)
{
    object type = type_of(item);
    uint64_t *slot = slot_for(&plans, type);
    if (!*slot) {
        long plan = answer(TELL(planner, "(O)", item));
        if (plan < 0)
            return NULL;
        *slot = (uint64_t)plan << KEY_BITS | (uint64_t)type >> 3;
        plans.used++;
    }
    return slot;
}

static uint32_t *steps_like(object item) { return &steps_of_type[mix((uint64_t)type_of(item)) >> 52]; }

static long plan_of(object item) { return *(uint64_t *)need(plan_for(item)) >> KEY_BITS & ~VISIT_FIRST; }

static bool has_sample(object item, long plan)
{
    for (long words = is_view(item, plan) ? 0 : plan & BUFFER_WORDS; words; words &= words - 1)
        if (sample_pointed_to(item, __builtin_ctzl(words)))
            return true;
    return sample_holding(item);
}

/* A visit from Python writes to the object. A view or tensor needs none if its data has no sample. */
static bool can_skip_visit(object item, long plan)
{
    if (is_view(item, plan)) {
        object base = FIELD(object, item, ARRAY_BASE);
        long of_base = plan_of(base);
        return (of_base & VISIT_VIEWS) && !needs_visit(base, of_base) && !has_sample(base, of_base);
    }
    if (type_of(item) == tensor.type && !weigher) {
        void **native = FIELD(void **, item, 8 * tensor.native), **storage = native ? native[tensor.storage] : NULL;
        return storage && !native[tensor.graph] && !(storage[tensor.data] && find_sample(storage[tensor.data]));
    }
    return !needs_visit(item, plan);
}

struct fold {
    int depth;
    size_t size, *folded; /* These weigh this object with its leaves, and all folded so far. */
};

/* Most objects of a large heap lead to no sample, and a step for each would add a quarter to the
 * memory. So an object of a common type is folded into its parent, with all its parts, if the probe
 * needs none of them. Returns whether the object must have a step after all. */
static int try_to_fold(object item, void *into)
{
    struct fold *outer = into;
    if (is_leaf(item)) {
        size_t size = weigher ? size_of_leaf(item) : 0;
        outer->size += size / (FIELD(size_t, item, 0) ?: 1);
        return sample_holding(item) || (weigher && size >= grain);
    }
    if ((FIELD(unsigned long, type_of(item), TP_FLAGS) & IS_CLASS) || is_seen(item))
        return false;
    bool is_common = *steps_like(item) >= COMMON, is_part = outer->depth && FIELD(uint32_t, item, 0) == 1;
    /* A part's type is counted at once, since all of a container's items get steps before it. */
    *steps_like(item) += outer->depth && !(is_common || is_part);
    if (!(is_common || is_part) || outer->depth == DEEPEST_FOLDED)
        return true;
    long plan = plan_of(item);
    if (!can_skip_visit(item, plan) || has_sample(item, plan))
        return true;
    struct fold own = {outer->depth + 1, 0, outer->folded};
    if (weigher)
        own.size = size_of_object(item, plan & HAS_SIZEOF) + (plan & VISIT_VIEWS ? size_of_array(item) : 0);
    if ((weigher && own.size >= grain) || traverse(item, try_to_fold, &own))
        return true;
    if (is_view(item, plan) && try_to_fold(FIELD(object, item, ARRAY_BASE), &own))
        return true;
    *own.folded += see(item) ? own.size : 0;
    return false;
}

static bool is_folded(object item, long parent)
{
    size_t folded = 0;
    bool needs_step = try_to_fold(item, &(struct fold){.folded = &folded});
    if (weigher)
        tell_weight(parent, accumulate(&leaf_tally, folded), NULL);
    return !needs_step;
}

static int adopt(object item, void *parent)
{
    unsigned long flags = FIELD(unsigned long, type_of(item), TP_FLAGS);
    /* A class is walked under its own name, not as some instance's type. */
    if ((flags & IS_CLASS) && (long)parent != ROOT)
        return 0;
    if (!is_leaf(item) && (long)parent != ROOT && is_folded(item, (long)parent))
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
    ++*steps_like(item);
    tell_weight(step_count - 1, weight, NULL);
    return 0;
}

static bool claim(object claimer, const struct sample *sample)
{
    return !sample || answer(TELL(claimer, "lK", cursor, sample->address)) >= 0;
}

/* Returns false with an exception set. */
static bool take_step(object visitor, object claimer)
{
    object item = steps[cursor].item;
    uint64_t *slot = plan_for(item);
    if (!slot)
        return false;
    long plan = *slot >> KEY_BITS;
    *slot &= ~((uint64_t)VISIT_FIRST << KEY_BITS);
    if (!claim(claimer, sample_holding(item)))
        return false;
    if (weigher && !is_leaf(item))
        weigh_step(plan);
    for (long words = is_view(item, plan) ? 0 : plan & BUFFER_WORDS; words; words &= words - 1)
        if (!claim(claimer, sample_pointed_to(item, __builtin_ctzl(words))))
            return false;

    long enter = needs_visit(item, plan) ? answer(TELL(visitor, "lO", cursor, item)) : 1;
    for (int power = noted_length(item, plan); power; power--)
        longer[power]++;
    if (enter > 0)
        traverse(item, adopt, (void *)cursor);
    return enter >= 0;
}

static object walk_on(object self, object arguments)
{
    (void)self;
    object visitor, claimer;
    if (!PARSE(arguments, "OOO", &planner, &visitor, &claimer))
        return NULL;
    for (; cursor < step_count; cursor++)
        if (!take_step(visitor, claimer))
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
        adopt(FIELD(object *, list, LIST_ITEMS)[at], (void *)parent);
    lent = 0;
    return number(step_count);
}

/* In Python, a pass over the globals of TensorFlow's modules would write to 60 MB of pages. */
static object walk_adopt_roots(object self, object names)
{
    (void)self;
    object key, value;
    for (long at = 0; next_item(names, &at, &key, &value);)
        adopt(value, (void *)ROOT);
    return number(step_count);
}

/* Returns the key under which a dict has that step's object, or else "?". */
static object walk_name_in(object self, object arguments)
{
    (void)self;
    long index;
    object names, key, value;
    if (!PARSE(arguments, "Ol", &names, &index))
        return NULL;
    for (long at = 0; next_item(names, &at, &key, &value);)
        if (value == steps[index].item)
            return PYTHON(object, PyObject_Str, object)(key);
    return PYTHON(object, Py_BuildValue, const char *, ...)("s", "?");
}

static object walk_adopt_slots(object self, object arguments)
{
    (void)self;
    long parent, length;
    object *slots;
    if (!PARSE(arguments, "lKl", &parent, &slots, &length))
        return NULL;
    for (long at = 0; at < length; at++)
        if (slots[at])
            adopt(slots[at], (void *)parent);
    return number(step_count);
}

static object walk_enter(object self, object arguments)
{
    (void)self;
    long parent;
    if (!PARSE(arguments, "Ol", &planner, &parent))
        return NULL;
    traverse(steps[parent].item, adopt, (void *)parent);
    return number(step_count);
}

static object walk_know_layout(object self, object arguments)
{
    (void)self;
    return PARSE(arguments, "Ollll", &tensor.type, &tensor.native, &tensor.storage, &tensor.graph, &tensor.data) ? number(0) : NULL;
}

static object walk_in_user_data(object self, object is_so)
{
    (void)self;
    return number(in_user_data = PYTHON(int, PyObject_IsTrue, object)(is_so));
}

/* Marks the end of the job's objects, since those made from here on are the probe's own. */
static object walk_begin(object self, object unused)
{
    (void)self, (void)unused;
    survivors.end = freeze_all().end;
    return number(0);
}

static bool is_among(object item, object list)
{
    long at = 0;
    while (at < FIELD(long, list, OB_SIZE) && FIELD(object *, list, LIST_ITEMS)[at] != item)
        at++;
    return at < FIELD(long, list, OB_SIZE);
}

/* Returns the tracked objects that the walk has not seen. Listing them all would write to each. So
 * if types are given, an object that another unseen one refers to is left out, unless it is a class
 * or has one of those types. */
static object walk_unreached(object self, object arguments)
{
    (void)self;
    static struct shadow inner;
    object types = NULL, found = new_list();
    if (!PARSE(arguments, "|O", &types))
        return NULL;
    /* Most of a large heap has been seen, so the second pass skips long stretches of seen objects. */
    struct object_stack stretches = {0};
    long gap = LONG_GAP;
    survivors.first = freeze_all().first;
    FOR_TRACKED(item, survivors) {
        if (is_seen(item)) {
            gap++;
            continue;
        }
        if (gap >= LONG_GAP)
            push(&stretches, item);
        gap = 0;
        if (types)
            traverse(item, set_bit, &inner);
    }
    for (size_t at = 0; at < stretches.count; at++) {
        gap = 0;
        for (object item = stretches.items[at]; item != survivors.end && gap < LONG_GAP; item = next_tracked(item)) {
            gap = is_seen(item) ? gap + 1 : 0;
            object type = type_of(item);
            if (!gap && (!has_bit(&inner, item) || (FIELD(unsigned long, type, TP_FLAGS) & IS_CLASS) || is_among(type, types)))
                append(found, item);
        }
    }
    free(stretches.items);
    clear_shadow(&inner);
    return found;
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
    return number(!is_seen(item));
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
    {"walk_find", walk_find, METH_O, NULL},   {"walk_enter", walk_enter, METH_VARARGS, NULL},
    {"walk_begin", walk_begin, METH_NOARGS, NULL}, {"walk_unreached", walk_unreached, METH_VARARGS, NULL},
    {"walk_in_user_data", walk_in_user_data, METH_O, NULL}, {"walk_adopt_slots", walk_adopt_slots, METH_VARARGS, NULL},
    {"walk_adopt_roots", walk_adopt_roots, METH_O, NULL}, {"walk_name_in", walk_name_in, METH_VARARGS, NULL},
    {"walk_know_layout", walk_know_layout, METH_VARARGS, NULL}, {0},
};
