/* Gives Ray a runtime-environment hook, when the doctor has seen a cluster on this machine.
 *
 * The trap: ray.init fails if it cannot import its hook, and jobs often replace PYTHONPATH.
 * So the hook is a built-in module, and the variable names it only in a process that has it. */
#include "../sampler.h"
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#define HOOK "RAY_RUNTIME_ENV_HOOK"
#define THEIR_HOOK "STANCH_RAY_THEIR_HOOK"
#define MODULE "_stanch_ray"

static const char source[] =
    "import importlib, os\n"
    "def hook(runtime_env):\n"
    "    module, _, name = os.environ.get('" THEIR_HOOK "', '').rpartition('.')\n"
    "    if module:\n"
    "        runtime_env = getattr(importlib.import_module(module), name)(runtime_env)\n"
    "    try:\n"
    "        names = {'__name__': __name__, '__file__': os.environ['STANCH_RAY']}\n"
    "        with open(names['__file__'], 'rb') as file:\n"
    "            exec(file.read(), names)\n"
    "        return names['add_sampler'](runtime_env)\n"
    "    except Exception:\n"
    "        return runtime_env\n";

#define PYTHON(result, name, ...) ((result(*)(__VA_ARGS__))dlsym(RTLD_DEFAULT, #name))

static void *make_module(void)
{
    enum { STABLE_ABI = 3, FILE_INPUT = 257 };
    static struct {
        long references;
        void *head[4];
        const char *name, *doc;
        long state_size;
        void *rest[5];
    } definition = {.references = 1l << 30, .name = MODULE, .state_size = -1};

    void *module = PYTHON(void *, PyModule_Create2, void *, int)(&definition, STABLE_ABI);
    void *names = module ? PYTHON(void *, PyModule_GetDict, void *)(module) : NULL;
    if (!names || PYTHON(int, PyDict_SetItemString, void *, const char *, void *)(
                      names, "__builtins__", PYTHON(void *, PyEval_GetBuiltins, void)()))
        return NULL;
    return PYTHON(void *, PyRun_StringFlags, const char *, int, void *, void *, void *)(
               source, FILE_INPUT, names, names, NULL) ? module : NULL;
}

/* Undoes a parent's setting of the hook, which must not reach a program that lacks the module. */
void restore_ray_hook(void)
{
    const char *hook = getenv(HOOK), *theirs = getenv(THEIR_HOOK);
    if (hook && !strcmp(hook, MODULE ".hook"))
        theirs ? setenv(HOOK, theirs, 1) : unsetenv(HOOK);
    unsetenv(THEIR_HOOK);
}

void offer_ray_hook(void)
{
    int (*add_builtin)(const char *, void *(*)(void)) = dlsym(RTLD_DEFAULT, "PyImport_AppendInittab");
    if (!getenv("STANCH_RAY") || !add_builtin || add_builtin(MODULE, make_module))
        return;
    const char *theirs = getenv(HOOK);
    if (!theirs || !setenv(THEIR_HOOK, theirs, 1))
        setenv(HOOK, MODULE ".hook", 1);
}
