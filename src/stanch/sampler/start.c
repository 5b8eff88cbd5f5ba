/* Prepares the sampler, handles forks and reads the clocks. */
#include "sampler.h"
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

/* The tables are exported so that the compiler keeps writes that only other processes read. */
EXPORT struct tables *const stanch_tables = &tables;
struct tables tables = {.magic = TABLES_MAGIC};
bool recording;
THREAD_LOCAL int muted;

static THREAD_LOCAL bool held_for_fork;

uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ull + now.tv_nsec;
}

uint64_t now_ms(void) { return now_ns() / 1000000; }

uint64_t coarse_now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void before_fork(void)
{
    note_event(KIND_PROCESS, 0);
    int error = errno;
    has_black_box(); /* This maps the black box, so that the child inherits it. */
    errno = error;
    enter_gate();
    held_for_fork = lock();
}

static void after_fork(void)
{
    if (held_for_fork)
        unlock();
    leave_gate();
}

static void after_fork_in_child(void)
{
    tables.forked_ms = now_ms();
    tables.ask = tables.cure = tables.copy_pid = tables.events_seen = tables.short_lived_classes = 0;
    tables.may_make_syscalls = tables.wanted_count = 0;
    forget_peaks();
    forget_devices();
    forget_copy();
    if (held_for_fork)
        adopt_lock();
    after_fork();
    open_gate();
}

void find_next_functions(void)
{
    find_next_allocator();
    find_next_mmap();
    find_next_launchers();
    start_noting_failures();
}

/* Prepares everything but the hooks themselves. Call it once. */
enum status prepare_sampling(void)
{
    const char *(*python_version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    if (!python_version)
        return STATUS_NOT_PYTHON;
    char *rest;
    if (strtol(python_version(), &rest, 10) != 3 || !start_stack_reader(atoi(rest + 1)) || !find_pymalloc())
        return STATUS_UNKNOWN_PYTHON;
    adopt_lock();
    start_names();
    start_samples();
    start_snapshots();
    start_libraries();
    start_healing();
    start_reading_errors();
    start_reading_cells();
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
    return STATUS_SAMPLING;
}
