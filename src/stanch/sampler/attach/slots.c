/* Points each library's GOT slots for malloc and the rest at the hooks, as LD_PRELOAD would have,
 * and back again. A slot is one word, so threads may call through it meanwhile. */
#include "attach.h"
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#ifdef __x86_64__
enum { CALL_SLOT = R_X86_64_JUMP_SLOT, ADDRESS_SLOT = R_X86_64_GLOB_DAT, POINTER = R_X86_64_64 };
#else
enum { CALL_SLOT = R_AARCH64_JUMP_SLOT, ADDRESS_SLOT = R_AARCH64_GLOB_DAT, POINTER = R_AARCH64_ABS64 };
#endif

/* ffi_call is first and is not matched by name, since several libraries may each bring their own. */
static struct hook {
    const char *name;
    void *own, *real;
} hooks[] = {
#define HOOK(name) {name, NULL, NULL}
    HOOK("ffi_call"), HOOK("free"), HOOK("realloc"), HOOK("malloc"), HOOK("calloc"), HOOK("memalign"),
    HOOK("aligned_alloc"), HOOK("posix_memalign"), HOOK("mmap"), HOOK("mmap64"), HOOK("munmap"),
    HOOK("mremap"), HOOK("shm_open"), HOOK("posix_fallocate"), HOOK("posix_fallocate64"),
    HOOK("pthread_create"), HOOK("execve"), HOOK("execv"), HOOK("execvp"), HOOK("execvpe"),
    HOOK("posix_spawn"), HOOK("posix_spawnp"), HOOK("system"), HOOK("popen"),
    HOOK("wait4"), HOOK("wait3"), HOOK("waitpid"),
    HOOK(REPORT_USE), HOOK(REPORT_REFUSAL), HOOK(OLD_REPORT_USE), HOOK(OLD_REPORT_REFUSAL),
};

static bool is_past_linker; /* The dynamic linker is listed after the libraries loaded at start-up. */

static const struct hook *hook_for(void *function, bool is_own)
{
    for (const struct hook *hook = hooks; hook < hooks + COUNT(hooks); hook++)
        if (hook->real && function == (is_own ? hook->own : hook->real))
            return hook;
    return NULL;
}

/* ctypes and cffi keep a function's address outside any slot, so their calls are redirected here. */
EXPORT void ffi_call(void *signature, void *function, void *result, void **arguments)
{
    const struct hook *hook = recording ? hook_for(function, false) : NULL;
    ((__typeof__(ffi_call) *)hooks[0].real)(signature, hook ? hook->own : function, result, arguments);
}

/* Finds the hook for a lazily bound slot that has never been called, and so still points into its
 * own library. Its target is certain only in libraries loaded at start-up. Other slots are hooked on
 * a later pass, once they are bound. */
static const struct hook *hook_for_unbound(const loaded *object, const Elf64_Sym *symbol, const char *name, void *now)
{
    if ((uint64_t)now == object->dlpi_addr + symbol->st_value || !has_address(object, (uint64_t)now, PF_X))
        return NULL;
    for (const struct hook *hook = hooks + 1; hook < hooks + COUNT(hooks); hook++)
        if (hook->real && *hook->name == *name && !strcmp(hook->name, name))
            return hook;
    return NULL;
}

static bool is_read_only_now(const loaded *object, uint64_t address)
{
    for (const Elf64_Phdr *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        uint64_t start = object->dlpi_addr + part->p_vaddr;
        if (part->p_type == PT_GNU_RELRO && address >= (start & -PAGE) && address < ((start + part->p_memsz) & -PAGE))
            return true;
    }
    return false;
}

static void swap(const loaded *object, void **slot, void *old, void *new)
{
    void *page = (void *)((uint64_t)slot & -PAGE);
    bool is_closed = is_read_only_now(object, (uint64_t)slot);
    if (!has_address(object, (uint64_t)slot, PF_W) || (is_closed && mprotect(page, PAGE, PROT_READ | PROT_WRITE)))
        return;
    __sync_bool_compare_and_swap(slot, old, new);
    if (is_closed)
        mprotect(page, PAGE, PROT_READ);
}

static struct link_map map_of(const loaded *object)
{
    struct link_map map = {.l_addr = object->dlpi_addr};
    for (const Elf64_Phdr *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++)
        if (part->p_type == PT_DYNAMIC)
            map.l_ld = (void *)(object->dlpi_addr + part->p_vaddr);
    return map;
}

static void point_listed(const loaded *object, const Elf64_Rela *entry, const Elf64_Rela *end, bool at_hooks)
{
    const struct link_map map = map_of(object);
    const Elf64_Sym *symbols = dynamic_table(&map, DT_SYMTAB);
    const char *names = dynamic_table(&map, DT_STRTAB);
    for (; entry < end; entry++) {
        unsigned type = ELF64_R_TYPE(entry->r_info);
        void **slot = (void **)(object->dlpi_addr + entry->r_offset);
        if ((type != CALL_SLOT && type != ADDRESS_SLOT && type != POINTER) || (uint64_t)slot % sizeof *slot)
            continue;
        void *now = *slot;
        const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(entry->r_info)];
        const struct hook *hook = hook_for(now, !at_hooks);
        if (!hook && at_hooks && type == CALL_SLOT && !is_past_linker)
            hook = hook_for_unbound(object, symbol, names + symbol->st_name, now);
        if (hook)
            swap(object, slot, now, at_hooks ? hook->own : hook->real);
    }
}

static int point_those_of(loaded *object, size_t size, void *at_hooks)
{
    (void)size;
    const struct link_map map = map_of(object);
    const Elf64_Rela *calls = dynamic_table(&map, DT_JMPREL), *rest = dynamic_table(&map, DT_RELA);
    if (calls)
        point_listed(object, calls, calls + dynamic_value(&map, DT_PLTRELSZ) / sizeof *calls, at_hooks);
    if (rest) /* The first DT_RELACOUNT entries name no symbol. */
        point_listed(object, rest + dynamic_value(&map, DT_RELACOUNT), rest + dynamic_value(&map, DT_RELASZ) / sizeof *rest, at_hooks);
    is_past_linker |= object->dlpi_addr == getauxval(AT_BASE);
    return 0;
}

void point_slots(bool at_hooks)
{
    for (struct hook *hook = hooks; at_hooks && hook < hooks + COUNT(hooks); hook++) {
        hook->own = hook->own ?: own_function(hook->name);
        hook->real = hook->real ?: next_function(hook->name);
    }
    is_past_linker = false;
    dl_iterate_phdr(point_those_of, at_hooks ? hooks : NULL);
}
