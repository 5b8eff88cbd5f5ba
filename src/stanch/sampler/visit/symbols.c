/* Finds functions in the libraries that are loaded.
 *
 * The trap: dlsym would free an error message that the job may be about to read. And in a program
 * that is not position-independent, it gives a stub that leads back to our own hook. */
#include "visit.h"
#include <string.h>

bool has_address(const loaded *object, uint64_t address, unsigned flags)
{
    for (const Elf64_Phdr *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++)
        if (part->p_type == PT_LOAD && (part->p_flags & flags) && address - object->dlpi_addr - part->p_vaddr < part->p_memsz)
            return true;
    return false;
}

uint64_t dynamic_value(const loaded *object, long tag)
{
    for (const Elf64_Phdr *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++)
        for (const Elf64_Dyn *entry = (void *)(object->dlpi_addr + part->p_vaddr); part->p_type == PT_DYNAMIC && entry->d_tag; entry++)
            if (entry->d_tag == tag)
                return entry->d_un.d_val;
    return 0;
}

/* The linker has added the base to some entries, and not to others. */
const void *dynamic_table(const loaded *object, long tag)
{
    uint64_t value = dynamic_value(object, tag);
    return (void *)(value && value < object->dlpi_addr ? value + object->dlpi_addr : value);
}

static void *defined_in(const loaded *object, const char *name)
{
    enum { OLD_VERSION = 0x8000 };
    const struct { uint32_t buckets, first, filter_words, shift; } *table = dynamic_table(object, DT_GNU_HASH);
    if (!table || !table->buckets)
        return NULL;
    const Elf64_Sym *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);
    const uint16_t *versions = dynamic_table(object, DT_VERSYM);
    const uint32_t *buckets = (uint32_t *)((uint64_t *)(table + 1) + table->filter_words), *chain = buckets + table->buckets;
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = 33 * hash + *letter;
    for (uint32_t at = buckets[hash % table->buckets]; at; at = chain[at - table->first] & 1 ? 0 : at + 1)
        if (symbols[at].st_shndx && ELF64_ST_TYPE(symbols[at].st_info) == STT_FUNC &&
            !(versions && versions[at] & OLD_VERSION) && !strcmp(names + symbols[at].st_name, name))
            return (void *)(object->dlpi_addr + symbols[at].st_value);
    return NULL;
}

struct search {
    const char *name;
    bool wants_own;
    void *found;
};

static int search_in(loaded *object, size_t size, void *data)
{
    (void)size;
    struct search *search = data;
    bool is_own = has_address(object, (uint64_t)search_in, PF_X);
    bool is_earlier_visitor = !is_own && defined_in(object, "stanch_enter");
    if (is_own == search->wants_own && !is_earlier_visitor)
        search->found = defined_in(object, search->name);
    return search->found != NULL;
}

static void *function_named(const char *name, bool wants_own)
{
    struct search search = {name, wants_own, NULL};
    dl_iterate_phdr(search_in, &search);
    return search.found;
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
