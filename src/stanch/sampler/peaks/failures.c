/* Tells the doctor, by the black box, of memory that was refused and of children that failed. */
#include "../sampler.h"
#include <errno.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MS_BETWEEN_ALIKE = 100, MOST_A_SECOND = 12, WENT_ON_MS = 1000 };
enum { TIGHT_IN_SEGMENTS = 4 }; /* Other segments are being written at the same time. */

static THREAD_LOCAL uint64_t failed_ms;
static pid_t (*next_wait4)(pid_t, int *, int, struct rusage *);
static int (*next_fallocate)(int, off_t, off_t);

void start_noting_failures(void)
{
    next_wait4 = next_function("wait4");
    next_fallocate = next_function("posix_fallocate");
}

/* Returns whether a failure is worth an entry, since a job may try again and again. */
static bool is_news(const struct sample *requester)
{
    static struct { uint64_t stack, ms, second, count; } last;
    if (requester->stack == last.stack && requester->born_ms < last.ms + MS_BETWEEN_ALIKE)
        return false;
    last.count = requester->born_ms / 1000 == last.second ? last.count + 1 : 1;
    last.stack = requester->stack;
    last.ms = requester->born_ms;
    last.second = last.ms / 1000;
    return last.count <= MOST_A_SECOND;
}

static uint64_t soft_limit(int resource)
{
    struct rlimit limit;
    bool is_set = tables.may_make_syscalls && !getrlimit(resource, &limit) && limit.rlim_cur != RLIM_INFINITY;
    return is_set ? limit.rlim_cur : 0;
}

static void note_request(enum entry_kind kind, size_t size, const struct statfs *shared)
{
    int error = errno;
    if (recording && has_black_box() && lock()) {
        static struct entry_handle of_tight;
        struct sample requester = describe(KIND_MALLOC, NULL);
        bool is_failure = kind == ENTRY_FAILURE;
        if (!is_failure || is_news(&requester)) {
            struct entry entry = measure_process(kind);
            entry.asked = size;
            entry.address_limit = soft_limit(RLIMIT_AS);
            entry.data_limit = soft_limit(RLIMIT_DATA);
            entry.shared_room = shared ? shared->f_bavail * shared->f_bsize : 0;
            entry.shared_size = shared ? shared->f_blocks * shared->f_bsize : 0;
            write_entry(is_failure ? &(struct entry_handle){0} : &of_tight, entry,
                        is_failure ? take_profile(&requester) : profile_of_requester(&requester));
        }
        failed_ms = is_failure ? requester.born_ms : failed_ms;
        unlock();
    }
    errno = error;
}

COLD void *note_failure(size_t size)
{
    if (size)
        note_request(ENTRY_FAILURE, size, NULL);
    return NULL;
}

/* If the user's code still runs on this thread, it has caught the error. The lock must be held. */
void check_survival(const struct sample *sample)
{
    if (LIKELY(!failed_ms) || sample->born_ms < failed_ms + WENT_ON_MS || sample->flags ||
        !tables.frames[sample->frames[0]].is_user)
        return;
    failed_ms = 0;
    write_entry(&(struct entry_handle){0}, (struct entry){.kind = ENTRY_WENT_ON, .pid = own_pid}, NULL);
}

/* Other file systems are not asked, since that may take a trip over the network. */
static bool is_in_shared_memory(int file, struct stat *status, struct statfs *space)
{
    return recording && has_black_box() && !syscall(SYS_fstat, file, status) &&
           status->st_dev == shared_device && !syscall(SYS_fstatfs, file, space) && space->f_blocks;
}

/* Notes if /dev/shm is nearly full. mmap succeeds anyway, and a later write gets a SIGBUS. */
void check_shared_room(int file, size_t size)
{
    int error = errno;
    struct stat status;
    struct statfs space;
    if (is_in_shared_memory(file, &status, &space)) {
        int64_t unwritten = size - status.st_blocks * 512;
        if ((int64_t)(space.f_bavail * space.f_bsize) < TIGHT_IN_SEGMENTS * unwritten)
            note_request(ENTRY_TIGHT, size, &space);
    }
    errno = error;
}

EXPORT int posix_fallocate(int file, off_t offset, off_t size)
{
    if (!next_fallocate)
        start_noting_failures();
    int result = next_fallocate(file, offset, size), error = errno;
    struct stat status;
    struct statfs space;
    if (result == ENOSPC && is_in_shared_memory(file, &status, &space))
        note_request(ENTRY_FAILURE, size, &space);
    errno = error;
    return result;
}

EXPORT int posix_fallocate64(int, off_t, off_t) __attribute__((alias("posix_fallocate")));

/* A shell's commands fail all the time, so an exit code counts only if the parent is sampled. */
static bool is_failure(int status)
{
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return signal == SIGKILL || signal == SIGBUS || signal == SIGABRT || signal == SIGSEGV ||
           (recording && WIFEXITED(status) && WEXITSTATUS(status));
}

uint64_t reaped_ms;

/* Only its parent learns how a process ended. A shell calls this in a signal handler. */
EXPORT pid_t wait4(pid_t wanted, int *status, int options, struct rusage *usage)
{
    int own_status;
    struct rusage own_usage;
    status = status ?: &own_status;
    usage = usage ?: &own_usage;
    pid_t pid = next_wait4 ? next_wait4(wanted, status, options, usage)
                           : syscall(SYS_wait4, wanted, status, options, usage);
    int error = errno;
    if (pid > 0)
        reaped_ms = now_ms();
    if (pid > 0 && is_failure(*status) && has_black_box()) {
        struct entry entry = {.kind = ENTRY_ENDED, .pid = pid, .parent = own_pid, .status = *status,
                              .resident = usage->ru_maxrss * 1024};
        write_entry(&(struct entry_handle){0}, entry, NULL);
    }
    errno = error;
    return pid;
}

EXPORT pid_t wait3(int *status, int options, struct rusage *usage) { return wait4(-1, status, options, usage); }
EXPORT pid_t waitpid(pid_t wanted, int *status, int options) { return wait4(wanted, status, options, NULL); }
