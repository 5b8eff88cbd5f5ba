/* Clones the job for the probe to examine.
 *
 * The trap: fork would run the job's fork handlers and send it a SIGCHLD. Instead a
 * go-between that shares the job's memory, and has no exit signal, makes the copy and
 * ends. The copy passes to the doctor, so the job never has a child that it can see.
 * The job goes on only once the copy holds none of its files, locks or sockets.
 *
 * A visitor's doctor is no ancestor, and the job may be the first process of a container. There
 * the copy stays the job's child, with no exit signal either, so that `wait` passes it over. */
#include "sampler.h"
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SYSCALL_CLOSE_RANGE = 436, LONGEST_WAIT_SECONDS = 1 };

static jmp_buf job_goes_on; /* for a copy that rehearses */
static long own_copy; /* a visitor's, until it is reaped */

void forget_copy(void) { own_copy = 0; }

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

/* Returns whether there is none left. */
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

static void close_listed_descriptors(void)
{
    struct listed { uint64_t inode, offset; uint16_t size; char type, name[]; } *entry;
    uint64_t buffer[128];
    syscall(SYS_close, 0); /* makes room */
    int folder = syscall(SYS_openat, AT_FDCWD, "/proc/self/fd", O_RDONLY);
    for (long got; (got = syscall(SYS_getdents64, folder, buffer, sizeof buffer)) > 0;)
        for (long at = 0; at < got; at += entry->size) {
            entry = (struct listed *)((char *)buffer + at);
            if (atoi(entry->name) != folder)
                syscall(SYS_close, atoi(entry->name));
        }
    syscall(SYS_close, folder);
}

/* The go-between has a table of its own, so the job keeps its descriptors. */
static bool leave_only_a_pipe(void)
{
    int ends[2];
    if (syscall(SYSCALL_CLOSE_RANGE, 0, ~0u, 0)) { /* before Linux 5.9 */
        if (access("/proc/self/fd", R_OK))
            return false;
        close_listed_descriptors();
    }
    return !pipe(ends);
}

/* Returns the copy's pid, or -errno. */
static long await_letting_go(long copy)
{
    syscall(SYS_close, HOLDING_FD);
    struct pollfd end = {.fd = WAITING_FD, .events = POLLIN};
    if (syscall(SYS_ppoll, &end, 1, &(struct timespec){LONGEST_WAIT_SECONDS, 0}, NULL, 0) > 0)
        return copy;
    syscall(SYS_kill, copy, SIGKILL);
    syscall(SYS_wait4, copy, NULL, __WCLONE, NULL);
    return -ETIMEDOUT;
}

static int go_between(void *seconds)
{
    long pid = leave_only_a_pipe() ? syscall(SYS_clone, is_visitor ? CLONE_PARENT : 0, 0, 0, 0, 0) : -1;
    if (pid) {
        own_copy = is_visitor && pid > 0 ? pid : 0;
        tables.copy_pid = pid < 0 ? -errno : await_letting_go(pid);
        return 0;
    }
    recording = false;
    unlock();
    if (!use_copy_heap())
        leave_copy(COPY_FAILED);
    enter_sandbox((uintptr_t)seconds);
    run_probe();
    _longjmp(job_goes_on, 1);
}

static bool adopts_orphans(void)
{
    int subreaper = 0;
    prctl(PR_GET_CHILD_SUBREAPER, &subreaper);
    return subreaper || getpid() == 1;
}

static void clone_job(uintptr_t seconds)
{
    /* The go-between runs further down this thread's stack, while this thread waits.
     * Python 3.14 checks that it stays within that stack. */
    char *stack = (char *)(((uintptr_t)__builtin_frame_address(0) - 4096) & ~15ull);
    uint64_t all = ~0ull, usual;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &usual, sizeof all);
    int pid = clone(go_between, stack, CLONE_VM | CLONE_VFORK, (void *)seconds);
    if (pid < 0)
        tables.copy_pid = -errno;
    else
        syscall(SYS_wait4, pid, NULL, __WCLONE, NULL);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &usual, NULL, sizeof usual);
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
    if (!is_visitor && adopts_orphans())
        tables.copy_pid = -ECHILD;
    else
        clone_job(tables.ask);
    tables.pause_ns = now_ns() - start;
    __atomic_store_n(&tables.ask, 0, __ATOMIC_RELEASE);
    errno = error;
    unlock();
}
