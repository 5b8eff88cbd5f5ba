/* Revives the interpreter in the copy and hands it the probe's source.
 *
 * The trap: no bytecode may run before PyOS_AfterFork_Child, or the interpreter may
 * offer the GIL to a thread that the copy lacks. Yet that call drops the other threads'
 * state, so their frames and objects are taken first, through C functions alone. */
#include "python_api.h"
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { BUFFER_READ = 0x100, FILE_INPUT = 257, TP_NAME = 24 };
enum { FRAMES_FOR_PROBE = 5000, CALLS_A_FRAME = 4 }; /* Before 3.12, calls through C count too. */

/* Sends only the exception's type, since its message may quote the user's data. */
_Noreturn void fail_with_exception(void)
{
    object (*occurred)(void) = dlsym(RTLD_DEFAULT, "PyErr_Occurred");
    object type = occurred ? occurred() : NULL;
    char line[256];
    int size = type ? snprintf(line, sizeof line, "{\"not_started\": \"%.200s\"}\n", FIELD(char *, type, TP_NAME)) : 0;
    syscall(SYS_write, REPLY_FD, line, size);
    leave_copy(COPY_FAILED);
}

static object call(object owner, const char *name, object argument) { return need(CALL(attribute(owner, name), argument)); }

static object module(const char *name)
{
    return need(PYTHON(object, PyImport_AddModule, const char *)(name));
}

/* Makes a built-in module directly, since an import would run bytecode. */
static object builtin_module(const char *name)
{
    object spec = need(PYTHON(object, PyModule_New, const char *)(name));
    object text = need(PYTHON(object, PyUnicode_FromString, const char *)(name));
    PYTHON(int, PyObject_SetAttrString, object, const char *, object)(spec, "name", text);
    return call(module("_imp"), "create_builtin", spec);
}

static object object_at(object self, object address)
{
    (void)self;
    object found = PYTHON(void *, PyLong_AsVoidPtr, object)(address);
    PYTHON(void, Py_IncRef, object)(found);
    return found;
}

/* Trims malloc's heap, and returns how many bytes that gave back of what the copy did not inherit. */
static object trim_heap(object self, object unused)
{
    (void)self, (void)unused;
    uint64_t top = (uint64_t)sbrk(0);
    left_out_discarded = 0;
    malloc_trim(0);
    return number(left_out_discarded + left_out_within((uint64_t)sbrk(0), top));
}

static object free_heap_bytes(object self, object unused)
{
    (void)self, (void)unused;
    struct totals { size_t before[8], free_bytes, after; };
    struct totals (*totals)(void) = dlsym(RTLD_DEFAULT, "mallinfo2");
    if (totals)
        return number(totals().free_bytes);
    struct old_totals { unsigned before[8], free_bytes, after; };
    return number(((struct old_totals(*)(void))need(dlsym(RTLD_DEFAULT, "mallinfo")))().free_bytes);
}

/* Returns a list of frames for each thread, innermost first. From 3.15 on, a stack ends in a frame
 * that lies in its thread's state, so it cannot be followed once that state is dropped. */
static object stacks_of_threads(void)
{
    object stacks = call(module("sys"), "_current_frames", NULL), thread, frame;
    object none = need(dlsym(RTLD_DEFAULT, "_Py_NoneStruct"));
    for (long at = 0; PYTHON(int, PyDict_Next, object, long *, object *, object *)(stacks, &at, &thread, &frame);) {
        object stack = new_list();
        for (; frame != none; frame = attribute(frame, "f_back"))
            append(stack, frame);
        PYTHON(int, PyDict_SetItem, object, object, object)(stacks, thread, stack);
    }
    return stacks;
}

static char *read_request(void)
{
    struct stat status;
    char *source = need(fstat(REQUEST_FD, &status) ? NULL : calloc(1, status.st_size + 1));
    return need(pread(REQUEST_FD, source, status.st_size, 0) == status.st_size ? source : NULL);
}

static void give(object names, const char *name, object value)
{
    PYTHON(int, PyDict_SetItemString, object, const char *, object)(names, name, need(value));
}

/* A notebook's streams would open a socket at a forked child's first output, and abort. */
static object set_streams_aside(void)
{
    static const char *const names[][2] = {{"stdout", "__stdout__"}, {"stderr", "__stderr__"}};
    object streams = need(PYTHON(object, PyDict_New, void)());
    for (size_t index = 0; index < COUNT(names); index++) {
        object own = PYTHON(object, PySys_GetObject, const char *)(names[index][0]);
        object plain = PYTHON(object, PySys_GetObject, const char *)(names[index][1]);
        if (own && plain) {
            give(streams, names[index][0], own);
            PYTHON(int, PySys_SetObject, const char *, object)(names[index][0], plain);
        }
    }
    return streams;
}

static void give_functions(object names, struct python_function *function)
{
    for (; function->name; function++)
        give(names, function->name,
             PYTHON(object, PyCFunction_NewEx, void *, object, object)(function, NULL, NULL));
}

/* This returns only in a traced run. */
void run_probe(void)
{
    static struct python_function functions[] = {
        {"object_at", object_at, METH_O, NULL},
        {"trim_heap", trim_heap, METH_NOARGS, NULL},
        {"free_heap_bytes", free_heap_bytes, METH_NOARGS, NULL},
        {0},
    };
    PYTHON(void, PyErr_Clear, void)();
    drop_audit_hooks();
    if (PYTHON(int, PyObject_IsTrue, object)(call(module("_imp"), "lock_held", NULL)))
        leave_copy(COPY_BUSY);
    call(module("_imp"), "acquire_lock", NULL); /* PyOS_AfterFork_Child releases the lock. */

    object gc = builtin_module("gc"), collector_was_on = call(gc, "isenabled", NULL);
    call(gc, "disable", NULL);
    call(module("sys"), "setrecursionlimit", number(CALLS_A_FRAME * stack_depth() + FRAMES_FOR_PROBE));
    object frames = stacks_of_threads();
    start_collector(gc);
    bool has_threads = PYTHON(long, PyDict_Size, object)(frames) > 1;
    object held = prepare_collection(has_threads ? attribute(module("_thread"), "_local") : NULL);
    object streams = set_streams_aside();
    PYTHON(void, PyOS_AfterFork_Child, void)();

    object names = need(PYTHON(object, PyDict_New, void)());
    give(names, "__builtins__", module("builtins"));
    give(names, "collector_was_on", collector_was_on);
    give(names, "frames", frames);
    give(names, "streams", streams);
    give(names, "held", held);
    give(names, "samples_address", number((long)tables.samples));
    give(names, "frames_address", number((long)tables.frames));
    give(names, "text_address", number((long)tables.text));
    give(names, "samples_used", number(tables.samples_used));
    /* This view is the whole address space from its second word, since none may start at NULL. */
    give(names, "memory", PYTHON(object, PyMemoryView_FromMemory, char *, long, int)(
                              (char *)8, 1l << 48, BUFFER_READ));
    give_functions(names, functions);
    give_functions(names, collector_functions);
    give_functions(names, walk_functions);
    give_functions(names, weigh_functions);
    give_functions(names, experiment_functions);
    /* PyRun would keep the parser's tokens alive, and the walk would take them for the job's. */
    object code = need(PYTHON(object, Py_CompileString, const char *, const char *, int)(
        read_request(), "<string>", FILE_INPUT));
    need(PYTHON(object, PyEval_EvalCode, object, object, object)(code, names, names));
    if (!tables.is_traced_run)
        leave_copy(COPY_DONE);
}
