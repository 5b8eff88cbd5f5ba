/* Finds functions in the libraries that are loaded.
 *
 * The trap: dlsym would free an error message that the job may be about to read. And in a program
 * that is not position-independent, it gives a stub that leads back to our own hook. */
#include "attach.h"

bool has_address(const loaded *object, uint64_t address, unsigned flags)
{
    for (const Elf64_Phdr *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++)
        if (part->p_type == PT_LOAD && (part->p_flags & flags) && address - object->dlpi_addr - part->p_vaddr < part->p_memsz)
            return true;
    return false;
}

static void *function_named(const char *name, bool wants_own)
{
    void *found = NULL;
    for (const struct link_map *map = _r_debug.r_map; map && !found; map = map->l_next) {
        bool is_own = map->l_ld == _DYNAMIC, is_earlier_library = !is_own && defined_in(map, "stanch_enter");
        if (is_own == wants_own && !is_earlier_library)
            found = defined_in(map, name);
    }
    return found;
}

void *next_function(const char *name) { return function_named(name, false); }
void *own_function(const char *name) { return function_named(name, true); }

static int has_both(loaded *object, size_t size, void *pair)
{
    (void)size;
    return has_address(object, ((uint64_t *)pair)[0], PF_X) && has_address(object, ((uint64_t *)pair)[1], PF_X);
}

bool are_in_one_object(void *first, void *second) { return dl_iterate_phdr(has_both, (void *[]){first, second}); }

static int read_count(loaded *object, size_t size, void *count)
{
    (void)size;
    *(uint64_t *)count = object->dlpi_adds;
    return 1;
}

uint64_t libraries_loaded(void)
{
    uint64_t count = 0;
    dl_iterate_phdr(read_count, &count);
    return count;
}
