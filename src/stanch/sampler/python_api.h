/* Python's C API, found by name, for code that runs in the copy. A failure of PYTHON ends the copy. */
#pragma once
#include "sampler.h"
#include <dlfcn.h>

typedef void *object;

struct python_function {
    const char *name;
    object (*body)(object self, object argument);
    enum { METH_VARARGS = 1, METH_NOARGS = 4, METH_O = 8 } flags;
    const char *doc;
};

/* copy_python.c */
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

enum { OB_SIZE = 16, TP_FLAGS = 168, ARRAY_DATA = 16 };
enum { HAS_GC = 1 << 14, IS_INT = 1 << 24, IS_LIST = 1 << 25, IS_TUPLE = 1 << 26, IS_BYTES = 1 << 27, IS_STR = 1 << 28, IS_DICT = 1 << 29 };

static inline object type_of(object item) { return FIELD(object, item, 8); }

static inline object number(long value) { return need(PYTHON(object, PyLong_FromLong, long)(value)); }

/* copy_walk.c; the list ends with a nameless entry */
extern struct python_function walk_functions[];

/* copy_weigh.c; each function gives bytes */
size_t size_of_leaf(object item);
size_t size_of_array(object array);
size_t size_of_object(object item, bool has_sizeof);
extern struct python_function weigh_functions[];

/* copy_audit.c */
void drop_audit_hooks(void);

/* copy_experiments.c */
extern struct python_function experiment_functions[];
