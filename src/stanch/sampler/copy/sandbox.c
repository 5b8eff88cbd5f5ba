/* Cuts the copy off from the world. It will run the job's own finalizers, so it must
 * reach no file, socket, shared page or process of the job. */
#include "../sampler.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifdef __x86_64__
enum { ARCHITECTURE = AUDIT_ARCH_X86_64, SYSCALL_GETRANDOM = 318, SYSCALL_STATX = 332 };
#else
enum { ARCHITECTURE = AUDIT_ARCH_AARCH64, SYSCALL_GETRANDOM = 278, SYSCALL_STATX = 291 };
#endif

static void require(bool condition)
{
    if (!condition)
        leave_copy(COPY_NO_SANDBOX);
}

static void on_fault(int number, siginfo_t *about, void *context)
{
    (void)context;
    int error = errno;
    if (number != SIGSEGV || !fetch((uint64_t)about->si_addr))
        leave_copy(COPY_CRASHED);
    errno = error;
}

bool die_after(clockid_t clock, unsigned seconds)
{
    int timer;
    struct sigevent end = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    return !syscall(SYS_timer_create, clock, &end, &timer) &&
           !syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){.it_value = {seconds, 0}}, NULL);
}

/* Signals stay blocked, so the job's handlers never run. A crash leaves no core. */
static void set_signals(unsigned seconds)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGABRT, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    static char crash_stack[1 << 16];
    sigset_t heard;
    sigemptyset(&heard);
    sigaltstack(&(stack_t){.ss_sp = crash_stack, .ss_size = sizeof crash_stack}, NULL);
    for (size_t index = 0; index < COUNT(crashes); index++) {
        sigaction(crashes[index], &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_ONSTACK | SA_SIGINFO}, NULL);
        sigaddset(&heard, crashes[index]);
    }
    signal(SIGALRM, SIG_DFL); /* The probe sets its own time limit by this signal. */
    sigaddset(&heard, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &heard, NULL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});

    /* The clock gets more time, since a copy ended on a crowded machine would be made again. */
    enum { CROWDING = 5 };
    require(die_after(CLOCK_PROCESS_CPUTIME_ID, seconds));
    require(die_after(CLOCK_MONOTONIC, tables.is_traced_run ? seconds : CROWDING * seconds));
}

static void open_descriptors(void)
{
    for (int fd = 0; fd < REQUEST_FD; fd++)
        require(open("/dev/null", O_RDWR) == fd);
    require(open_channel());
}

static void volunteer_for_oom_killer(void)
{
    int fd = open("/proc/self/oom_score_adj", O_WRONLY);
    if (fd >= 0 && write(fd, "1000", 4))
        close(fd);
}

/* A traced run runs the job's own loop, which might read from a named pipe or a device, and so take
 * the job's input. So each open traps here, and is made again with VETTED_CALL if it is harmless. */
static long vet_open(long folder, long path, long flags)
{
    struct stat status;
    long file = syscall(SYS_newfstatat, folder, path, &status, 0);
    if (!file && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        file = -1, errno = EPERM;
    return file ?: syscall(SYS_openat, folder, path, flags, VETTED_CALL);
}

/* Counts the left-out bytes that malloc_trim gives back, which are resident only in the job. */
static long vet_advice(long start, long size, long advice)
{
    left_out_discarded += advice == MADV_DONTNEED ? left_out_within(start, start + size) : 0;
    return syscall(SYS_madvise, start, size, advice, VETTED_CALL);
}

static void vet_call(int number, siginfo_t *about, void *context)
{
    (void)number;
#ifdef __x86_64__
    long long *registers = ((ucontext_t *)context)->uc_mcontext.gregs, *result = &registers[REG_RAX];
    long arguments[] = {registers[REG_RDI], registers[REG_RSI], registers[REG_RDX]};
#else
    unsigned long long *result = ((ucontext_t *)context)->uc_mcontext.regs, *arguments = result;
#endif
    long answer = (about->si_syscall == SYS_madvise ? vet_advice : vet_open)(arguments[0], arguments[1], arguments[2]);
    *result = answer < 0 ? -errno : answer;
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define PERMIT BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM)
#define UNLESS_SKIP(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define ALLOW(number) UNLESS_SKIP(number, 1), PERMIT
#define ALLOW_READ_ONLY(number, flags)                                                   \
    UNLESS_SKIP(number, 4), LOAD(args[flags]),                                           \
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_WRONLY | O_RDWR | O_CREAT | O_TRUNC, 0, 1), \
        REFUSE, PERMIT

