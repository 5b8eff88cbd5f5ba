/* The size of one object, for memory that was taken before the sampler came. It runs in the copy. */
#include "python_api.h"
#include <stdlib.h>
#include <sys/mman.h>

enum { TP_BASICSIZE = 32, TP_ITEMSIZE = 40, STR_STATE = 32, STR_HEADER = 49, GC_HEADER = 16 };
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

size_t size_of_object(object item, bool has_sizeof)
{
    static object ask;
    ask = ask ?: PYTHON(object, PySys_GetObject, const char *)("getsizeof");
    object answer = has_sizeof && ask ? PYTHON(object, PyObject_CallFunctionObjArgs, object, ...)(ask, item, NULL) : NULL;
    if (answer) {
        size_t size = PYTHON(size_t, PyLong_AsSize_t, object)(answer);
        PYTHON(void, Py_DecRef, object)(answer);
        return rounded(size);
    }
    if (has_sizeof)
        PYTHON(void, PyErr_Clear, void)();
    unsigned long flags = FIELD(unsigned long, type_of(item), TP_FLAGS);
    size_t count = flags & IS_TUPLE ? FIELD(size_t, item, OB_SIZE) : 0;
    return rounded(size_with_items(item, count) + (flags & HAS_GC ? GC_HEADER : 0));
}

/* Of a range, the bytes on pages that have been touched. */
static object resident_bytes(object self, object arguments)
{
    (void)self;
    static unsigned char pages[1 << 14];
    uint64_t start, size, resident = 0;
    if (!PARSE(arguments, "KK", &start, &size))
        return NULL;
    for (uint64_t at = start & -PAGE; at < start + size; at += sizeof pages * PAGE) {
        uint64_t left = (start + size - at + PAGE - 1) / PAGE, count = left < sizeof pages ? left : sizeof pages;
        if (mincore((void *)at, count * PAGE, pages))
            break;
        for (uint64_t page = 0; page < count; page++)
            resident += PAGE * (pages[page] & 1);
    }
    return number(resident < size ? resident : size);
}

struct python_function weigh_functions[] = {{"resident_bytes", resident_bytes, METH_VARARGS, NULL}, {0}};
