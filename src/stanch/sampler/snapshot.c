/* Clones the job for the probe to examine.
 *
 * The trap: fork would run the job's fork handlers and send it a SIGCHLD. Instead a
 * go-between that shares the job's memory, and has no exit signal, makes the copy and
 * ends. The copy passes to the doctor, so the job never has a child that it can see. */
#include "sampler.h"
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

_Noreturn void leave_copy(enum copy_exit code)
{
    for (;;)
        syscall(SYS_exit_group, code);
}

static int go_between(void *seconds)
{
    long pid = syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (pid) {
        tables.copy_pid = pid < 0 ? -errno : pid;
        return 0;
    }
    recording = false;
    unlock();
    if (!use_copy_heap())
        leave_copy(COPY_FAILED);
    enter_sandbox((uintptr_t)seconds);
    run_probe();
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
    int error = errno;
    uint64_t start = now_ns();
    if (adopts_orphans())
        tables.copy_pid = -ECHILD;
    else
        clone_job(tables.ask);
    tables.pause_ns = now_ns() - start;
    __atomic_store_n(&tables.ask, 0, __ATOMIC_RELEASE);
    errno = error;
    unlock();
}
