/* Takes the dynamic linker's two locks, or else neither. It never waits, since their holder may be
 * waiting for the GIL. The trampoline includes this file too, so it calls nothing by name. */
#pragma once
#include "../tables.h"
#include <stdbool.h>

struct loader {
    const uint64_t *locks;
    int (*try_lock)(void *), (*unlock)(void *);
};

static inline void release_loader(const struct loader *loader, int count)
{
    while (count--)
        loader->unlock((void *)loader->locks[count]);
}

static inline bool take_loader(const struct loader *loader)
{
    enum { DEPTH_WORD = 1 }; /* The locks are recursive, and this thread may be inside the linker. */
    for (int index = 0; index < LOADER_LOCKS; index++) {
        unsigned *lock = (unsigned *)loader->locks[index];
        bool is_taken = !loader->try_lock(lock);
        if (!is_taken || lock[DEPTH_WORD] > 1) {
            release_loader(loader, index + is_taken);
            return false;
        }
    }
    return true;
}
