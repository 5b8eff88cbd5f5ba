/* Reads the exception that ends a job whose device allocator tells the sampler nothing.
 *
 * The doctor asks for this only in such a process. The reader is registered with Python's `atexit`,
 * so it runs while the traceback is still there. Only a size is kept from the message. */
#include "../copy/python_api.h"
#include <stdlib.h>
#include <string.h>

/* These are the messages of XLA, TensorFlow, CuPy, and PyTorch without its caching allocator. */
static const char *const OUT_OF_MEMORY[] = {
    "RESOURCE_EXHAUSTED: Out of memory", "OOM when allocating", "Out of memory allocating",
    "CUDA out of memory",                "CUDA error: out of memory", "Allocation on device",
};

static struct {
    object (*import)(const char *), (*call_method)(object, const char *, const char *, ...);
    object (*new_function)(struct python_function *, object, object), (*of_sys)(const char *);
    object (*attribute)(object, const char *), (*as_text)(object), (*truth)(long);
    const char *(*as_utf8)(object);
    long (*as_long)(object);
    void (*clear_error)(void), (*release)(object);
} python;

void start_reading_errors(void)
{
    python = (__typeof__(python)){
        dlsym(RTLD_DEFAULT, "PyImport_ImportModule"),  dlsym(RTLD_DEFAULT, "PyObject_CallMethod"),
        dlsym(RTLD_DEFAULT, "PyCFunction_NewEx"),      dlsym(RTLD_DEFAULT, "PySys_GetObject"),
        dlsym(RTLD_DEFAULT, "PyObject_GetAttrString"), dlsym(RTLD_DEFAULT, "PyObject_Str"),
        dlsym(RTLD_DEFAULT, "PyBool_FromLong"),        dlsym(RTLD_DEFAULT, "PyUnicode_AsUTF8"),
        dlsym(RTLD_DEFAULT, "PyLong_AsLong"),          dlsym(RTLD_DEFAULT, "PyErr_Clear"),
        dlsym(RTLD_DEFAULT, "Py_DecRef"),
    };
}

/* Returns the first size in a message, such as 1,048,576 bytes or 1.50GiB. */
static uint64_t size_in(const char *text)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB"};
    for (text = strstr(text, "Requested") ?: text; *(text += strcspn(text, "0123456789"));) {
        double number = 0, place = 0;
        for (; *text && strchr("0123456789,.", *text); text++) {
            if (*text == '.')
                place = 1;
            else if (*text != ',')
                number = place ? number + (*text - '0') * (place /= 10) : 10 * number + *text - '0';
        }
        text += *text == ' ';
        for (size_t unit = 0; unit < COUNT(units); unit++)
            if (!strncmp(text, units[unit], strlen(units[unit])))
                return number * (1ull << 10 * unit);
    }
    return 0;
}

/* Returns a borrowed reference, so use it only for an attribute that its owner keeps alive. */
static object part_of(object owner, const char *name)
{
    object part = owner ? python.attribute(owner, name) : NULL;
    python.release(part);
    return part;
}

/* A traceback lists the outermost frame first, so it is reversed. The caller must hold the lock. */
static void read_traceback(object step, struct sample *requester)
{
    for (object code; (code = part_of(part_of(step, "tb_frame"), "f_code")); step = part_of(step, "tb_next")) {
        object line = python.attribute(step, "tb_lineno");
        const char *file = python.as_utf8(part_of(code, "co_filename")), *function = python.as_utf8(part_of(code, "co_name"));
        uint16_t frame = line && file && function ? name_user_line(file, function, python.as_long(line)) : 0;
        python.release(line);
        if (frame) {
            memmove(requester->frames + 1, requester->frames, sizeof requester->frames - sizeof frame);
            requester->frames[0] = frame;
        }
    }
}

static object read_last_error(object self, object unused)
{
    (void)self, (void)unused;
    object error = recording && !tables.devices_used ? python.of_sys("last_value") : NULL;
    object message = error ? python.as_text(error) : NULL;
    const char *text = message ? python.as_utf8(message) : NULL, *found = NULL;
    for (size_t index = 0; text && !found && index < COUNT(OUT_OF_MEMORY); index++)
        found = strstr(text, OUT_OF_MEMORY[index]);
    if (found && has_black_box() && lock()) {
        struct sample requester = {.kind = KIND_DEVICE, .library = name_of_device(0)};
        struct entry entry = {.kind = ENTRY_DEVICE_ERROR, .pid = own_pid, .parent = parent_pid, .asked = size_in(found)};
        read_traceback(part_of(error, "__traceback__"), &requester);
        write_entry(&(struct entry_handle){0}, entry, profile_of_requester(&requester));
        unlock();
    }
    python.release(message);
    python.clear_error();
    return python.truth(0);
}

/* Registers the reader with `atexit`. The interpreter calls this between two bytecodes. */
int await_last_error(void *unused)
{
    (void)unused;
    static struct python_function reader = {"stanch", read_last_error, METH_NOARGS, NULL};
    for (size_t word = 0; word < sizeof python / sizeof(void *); word++)
        if (!((void **)&python)[word])
            return 0;
    object module = python.import("atexit"), function = module ? python.new_function(&reader, NULL, NULL) : NULL;
    python.release(function ? python.call_method(module, "register", "O", function) : NULL);
    python.release(function);
    python.release(module);
    python.clear_error();
    return 0;
}
