/* Clones the job for the probe to examine.
 *
 * The trap: fork would run the job's fork handlers and send it a SIGCHLD. Instead the job clones a
 * go-between that has no exit signal, and waits while that lets go of its files, locks and sockets.
 * The go-between leaves its memory to the copy, and ends. The copy passes to the doctor, so the job
 * never has a child that it can see. Neither shares the job's memory, which would double its RSS.
 *
 * An attached sampler's doctor is no ancestor, and the job may be the first process of a container. There
 * the copy stays the job's child, with no exit signal either, so that `wait` passes it over. */
#include "../sampler.h"
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SYSCALL_CLOSE_RANGE = 436, LONGEST_WAIT_SECONDS = 1, NO_HUGE_PAGES = 41 };

static jmp_buf job_goes_on; /* The copy of a traced run jumps back here. */
static long own_copy; /* This is the pid of an attached sampler's copy, until it is reaped. */

void start_snapshots(void)
{
    static struct span plain[MAX_RANGES], heap[MAX_RANGES];
    tables.plain = plain;
    tables.heap = heap;
}

void forget_copy(void)
{
    own_copy = tables.most_faults = tables.survey = tables.survey_begun = 0;
    forget_pages_to_restore();
    end_survey();
}

static bool wait_for_copy(int options)
{
    int status = -1;
    long pid = 0;
    while (own_copy && (pid = syscall(SYS_wait4, own_copy, &status, __WCLONE | options, NULL)) < 0 && errno == EINTR)
        continue;
    if (pid) {
        tables.copy_status = status;
        own_copy = 0;
    }
    return !own_copy;
}

/* Returns whether no copy is left. */
bool reap_copy(bool is_unwanted)
{
    if (!wait_for_copy(WNOHANG) && is_unwanted)
        syscall(SYS_kill, own_copy, SIGKILL);
    return !own_copy;
}

void end_copy(void)
{
    if (own_copy && getpid() == own_pid && !reap_copy(true))
        wait_for_copy(0);
}

_Noreturn void leave_copy(enum copy_exit code)
{
    for (;;)
        syscall(SYS_exit_group, code);
}

static bool close_listed_descriptors(int first)
{
    struct listed { uint64_t inode, offset; uint16_t size; char type, name[]; } *entry;
    uint64_t buffer[128];
    int folder = syscall(SYS_openat, AT_FDCWD, "/proc/self/fd", O_RDONLY);
    for (long got; (got = syscall(SYS_getdents64, folder, buffer, sizeof buffer)) > 0;)
        for (long at = 0; at < got; at += entry->size) {
            entry = (struct listed *)((char *)buffer + at);
            if (atoi(entry->name) >= first && atoi(entry->name) != folder)
                syscall(SYS_close, atoi(entry->name));
        }
    return !syscall(SYS_close, folder);
}

/* The copy reads what it did not inherit through these. Only the job itself may open them. */
struct proc_fds {
    int memory, pagemap;
};

static bool keep_only_proc_fds(struct proc_fds proc_fds)
{
    int first_closed = left_out_count ? PAGEMAP_FD + 1 : MEMORY_FD;
    if (left_out_count) {
        int pagemap = proc_fds.pagemap == MEMORY_FD ? fcntl(MEMORY_FD, F_DUPFD, PAGEMAP_FD + 1) : proc_fds.pagemap;
        if (dup2(proc_fds.memory, MEMORY_FD) < 0 || dup2(pagemap, PAGEMAP_FD) < 0)
            return false;
    }
    for (int fd = 0; fd < MEMORY_FD; fd++)
        syscall(SYS_close, fd);
    /* Linux has no close_range before 5.9. */
    return !syscall(SYSCALL_CLOSE_RANGE, first_closed, ~0u, 0) || close_listed_descriptors(first_closed);
}

