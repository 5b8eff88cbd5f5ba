/* Names the shared library that asked for memory.
 * Only _dl_find_object (glibc 2.35) does this without a lock; before it, names are lost. */
#include "../sampler.h"
#include <dlfcn.h>
#include <string.h>

struct found_object {
    uint64_t flags;
    void *start, *end;
    struct link_map *map;
    uint64_t rest[16];
};

static int (*find_object)(void *, struct found_object *);

void start_libraries(void) { find_object = dlsym(RTLD_DEFAULT, "_dl_find_object"); }

const char *library_at(void *code)
{
    struct found_object found;
    if (!find_object || find_object(code, &found) || !found.map)
        return NULL;
    const char *slash = strrchr(found.map->l_name, '/');
    return slash ? slash + 1 : "python";
}

static bool is_cxx_runtime(const char *library) { return !strncmp(library, "libstdc++", 9); }

/* Returns the library of the caller. If that is C++'s operator new, the stack just above is searched
 * for the return address of the real caller. */
const char *calling_library(void *caller, void **stack)
{
    enum { WORDS_SEARCHED = 12 };
    const char *library = library_at(caller);
    if (!library || !is_cxx_runtime(library))
        return library;
    bool above_caller = false;
    for (int word = 0; word < WORDS_SEARCHED; word++) {
        /* Arm may sign an address in its top bits. */
        void *code = (void *)((uint64_t)stack[word] << 16 >> 16);
        const char *other = above_caller ? library_at(code) : NULL;
        if (other && !is_cxx_runtime(other))
            return other;
        above_caller |= code == caller;
    }
    return library;
}
