/* A shadow is a sparse array of bytes, in which the copy marks objects without writing to them.
 * A write would give the copy a page of its own, and in the end a second heap. */
#include "python_api.h"
#include <sys/mman.h>
#include <sys/syscall.h>

struct shadow_chunk shadow_chunk(struct shadow *shadow, uint64_t key)
{
    size_t at = mix(key) >> 32;
    for (size_t tries = 0; tries < COUNT(shadow->chunks); tries++, at++) {
        struct shadow_chunk *chunk = &shadow->chunks[at % COUNT(shadow->chunks)];
        if (!chunk->key) {
            long bytes = syscall(SYS_mmap, 0l, SHADOW_CHUNK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0l);
            *chunk = (struct shadow_chunk){key, need(bytes == -1 ? NULL : (uint8_t *)bytes)};
        }
        if (LIKELY(chunk->key == key))
            return *chunk;
    }
    return (struct shadow_chunk){0, need(NULL)};
}

void clear_shadow(struct shadow *shadow)
{
    shadow->last.key = 0;
    for (struct shadow_chunk *chunk = shadow->chunks; chunk < shadow->chunks + COUNT(shadow->chunks); chunk++)
        if (chunk->key) {
            syscall(SYS_munmap, chunk->bytes, SHADOW_CHUNK);
            *chunk = (struct shadow_chunk){0};
        }
}
