/* Finds a function in a library that is loaded. Unlike dlsym, it takes no lock. */
#include "../sampler.h"
#include <string.h>

uint64_t dynamic_value(const struct link_map *map, long tag)
{
    for (const Elf64_Dyn *entry = map->l_ld; entry && entry->d_tag; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The dynamic linker has added the base address to some entries, and not to others. */
const void *dynamic_table(const struct link_map *map, long tag)
{
    uint64_t value = dynamic_value(map, tag);
    return (void *)(value && value < map->l_addr ? value + map->l_addr : value);
}

void *defined_in(const struct link_map *map, const char *name)
{
    enum { OLD_VERSION = 0x8000 };
    const struct { uint32_t buckets, first, filter_words, shift; } *table = dynamic_table(map, DT_GNU_HASH);
    if (!table || !table->buckets)
        return NULL;
    const Elf64_Sym *symbols = dynamic_table(map, DT_SYMTAB);
    const char *names = dynamic_table(map, DT_STRTAB);
    const uint16_t *versions = dynamic_table(map, DT_VERSYM);
    const uint32_t *buckets = (uint32_t *)((uint64_t *)(table + 1) + table->filter_words), *chain = buckets + table->buckets;
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = 33 * hash + *letter;
    for (uint32_t at = buckets[hash % table->buckets]; at; at = chain[at - table->first] & 1 ? 0 : at + 1)
        if (symbols[at].st_shndx && ELF64_ST_TYPE(symbols[at].st_info) == STT_FUNC &&
            !(versions && versions[at] & OLD_VERSION) && !strcmp(names + symbols[at].st_name, name))
            return (void *)(map->l_addr + symbols[at].st_value);
    return NULL;
}
