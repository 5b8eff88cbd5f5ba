/* Follows the job into the programs and threads that it starts.
 *
 * A Python process has the sampler taken out of its LD_PRELOAD, so that it sees the
 * environment it was given (Ray picks an allocator by that variable). Every exec puts
 * it back. These hooks run after vfork, so they use only the stack. */
#include "../sampler.h"
#include <dlfcn.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD="
enum { MAX_VARIABLES = 4096, MAX_TEXT_ON_STACK = 16384 };

typedef int exec_function(const char *, char *const[], char *const[]);
typedef int spawn_function(pid_t *, const char *, const posix_spawn_file_actions_t *,
                           const posix_spawnattr_t *, char *const[], char *const[]);

static const char *own_path = ""; /* An attached sampler has none, and changes no environment. */
static bool hidden;
static exec_function *next_execve, *next_execvpe;
static spawn_function *next_spawn, *next_spawnp;
static int (*next_system)(const char *);
static FILE *(*next_popen)(const char *, const char *);
static int (*next_pthread_create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

/* Other libraries' constructors may get here before ours has run. */
void find_next_launchers(void)
{
    if (next_pthread_create)
        return;
    next_execve = next_function("execve");
    next_execvpe = next_function("execvpe");
    next_spawn = next_function("posix_spawn");
    next_spawnp = next_function("posix_spawnp");
    next_system = next_function("system");
    next_popen = next_function("popen");
    next_pthread_create = next_function("pthread_create");
}

void start_following(bool hide_preload)
{
    Dl_info self;
    if (!dladdr(start_following, &self))
        return;
    own_path = self.dli_fname;
    const char *value = getenv("LD_PRELOAD");
    size_t length = strlen(own_path);
    if (!hide_preload || !value || strncmp(value, own_path, length))
        return;
    if (value[length])
        setenv("LD_PRELOAD", value + length + 1, 1);
    else
        unsetenv("LD_PRELOAD");
    hidden = true;
}

struct launch {
    exec_function *exec;
    spawn_function *spawn;
    pid_t *pid;
    const char *program;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
    char *const *arguments;
};

static int launch_as_given(struct launch call, char *const environment[])
{
    if (call.exec)
        return call.exec(call.program, call.arguments, environment);
    return call.spawn(call.pid, call.program, call.actions, call.attributes, call.arguments,
                      environment);
}

/* Returns whether the list starts with a sampler, or with AddressSanitizer, which must be first. */
static bool must_stay_first(const char *preload)
{
    static const char *const names[] = {"libstanch", "libasan.", "libclang_rt.asan"};
    for (size_t index = 0; index < COUNT(names); index++)
        if (memmem(preload, strcspn(preload, ": "), names[index], strlen(names[index])))
            return true;
    return false;
}

static int launch(struct launch call, char *const environment[])
{
    note_event(KIND_PROCESS, 0);
    if (call.exec) /* The next program would never reap the copy. */
        end_copy();
    size_t count = 0, place = SIZE_MAX;
    for (; environment && environment[count]; count++)
        if (!strncmp(environment[count], PRELOAD, strlen(PRELOAD)))
            place = count;
    const char *theirs = place < count ? environment[place] + strlen(PRELOAD) : NULL;
    size_t size = strlen(PRELOAD) + strlen(own_path) + (theirs ? strlen(theirs) : 0) + 2;
    if ((theirs && must_stay_first(theirs)) || count > MAX_VARIABLES || size > MAX_TEXT_ON_STACK || access(own_path, R_OK))
        return launch_as_given(call, environment);

    char entry[size], *changed[count + 2], *end = stpcpy(stpcpy(entry, PRELOAD), own_path);
    if (theirs)
        stpcpy(stpcpy(end, ":"), theirs);
    for (size_t index = 0; index < count; index++)
        changed[index] = environment[index];
    changed[count] = changed[count + 1] = NULL;
    changed[theirs ? place : count] = entry;
    return launch_as_given(call, changed);
}

EXPORT int execve(const char *path, char *const arguments[], char *const environment[])
{
    find_next_launchers();
    return launch((struct launch){next_execve, .program = path, .arguments = arguments}, environment);
}

EXPORT int execvpe(const char *file, char *const arguments[], char *const environment[])
{
    find_next_launchers();
    return launch((struct launch){next_execvpe, .program = file, .arguments = arguments}, environment);
}

EXPORT int execv(const char *path, char *const arguments[]) { return execve(path, arguments, environ); }
EXPORT int execvp(const char *file, char *const arguments[]) { return execvpe(file, arguments, environ); }

EXPORT int posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                       const posix_spawnattr_t *attributes, char *const arguments[],
                       char *const environment[])
{
    find_next_launchers();
    return launch((struct launch){NULL, next_spawn, pid, path, actions, attributes, arguments},
                  environment);
}

EXPORT int posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                        const posix_spawnattr_t *attributes, char *const arguments[],
                        char *const environment[])
{
    find_next_launchers();
    return launch((struct launch){NULL, next_spawnp, pid, file, actions, attributes, arguments},
                  environment);
}

/* Returns the command with an export of LD_PRELOAD before it, or NULL to leave it as it is. system
 * and popen start their shell inside libc, where the hooks cannot reach. */
static char *with_export(const char *command)
{
    char *changed;
    find_next_launchers();
    note_event(KIND_PROCESS, 0);
    if (!hidden || !command || strlen(command) > MAX_TEXT_ON_STACK || strchr(own_path, '\'') ||
        access(own_path, R_OK))
        return NULL;
    const char *form = "export LD_PRELOAD='%s'\"${LD_PRELOAD+:$LD_PRELOAD}\"; %s";
    return asprintf(&changed, form, own_path, command) < 0 ? NULL : changed;
}

EXPORT int system(const char *command)
{
    char *changed = with_export(command);
    int status = next_system(changed ? changed : command);
    free(changed);
    return status;
}

EXPORT FILE *popen(const char *command, const char *mode)
{
    char *changed = with_export(command);
    FILE *pipe = next_popen(changed ? changed : command, mode);
    free(changed);
    return pipe;
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*body)(void *), void *argument)
{
    find_next_launchers();
    note_event(KIND_THREAD, 0);
    return next_pthread_create(thread, attributes, body, argument);
}
