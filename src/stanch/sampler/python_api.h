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

static inline object number(long value) { return need(PYTHON(object, PyLong_FromLong, long)(value)); }

/* copy_walk.c; the list ends with a nameless entry */
extern struct python_function walk_functions[];