#define PRETEND BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | 0)
#define ASK_HANDLER BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP)
#define IF_TRACED(number) UNLESS_SKIP(tables.is_traced_run ? (number) : NO_CALL, 1)

static void restrict_system_calls(void)
{
    enum { NO_CALL = 0x7FFFFFFF };
    unsigned last_kept = left_out_count ? PAGEMAP_FD : REPLY_FD;
    sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = vet_call, .sa_flags = SA_SIGINFO}, NULL);
    struct sock_filter rules[] = {
        LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0), REFUSE, LOAD(nr),
        /* A traced run's sleeps are over at once. */
        IF_TRACED(SYS_nanosleep), PRETEND, IF_TRACED(SYS_clock_nanosleep), PRETEND,
        IF_TRACED(SYS_pselect6), PRETEND,
#ifdef __x86_64__
        IF_TRACED(SYS_select), PRETEND, IF_TRACED(SYS_open), REFUSE,
#endif
        UNLESS_SKIP(tables.is_traced_run ? SYS_openat : NO_CALL, 4), LOAD(args[3]),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, VETTED_CALL, 1, 0), ASK_HANDLER, LOAD(nr),
        UNLESS_SKIP(left_out_count ? SYS_madvise : NO_CALL, 4), LOAD(args[3]),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, VETTED_CALL, 1, 0), ASK_HANDLER, LOAD(nr),
        ALLOW(SYS_read), ALLOW(SYS_pread64), ALLOW(SYS_write), ALLOW(SYS_lseek),
        ALLOW(SYS_fstat), ALLOW(SYS_newfstatat),
        ALLOW(SYSCALL_STATX), ALLOW(SYS_getdents64), ALLOW(SYS_getcwd),
        ALLOW(SYS_readlinkat), ALLOW(SYS_mmap), ALLOW(SYS_munmap), ALLOW(SYS_mremap),
        ALLOW(SYS_mprotect), ALLOW(SYS_madvise), ALLOW(SYS_mincore), ALLOW(SYS_brk), ALLOW(SYS_futex),
        ALLOW(SYS_getpid), ALLOW(SYS_gettid), ALLOW(SYS_clock_gettime), ALLOW(SYS_sched_yield),
        ALLOW(SYSCALL_GETRANDOM), ALLOW(SYS_rt_sigaction), ALLOW(SYS_rt_sigprocmask),
        ALLOW(SYS_rt_sigreturn), ALLOW(SYS_setitimer), ALLOW(SYS_exit), ALLOW(SYS_exit_group),
        ALLOW_READ_ONLY(SYS_openat, 2),
#ifdef __x86_64__ /* Arm never had these older calls. */
        ALLOW(SYS_stat), ALLOW(SYS_lstat), ALLOW(SYS_getdents), ALLOW(SYS_readlink),
        ALLOW_READ_ONLY(SYS_open, 1),
#endif
        /* A finalizer that closes its old descriptor must not close the reply. */
        UNLESS_SKIP(SYS_close, 3), LOAD(args[0]), BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, last_kept, 0, 1), PERMIT,
        REFUSE,
    };
    require(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    require(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT(rules), rules}));
}

void enter_sandbox(unsigned seconds)
{
    set_signals(seconds);
    volunteer_for_oom_killer();
    open_descriptors();
    fill_missing_blocks();
    hide_left_out();
    restrict_system_calls();
}
