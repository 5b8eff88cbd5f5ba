/* Measures single objects in the copy, for memory that was allocated before the sampler attached. */
#include "python_api.h"
#include <stdlib.h>
#include <string.h>

enum { TP_ITEMSIZE = 40, TP_METHODS = 232, TP_BASE = 256, STR_STATE = 32, STR_HEADER = 49, GC_HEADER = 16 };
enum { ARRAY_DIMENSIONS = 24, ARRAY_SHAPE = 32, ARRAY_STRIDES = 40, ARRAY_FLAGS = 64, OWNS_DATA = 4 };

static size_t rounded(size_t size) { return (size + 15) & ~15ul; }

static size_t size_with_items(object item, size_t count)
{
    return FIELD(size_t, type_of(item), TP_BASICSIZE) + count * FIELD(size_t, type_of(item), TP_ITEMSIZE);
}

size_t size_of_leaf(object item)
{
    unsigned long flags = FIELD(unsigned long, type_of(item), TP_FLAGS);
    size_t length = FIELD(size_t, item, OB_SIZE);
    if (flags & IS_STR)
        return rounded(STR_HEADER + length * (FIELD(uint8_t, item, STR_STATE) >> 2 & 7));
    return rounded(size_with_items(item, flags & IS_INT ? 1 : length));
}

/* An array that owns its data is dense, so its longest stride spans all of it. */
size_t size_of_array(object array)
{
    long *shape = FIELD(long *, array, ARRAY_SHAPE), *strides = FIELD(long *, array, ARRAY_STRIDES);
    size_t most = 0;
    for (int axis = 0; FIELD(int, array, ARRAY_FLAGS) & OWNS_DATA && axis < FIELD(int, array, ARRAY_DIMENSIONS); axis++) {
        size_t span = shape[axis] * labs(strides[axis]);
        if (!shape[axis])
            return 0;
        most = span > most ? span : most;
    }
    return most;
}

/* Calls the C function of __sizeof__, since a bound method would write to the reference count. */
static object size_as_told(object item)
{
    for (object type = type_of(item); type; type = FIELD(object, type, TP_BASE))
        for (struct python_function *method = FIELD(void *, type, TP_METHODS); method && method->name; method++)
            if (method->name[0] == '_' && method->flags == METH_NOARGS && !strcmp(method->name, "__sizeof__"))
                return method->body(item, NULL);
    return NULL;
}

size_t size_of_object(object item, bool has_sizeof)
{
    unsigned long flags = FIELD(unsigned long, type_of(item), TP_FLAGS);
    object answer = has_sizeof ? size_as_told(item) : NULL;
    if (answer) {
        size_t size = PYTHON(size_t, PyLong_AsSize_t, object)(answer);
        PYTHON(void, Py_DecRef, object)(answer);
        return rounded(size + (flags & HAS_GC ? GC_HEADER : 0));
    }
    if (has_sizeof)
        PYTHON(void, PyErr_Clear, void)();
    size_t count = flags & IS_TUPLE ? FIELD(size_t, item, OB_SIZE) : 0;
    return rounded(size_with_items(item, count) + (flags & HAS_GC ? GC_HEADER : 0));
}

/* Returns how many bytes of a range lie on pages that have been touched. */
static object resident_bytes(object self, object arguments)
{
    (void)self;
    uint64_t start, size;
    if (!PARSE(arguments, "KK", &start, &size))
        return NULL;
    uint64_t resident = resident_within(start, size) + left_out_within(start, start + size);
    return number(resident < size ? resident : size);
}

struct python_function weigh_functions[] = {{"resident_bytes", resident_bytes, METH_VARARGS, NULL}, {0}};
