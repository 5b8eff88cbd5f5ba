/* This is the way into a running Python; collect/attach/trampoline.py puts it in place.
 *
 * It is a few hundred bytes that depend on no address and have no data of their own. The doctor
 * writes them into the unused end of a library's code, and points Python's allocator at a `stub`. So
 * the job is never stopped, and a thread enters by itself, holding the GIL and none of malloc's
 * locks. Each command is complete in itself, so the doctor may die at any moment. */
#define _GNU_SOURCE
#include "../tables.h"
#include "loader_locks.h"
#include <dlfcn.h>
#include <errno.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { CLOSE_ON_EXEC = 1 };
#ifdef __x86_64__
#define ADDRESS_OF(symbol) "lea " symbol "(%%rip), %0"
#else
#define ADDRESS_OF(symbol) "adr %0, " symbol
#endif

#define CALL(result, function, ...) ((result(*)(__VA_ARGS__))trampoline->function)
#define SYSCALL(...) CALL(long, syscall, long, ...)(__VA_ARGS__)

/* The doctor fills in this word with the address of the `struct trampoline`. */
__asm__(".text\n.balign 8\ntrampoline_address: .quad 0");

static void make_room(struct trampoline *trampoline)
{
    long start = SYSCALL(SYS_mmap, 0l, (long)TRAMPOLINE_BUFFER, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0l);
    trampoline->buffer = start == -1 ? 0 : start;
}

static void end_path_with(char *path, int number)
{
    while (*path && (*path < '0' || *path > '9'))
        path++;
    int unit = 1;
    while (unit <= number / 10)
        unit *= 10;
    for (; unit; unit /= 10)
        *path++ = '0' + number / unit % 10;
    *path = 0;
}

/* Loads the sampler from a memfd, since the job may see none of the doctor's files. */
static void load(struct trampoline *trampoline)
{
    long file = SYSCALL(__NR_memfd_create, trampoline->name, CLOSE_ON_EXEC);
    if (file >= 0 && SYSCALL(SYS_write, file, trampoline->buffer, trampoline->library_size) == (long)trampoline->library_size) {
        end_path_with(trampoline->path, file);
        void *library = CALL(void *, dlopen, char *, int)(trampoline->path, RTLD_NOW);
        trampoline->enter = library ? CALL(uint64_t, dlsym, void *, char *)(library, trampoline->symbol) : 0;
        trampoline->failed_text = CALL(uint64_t, dlerror, void)();
    }
    if (file >= 0)
        SYSCALL(SYS_close, file);
    SYSCALL(SYS_munmap, trampoline->buffer, (long)TRAMPOLINE_BUFFER);
    trampoline->buffer = 0;
}

static void run_command(struct trampoline *trampoline)
{
    uint64_t command = __atomic_load_n(&trampoline->command, __ATOMIC_ACQUIRE);
    /* The doctor gives this command while it points the allocator's slots at the stubs. */
    if (command == COMMAND_HOLD && trampoline->patience--)
        return;
    struct loader loader = {trampoline->loader_locks, CALL(int, try_lock, void *), CALL(int, unlock, void *)};
    bool is_wanted = command > COMMAND_HOLD;
    if (is_wanted && !(CALL(int, is_initialized, void)() && take_loader(&loader)))
        return;
    for (struct trampoline_slot *slot = trampoline->slots; slot < trampoline->slots + TRAMPOLINE_SLOTS; slot++)
        if (slot->address && *(uint64_t *)slot->address == slot->stub)
            *(uint64_t *)slot->address = slot->original;
    int *error = CALL(int *, errno_location, void)(), errno_of_job = *error;
    if (command == COMMAND_MAKE_ROOM)
        make_room(trampoline);
    if (command == COMMAND_LOAD)
        load(trampoline);
    trampoline->failed_errno = *error;
    if (command >= COMMAND_LOAD && trampoline->enter)
        CALL(void, enter, struct trampoline *)(trampoline);
    *error = errno_of_job;
    if (is_wanted)
        release_loader(&loader, LOADER_LOCKS);
    __sync_bool_compare_and_swap(&trampoline->command, command, COMMAND_NONE);
}

__attribute__((noinline)) static void *stub(void *context, size_t size, int slot)
{
    struct trampoline **place;
    __asm__(ADDRESS_OF("trampoline_address") : "=r"(place));
    struct trampoline *trampoline = *place;
    if (CALL(int, has_gil, void)() && !__atomic_exchange_n(&trampoline->is_in_use, 1, __ATOMIC_ACQUIRE)) {
        run_command(trampoline);
        __atomic_store_n(&trampoline->is_in_use, 0, __ATOMIC_RELEASE);
    }
    return CALL(void *, slots[slot].original, void *, size_t)(context, size);
}

#define STUB(slot) \
    void *stub_##slot(void *context, size_t size) { return stub(context, size, slot); }
STUB(0) STUB(1) STUB(2) STUB(3)
