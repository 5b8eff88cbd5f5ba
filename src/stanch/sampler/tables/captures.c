/* Keeps the raw stack of a few samples, at sites where the doctor has seen growth.
 *
 * The doctor unwinds them. An unwinder here could wait on a lock that this very thread holds, and
 * wheels have no frame pointers to follow. A slot is reused once its sample has been freed. */
#include "../sampler.h"
#include <sys/syscall.h>
#include <sys/uio.h>

static struct capture captures[MAX_CAPTURES];
static char stacks[MAX_CAPTURES][CAPTURED_BYTES];

static bool is_wanted(uint64_t stack)
{
    for (uint64_t index = 0; index < tables.wanted_count && index < MAX_WANTED; index++)
        if (tables.wanted_stacks[index] == stack)
            return true;
    return false;
}

static struct capture *free_slot(void)
{
    for (struct capture *slot = captures; slot < captures + MAX_CAPTURES; slot++) {
        const struct sample *sample = slot->address ? find_sample((void *)slot->address) : NULL;
        if (!sample || sample->born_ms != slot->born_ms)
            return slot;
    }
    return NULL;
}

/* The kernel does the copying, since it stops at the end of the stack, where memcpy would crash. */
static uint64_t copy_stack(char *to, uint64_t from)
{
    enum { PIECE = 4096 };
    struct iovec own = {to, CAPTURED_BYTES}, pieces[CAPTURED_BYTES / PIECE];
    for (size_t index = 0; index < COUNT(pieces); from += pieces[index++].iov_len)
        pieces[index] = (struct iovec){(void *)from, PIECE - from % PIECE};
    long size = syscall(SYS_process_vm_readv, own_pid, &own, 1l, pieces, COUNT(pieces), 0l);
    return size > 0 ? size : 0;
}

/* The caller must hold the lock. */
COLD void capture_stack(const struct sample *sample, uint64_t address)
{
    struct capture *slot = tables.may_make_syscalls && is_wanted(sample->stack) ? free_slot() : NULL;
    if (!slot)
        return;
    tables.captures = captures;
    tables.captured_stacks = stacks[0];
    __atomic_store_n(&slot->address, 0, __ATOMIC_SEQ_CST);
    uint64_t pc, sp, fp, link = 0;
#ifdef __x86_64__
    __asm__ volatile("lea 0(%%rip), %0; mov %%rsp, %1; mov %%rbp, %2" : "=&a"(pc), "=&c"(sp), "=&d"(fp));
#else
    __asm__ volatile("mov %3, x30; mov %2, x29; mov %1, sp; adr %0, ." : "=&r"(pc), "=&r"(sp), "=&r"(fp), "=&r"(link));
#endif
    uint64_t size = copy_stack(stacks[slot - captures], sp);
    *slot = (struct capture){0, sample->born_ms, sample->stack, sample->weight, pc, sp, fp, link, size};
    __atomic_store_n(&slot->address, address, __ATOMIC_RELEASE);
}
