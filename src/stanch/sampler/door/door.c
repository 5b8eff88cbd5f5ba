/* The way into a Python that is already running; collect/visit/door.py puts it in place.
 *
 * It is a few hundred bytes that depend on no address and have no data of their own. The doctor
 * writes them into the slack at the end of a library's code, and points Python's allocator at a
 * `knock`. So the job is never stopped, and a thread enters of its own accord, holding the GIL and
 * none of malloc's locks. Each errand is whole in itself, so the doctor may die at any moment. */
#define _GNU_SOURCE
#include "../tables.h"
#include "../visit/loader_locks.h"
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

#define CALL(result, function, ...) ((result(*)(__VA_ARGS__))door->function)
#define SYSCALL(...) CALL(long, syscall, long, ...)(__VA_ARGS__)

/* The doctor fills it in. */
__asm__(".text\n.balign 8\ndoor_address: .quad 0");

static void make_room(struct door *door)
{
    long start = SYSCALL(SYS_mmap, 0l, (long)DOOR_BUFFER, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0l);
    door->buffer = start == -1 ? 0 : start;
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

/* From a memfd, since the job may see none of the doctor's files. */
static void load(struct door *door)
{
    long file = SYSCALL(__NR_memfd_create, door->name, CLOSE_ON_EXEC);
    if (file >= 0 && SYSCALL(SYS_write, file, door->buffer, door->library_size) == (long)door->library_size) {
        end_path_with(door->path, file);
        void *library = CALL(void *, dlopen, char *, int)(door->path, RTLD_NOW);
        door->enter = library ? CALL(uint64_t, dlsym, void *, char *)(library, door->symbol) : 0;
        door->failed_text = CALL(uint64_t, dlerror, void)();
    }
    if (file >= 0)
        SYSCALL(SYS_close, file);
    SYSCALL(SYS_munmap, door->buffer, (long)DOOR_BUFFER);
    door->buffer = 0;
}

static void run_errand(struct door *door)
{
    uint64_t errand = __atomic_load_n(&door->errand, __ATOMIC_ACQUIRE);
    /* The doctor holds it while it points one slot after another here. */
    if (errand == ERRAND_HOLD && door->patience--)
        return;
    struct loader loader = {door->loader_locks, CALL(int, try_lock, void *), CALL(int, unlock, void *)};
    bool is_wanted = errand > ERRAND_HOLD;
    if (is_wanted && !(CALL(int, is_initialized, void)() && take_loader(&loader)))
        return;
    for (struct door_slot *slot = door->slots; slot < door->slots + DOOR_SLOTS; slot++)
        if (slot->address && *(uint64_t *)slot->address == slot->knock)
            *(uint64_t *)slot->address = slot->original;
    int *error = CALL(int *, errno_location, void)(), errno_of_job = *error;
    if (errand == ERRAND_MAKE_ROOM)
        make_room(door);
    if (errand == ERRAND_LOAD)
        load(door);
    door->failed_errno = *error;
    if (errand >= ERRAND_LOAD && door->enter)
        CALL(void, enter, struct door *)(door);
    *error = errno_of_job;
    if (is_wanted)
        release_loader(&loader, LOADER_LOCKS);
    __sync_bool_compare_and_swap(&door->errand, errand, ERRAND_NONE);
}

__attribute__((noinline)) static void *knock(void *context, size_t size, int slot)
{
    struct door **place;
    __asm__(ADDRESS_OF("door_address") : "=r"(place));
    struct door *door = *place;
    if (CALL(int, has_gil, void)() && !__atomic_exchange_n(&door->is_in_use, 1, __ATOMIC_ACQUIRE)) {
        run_errand(door);
        __atomic_store_n(&door->is_in_use, 0, __ATOMIC_RELEASE);
    }
    return CALL(void *, slots[slot].original, void *, size_t)(context, size);
}

#define KNOCK(slot) \
    void *knock_##slot(void *context, size_t size) { return knock(context, size, slot); }
KNOCK(0) KNOCK(1) KNOCK(2) KNOCK(3)