static int be_the_copy(void *result)
{
    syscall(SYS_munmap, result, PAGE);
    enter_sandbox(tables.ask);
    run_probe();
    _longjmp(job_goes_on, 1);
}

/* `result` is a page shared with the job, which receives the copy's pid or -errno. */
static _Noreturn void go_between(struct proc_fds proc_fds, int *result)
{
    recording = is_surveying = false;
    unlock();
    open_gate();
    prctl(PR_SET_NAME, "stanch-snapshot");
    prctl(NO_HUGE_PAGES, 1, 0, 0, 0); /* Each sparse table would take whole huge pages. */
    /* The copy runs further down this stack. Python 3.14 checks that it stays within the thread's. */
    char *stack = (char *)(((uintptr_t)__builtin_frame_address(0) - 4096) & ~15ull);
    int flags = CLONE_VM | CLONE_PARENT_SETTID | (is_attach_library ? CLONE_PARENT : 0);
    if (!die_after(CLOCK_MONOTONIC, LONGEST_WAIT_SECONDS) || !use_copy_heap() || !keep_only_proc_fds(proc_fds) ||
        !replace_mapped_files(result) || clone(be_the_copy, stack, flags, result, result) < 0)
        *result = -errno;
    leave_copy(COPY_DONE);
}

static int open_proc_file(const char *path)
{
    return tables.most_left_out ? syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC) : -1;
}

/* Returns the go-between's pid, or -errno. It opens the gate again. */
static long clone_job(int *result)
{
    struct proc_fds proc_fds = {open_proc_file("/proc/self/mem"), open_proc_file("/proc/self/pagemap")};
    uint64_t spared = proc_fds.memory >= 0 && proc_fds.pagemap >= 0 ? leave_out_plain_data(proc_fds.memory) : 0;
    uint64_t whole = measure_process(0).anonymous;
    tables.inherited = whole > spared ? whole - spared : 0;
    errno = E2BIG;
    long pid = tables.most_inherited && tables.inherited > tables.most_inherited ? -1 : syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (!pid)
        go_between(proc_fds, result);
    pid = pid < 0 ? -errno : pid;
    take_back_plain_data();
    syscall(SYS_close, proc_fds.memory);
    syscall(SYS_close, proc_fds.pagemap);
    open_gate();
    return pid;
}

/* Returns the copy's pid, or -errno. */
static long make_copy(int *result)
{
    uint64_t all = ~0ull, usual;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &usual, sizeof all);
    long pid = close_gate() ? clone_job(result) : 0;
    if (pid > 0) {
        syscall(SYS_wait4, pid, NULL, __WCLONE, NULL);
        pid = *result ?: -ETIMEDOUT;
    }
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &usual, NULL, sizeof usual);
    return pid;
}

static bool adopts_orphans(void)
{
    int subreaper = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &subreaper);
    return subreaper || getpid() == 1;
}

/* Returns the copy's pid, or -errno, or 0 if another thread is in the gate. */
static long try_to_copy(void)
{
    if (!is_attach_library && adopts_orphans())
        return -ECHILD;
    int *result = (int *)syscall(SYS_mmap, 0l, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0l);
    if (result == MAP_FAILED)
        return -errno;
    long copy = make_copy(result);
    syscall(SYS_munmap, result, PAGE);
    return copy;
}

void take_snapshot(void)
{
    if (!lock())
        return;
    if (_setjmp(job_goes_on))
        return;
    int error = errno;
    uint64_t start = now_ns();
    end_copy();
    tables.copy_status = -1;
    long copy = try_to_copy();
    if (copy > 0) {
        own_copy = is_attach_library ? copy : 0;
        restore_pages_after(copy);
    }
    if (copy) {
        end_survey();
        tables.pause_ns = now_ns() - start;
        tables.ask = tables.held_ns = tables.longest_hold_ns = 0;
        __atomic_store_n(&tables.copy_pid, copy, __ATOMIC_RELEASE);
    }
    errno = error;
    unlock();
}
