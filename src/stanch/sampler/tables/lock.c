/* This is the sampler's only lock. Its holder may stall, as in a slow fork, or be gone for good, as
 * after a raw clone. So other threads give up waiting, go on unsampled, and queue their frees. */
#include "../sampler.h"
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

enum { YIELDS = 100, NAPS = 2000, NAP_NS = 200000, MISSED_BITS = 17, MAX_PROBES = 64 };

static int locked;
static bool is_stalled, has_missed;
int own_pid, parent_pid; /* Only the threads of own_pid can hold the lock. */
static THREAD_LOCAL bool holding;
static const void *missed_frees[1 << MISSED_BITS]; /* This is a set, since addresses recur. */

void adopt_lock(void)
{
    parent_pid = own_pid;
    tables.pid = own_pid = getpid();
}

static void give_up(void)
{
    tables.status = STATUS_GAVE_UP;
    recording = false;
}

/* Queues a free. Call it before the block is freed, so that no new sample can have that address. */
void forget_later(const void *address)
{
    if (tables.status != STATUS_SAMPLING)
        return;
    for (int probe = 0; probe < MAX_PROBES; probe++) {
        size_t slot = ((mix((uint64_t)address) >> (64 - MISSED_BITS)) + probe) % COUNT(missed_frees);
        const void *found = __sync_val_compare_and_swap(&missed_frees[slot], NULL, address);
        if (!found || found == address) {
            __atomic_store_n(&has_missed, true, __ATOMIC_SEQ_CST);
            return;
        }
    }
    give_up();
}

/* Drops the samples of queued frees. Their placeholders stay, since this thread may lack the GIL. */
static COLD void drop_missed(void)
{
    __atomic_store_n(&has_missed, false, __ATOMIC_SEQ_CST);
    for (size_t slot = 0; slot < COUNT(missed_frees); slot++)
        if (__atomic_load_n(&missed_frees[slot], __ATOMIC_SEQ_CST))
            drop_sample(__atomic_exchange_n(&missed_frees[slot], NULL, __ATOMIC_SEQ_CST));
}

static void wait_a_little(int tries)
{
    int error = errno, cancel;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
    if (tries < YIELDS)
        sched_yield();
    else
        nanosleep(&(struct timespec){0, NAP_NS}, NULL);
    pthread_setcancelstate(cancel, NULL);
    errno = error;
}

/* Returns false if sampling is off, the holder has stalled, or a signal handler has re-entered. */
bool lock(void)
{
    if (holding || tables.status != STATUS_SAMPLING)
        return false;
    holding = true;
    for (int tries = 0; __atomic_exchange_n(&locked, 1, __ATOMIC_ACQUIRE); tries++) {
        if (tries > YIELDS + NAPS || __atomic_load_n(&is_stalled, __ATOMIC_RELAXED)) {
            __atomic_store_n(&is_stalled, true, __ATOMIC_RELAXED);
            if (getpid() != own_pid)
                give_up();
            return holding = false;
        }
        wait_a_little(tries);
    }
    __atomic_store_n(&is_stalled, false, __ATOMIC_RELAXED);
    if (__atomic_load_n(&has_missed, __ATOMIC_SEQ_CST))
        drop_missed();
    return true;
}

void unlock(void)
{
    __atomic_store_n(&locked, 0, __ATOMIC_RELEASE);
    holding = false;
}

/* For an instant, a snapshot marks ranges that children are not to inherit. A fork must not see such
 * a mark, and a mapping must not move with one. So both wait while this gate is closed. */
static int gate; /* This counts the threads inside, or is minus the pid that has closed it. */

void enter_gate(void)
{
    for (int tries = 0;; tries++) {
        int found = __atomic_load_n(&gate, __ATOMIC_RELAXED);
        if (found < 0 && found == -getpid())
            wait_a_little(tries);
        else if (__sync_bool_compare_and_swap(&gate, found, found < 0 ? 1 : found + 1))
            return;
    }
}

void leave_gate(void) { __atomic_sub_fetch(&gate, 1, __ATOMIC_RELEASE); }
bool close_gate(void) { return __sync_bool_compare_and_swap(&gate, 0, -getpid()); }
void open_gate(void) { __atomic_store_n(&gate, 0, __ATOMIC_RELEASE); }
