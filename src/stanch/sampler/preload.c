/* Starts the sampler under `stanch run`, where the dynamic linker has put the hooks in place. */
#include "sampler.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>

const bool is_attach_library = false;

void *next_function(const char *name)
{
    /* With a tail call, dlsym would search from our caller's library. */
    void *volatile found = dlsym(RTLD_NEXT, name);
    return found;
}

void maintain_attachment(void) {}

bool open_channel(void)
{
    /* If the doctor is gone and its pid reused, the path leads to some other file. The seals reveal
     * that, since only a memfd has them. */
    return open(tables.request_path, O_RDONLY | O_NOCTTY | O_NONBLOCK) == REQUEST_FD &&
           fcntl(REQUEST_FD, F_GET_SEALS) > F_SEAL_SEAL && open(tables.reply_path, O_WRONLY | O_APPEND) == REPLY_FD;
}

__attribute__((constructor)) static void start(void)
{
    int error = errno;
    find_next_functions();
    bool is_python = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    start_following(is_python);
    restore_ray_hook();
    enum status status = is_python && !hooks_are_in_use() ? STATUS_BYPASSED : prepare_sampling();
    if (status == STATUS_SAMPLING && !hook_pymalloc())
        status = STATUS_UNKNOWN_PYTHON;
    if (status == STATUS_SAMPLING)
        offer_ray_hook();
    tables.status = status;
    recording = status == STATUS_SAMPLING;
    dlerror();
    errno = error;
}
