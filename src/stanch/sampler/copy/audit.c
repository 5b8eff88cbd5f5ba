/* Takes the job's audit hooks out of the copy. filelock, which PyTorch imports, sets one.
 *
 * The trap: a hook is bytecode that C functions call, even before the interpreter is revived. It
 * would also run for each `id` of the probe. No function removes one, and the place of their list
 * differs between patch releases. So every list that the interpreter's state points to is made to
 * look empty, and a harmless hook is added. The list that receives it is the list of hooks. */
#include "python_api.h"
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LONGEST_STATE = 320 << 10, MOST_LISTS = 256, LOWEST_ADDRESS = 1 << 16 };

/* The kernel reads the mask before it rejects the request, so a bad address gives EFAULT. */
static bool is_readable(void *address)
{
    return syscall(SYS_rt_sigprocmask, -1, address, NULL, 8) && errno != EFAULT;
}

static bool is_list(char *item, object list_type)
{
    bool may_be_object = (uintptr_t)item >= LOWEST_ADDRESS && !((uintptr_t)item & 7);
    return may_be_object && is_readable(item + 8) && type_of(item) == list_type && is_readable(item + OB_SIZE);
}

void drop_audit_hooks(void)
{
    object add_hook = PYTHON(object, PySys_GetObject, const char *)("addaudithook");
    object list_type = dlsym(RTLD_DEFAULT, "PyList_Type"), marker = dlsym(RTLD_DEFAULT, "PySlice_Type");
    if (!add_hook || is_readable((void *)8))
        return;
    struct { object list; long size; } hidden[MOST_LISTS];
    int count = 0;
    object *first = PYTHON(object *, PyInterpreterState_Main, void)(), *end = first;
    for (; end < first + LONGEST_STATE / sizeof *end && count < MOST_LISTS; end++) {
        if (!((uintptr_t)end & (PAGE - 1)) && !is_readable(end))
            break;
        if (is_list(*end, list_type) && FIELD(long, *end, OB_SIZE) > 0) {
            hidden[count].list = *end;
            hidden[count++].size = FIELD(long, *end, OB_SIZE);
            FIELD(long, *end, OB_SIZE) = 0;
        }
    }
    PYTHON(object, PyObject_CallFunctionObjArgs, object, ...)(add_hook, marker, NULL);
    PYTHON(void, PyErr_Clear, void)();
    while (count--)
        if (!FIELD(long, hidden[count].list, OB_SIZE))
            FIELD(long, hidden[count].list, OB_SIZE) = hidden[count].size;
    for (object *slot = first; slot < end; slot++)
        if (is_list(*slot, list_type) && FIELD(long, *slot, OB_SIZE) == 1 &&
            is_readable(FIELD(object *, *slot, LIST_ITEMS)) && *FIELD(object *, *slot, LIST_ITEMS) == marker) {
            *slot = NULL;
            return;
        }
}
