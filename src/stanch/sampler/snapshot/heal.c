/* Carries out the cures that the doctor orders under `stanch run --heal`.
 *
 * The trap: an order is noticed inside the allocator, where no Python may run. So a
 * collection is left to the interpreter, which makes it between two bytecodes. */
#include "../sampler.h"
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>

static int (*call_later)(int (*)(void *), void *);
static void *(*import)(const char *), *(*call_method)(void *, const char *, const char *, ...);
static void (*clear_error)(void), (*release)(void *);

static void report(uint64_t freed, uint64_t start)
{
    tables.cure_freed = freed;
    tables.cure_ns = now_ns() - start;
    __atomic_store_n(&tables.cures_done, tables.cures_done + 1, __ATOMIC_RELEASE);
}

static void trim(void)
{
    uint64_t start = now_ns();
    int64_t before = measure_process(0).resident;
    malloc_trim(0);
    int64_t after = measure_process(0).resident;
    report(after && before > after ? before - after : 0, start);
}

/* This calls gc.collect, since PyGC_Collect does nothing while the collector is off. */
static int collect(void *unused)
{
    (void)unused;
    if (!recording)
        return 0;
    uint64_t start = now_ns(), before = weight_dropped;
    void *module = import("gc"), *count = module ? call_method(module, "collect", NULL) : NULL;
    if (!count)
        clear_error();
    release(count);
    release(module);
    report(weight_dropped - before, start);
    return 0;
}

/* These are looked up early, since dlsym takes a lock that a thread waiting for the GIL may hold. */
void start_healing(void)
{
    call_later = dlsym(RTLD_DEFAULT, "Py_AddPendingCall");
    import = dlsym(RTLD_DEFAULT, "PyImport_ImportModule");
    call_method = dlsym(RTLD_DEFAULT, "PyObject_CallMethod");
    clear_error = dlsym(RTLD_DEFAULT, "PyErr_Clear");
    release = dlsym(RTLD_DEFAULT, "Py_DecRef");
}

void carry_out_cure(void)
{
    int error = errno;
    uint64_t cure = __atomic_exchange_n(&tables.cure, 0, __ATOMIC_ACQUIRE);
    if (cure == CURE_TRIM)
        trim();
    else if (cure == CURE_AWAIT_LAST_ERROR && call_later)
        call_later(await_last_error, NULL);
    else if (cure == CURE_COLLECT && call_later && import && call_method && clear_error && release)
        call_later(collect, NULL);
    errno = error;
}
