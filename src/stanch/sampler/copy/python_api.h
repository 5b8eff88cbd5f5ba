/* Finds Python's C API by name, for code that runs in the copy. A missing function ends the copy. */
#pragma once
#include "../sampler.h"
#include <dlfcn.h>

typedef void *object;

struct python_function {
    const char *name;
    object (*body)(object self, object argument);
    enum { METH_VARARGS = 1, METH_NOARGS = 4, METH_O = 8 } flags;
    const char *doc;
};

/* copy/python.c */
_Noreturn void fail_with_exception(void);

static inline void *need(void *result)
{
    if (!result)
        fail_with_exception();
    return result;
}

#define PYTHON(result, name, ...)                                         \
    ({                                                                    \
        static void *found;                                               \
        found = found ? found : need(dlsym(RTLD_DEFAULT, #name));         \
        (result(*)(__VA_ARGS__)) found;                                   \
    })

#define PARSE(arguments, ...) PYTHON(int, PyArg_ParseTuple, object, const char *, ...)(arguments, __VA_ARGS__)

#define CALL(function, argument) PYTHON(object, PyObject_CallFunctionObjArgs, object, ...)(function, argument, NULL)

enum { OB_SIZE = 16, LIST_ITEMS = 24, ARRAY_DATA = 16 };
enum { TP_BASICSIZE = 32, TP_FLAGS = 168, TP_TRAVERSE = 184, TP_IS_GC = 328 };
enum { HAS_GC = 1 << 14, IS_INT = 1 << 24, IS_LIST = 1 << 25, IS_TUPLE = 1 << 26, IS_BYTES = 1 << 27, IS_STR = 1 << 28, IS_DICT = 1 << 29 };

static inline object type_of(object item) { return FIELD(object, item, 8); }

static inline object number(long value) { return need(PYTHON(object, PyLong_FromLong, long)(value)); }

static inline object attribute(object owner, const char *name)
{
    return need(PYTHON(object, PyObject_GetAttrString, object, const char *)(owner, name));
}

static inline object new_list(void) { return need(PYTHON(object, PyList_New, long)(0)); }

static inline void append(object list, object item) { PYTHON(int, PyList_Append, object, object)(list, item); }

static inline bool next_item(object names, long *at, object *key, object *value)
{
    return PYTHON(int, PyDict_Next, object, long *, object *, object *)(names, at, key, value);
}

/* Calls `visit` on each referent until it returns something other than 0, and returns that. */
static inline int traverse(object item, int (*visit)(object, void *), void *argument)
{
    object type = type_of(item);
    int (*own)(object, int (*)(object, void *), void *) = FIELD(void *, type, TP_TRAVERSE);
    int (*is_gc)(object) = FIELD(void *, type, TP_IS_GC);
    bool has_gc = (FIELD(unsigned long, type, TP_FLAGS) & HAS_GC) && own && (!is_gc || is_gc(item));
    return has_gc ? own(item, visit, argument) : 0;
}

/* copy/shadow.c */
enum { SHADOW_CHUNK = 1 << 19 };
struct shadow {
    struct shadow_chunk { uint64_t key; uint8_t *bytes; } last, chunks[1 << 15];
};
struct shadow_chunk shadow_chunk(struct shadow *shadow, uint64_t key);
void clear_shadow(struct shadow *shadow);

/* The last chunk is cached, since an object mostly lies near the one before it. */
static inline uint8_t *shadow_at(struct shadow *shadow, uint64_t index)
{
    uint64_t key = index / SHADOW_CHUNK + 1;
    if (!LIKELY(shadow->last.key == key))
        shadow->last = shadow_chunk(shadow, key);
    return shadow->last.bytes + index % SHADOW_CHUNK;
}

static inline bool has_bit(struct shadow *set, object item) { return *shadow_at(set, (uint64_t)item >> 7) >> ((uint64_t)item >> 4 & 7) & 1; }

static inline int set_bit(object item, void *set)
{
    *shadow_at(set, (uint64_t)item >> 7) |= 1 << ((uint64_t)item >> 4 & 7);
    return 0;
}

/* copy/collector.c */
struct tracked {
    object first, end;
};
struct object_stack {
    object *items;
    size_t count, capacity;
};
extern size_t gc_header;
void push(struct object_stack *stack, object item);

/* The list mostly runs up through memory, but the processor does not prefetch past a page's end. */
static inline object next_tracked(object item)
{
    enum { FLAGS_IN_LINK = 3, AHEAD = 2048 };
    __builtin_prefetch((char *)item + AHEAD);
    return (char *)(FIELD(uint64_t, item, -gc_header) & ~FLAGS_IN_LINK) + gc_header;
}

#define FOR_TRACKED(item, all) for (object item = (all).first; item != (all).end; item = next_tracked(item))
void start_collector(object gc);
struct tracked freeze_all(void);
object prepare_collection(object local_type);
extern struct python_function collector_functions[];

/* copy/walk.c. Each list of functions ends with a nameless entry. */
extern struct python_function walk_functions[];

/* copy/weigh.c. Sizes are in bytes. */
size_t size_of_leaf(object item);
size_t size_of_array(object array);
size_t size_of_object(object item, bool has_sizeof);
extern struct python_function weigh_functions[];

/* copy/audit.c */
void drop_audit_hooks(void);

/* copy/experiments.c */
extern struct python_function experiment_functions[];
