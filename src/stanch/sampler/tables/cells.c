/* Copies each cell of a notebook into the tables, since its text and its number are in no file.
 *
 * The interpreter calls this between two bytecodes. It looks only into dictionaries, so none of
 * IPython's code runs, and what a later IPython has moved is simply not found. */
#include "../copy/python_api.h"
#include <string.h>

enum { LONGEST_CELL = 1 << 16, KNOWN_BITS = 15, MAX_PROBES = 32, CACHED_LINES = 2 };

bool runs_cells, has_unread_cells;
static bool is_waiting;
static struct cell cells[MAX_CELLS];
static uint64_t known[1 << KNOWN_BITS];

static struct {
    int (*call_later)(int (*)(void *), void *), (*next_item)(object, long *, object *, object *);
    object (*modules)(void), (*item)(object, const char *), (*attribute)(object, const char *);
    object (*of_tuple)(object, long), (*of_list)(object, long);
    const char *(*as_utf8)(object);
    long (*as_long)(object);
    void (*clear_error)(void), (*release)(object);
    int (*is_running)(void); /* It returns 0 once Python has begun to clear its modules. */
} python;

void start_reading_cells(void)
{
    python = (__typeof__(python)){
        dlsym(RTLD_DEFAULT, "Py_AddPendingCall"),      dlsym(RTLD_DEFAULT, "PyDict_Next"),
        dlsym(RTLD_DEFAULT, "PyImport_GetModuleDict"), dlsym(RTLD_DEFAULT, "PyDict_GetItemString"),
        dlsym(RTLD_DEFAULT, "PyObject_GetAttrString"), dlsym(RTLD_DEFAULT, "PyTuple_GetItem"),
        dlsym(RTLD_DEFAULT, "PyList_GetItem"),         dlsym(RTLD_DEFAULT, "PyUnicode_AsUTF8"),
        dlsym(RTLD_DEFAULT, "PyLong_AsLong"),          dlsym(RTLD_DEFAULT, "PyErr_Clear"),
        dlsym(RTLD_DEFAULT, "Py_DecRef"),              dlsym(RTLD_DEFAULT, "Py_IsInitialized"),
    };
    tables.cells = cells;
}

static object only(unsigned long kind, object item)
{
    return item && FIELD(unsigned long, type_of(item), TP_FLAGS) & kind ? item : NULL;
}

/* Returns a borrowed reference, so use it only for a plain attribute that its owner keeps alive. */
static object part_of(object owner, const char *name)
{
    object part = owner ? python.attribute(owner, name) : NULL;
    python.release(part);
    python.clear_error();
    return part;
}

static bool is_new(const char *file, long number)
{
    uint64_t key = mix(hash_text(file) + number) | 1;
    for (int probe = 0; probe < MAX_PROBES; probe++) {
        uint64_t *slot = &known[((key >> (64 - KNOWN_BITS)) + probe) % COUNT(known)];
        if (!*slot || *slot == key)
            return __atomic_exchange_n(slot, key, __ATOMIC_RELAXED) != key;
    }
    return false;
}

static const char *text_in(object entry)
{
    static char text[LONGEST_CELL];
    object lines = only(IS_TUPLE, entry) ? only(IS_LIST, python.of_tuple(entry, CACHED_LINES)) : NULL;
    char *end = text;
    for (long at = 0; lines && at < FIELD(long, lines, OB_SIZE); at++) {
        const char *line = python.as_utf8(python.of_list(lines, at)) ?: "\n";
        if (end + strlen(line) >= text + sizeof text)
            break;
        end = stpcpy(end, line);
    }
    *end = 0;
    python.clear_error();
    return text;
}

/* A cell's text is kept only while the table is under half full, to leave room for names. */
static void note_cell(const char *file, long number, const char *text)
{
    if (!lock())
        return;
    uint32_t kept = tables.text_used < MAX_TEXT / 2 ? intern_text(text) : 0;
    cells[tables.cells_seen % MAX_CELLS] = (struct cell){now_ms(), intern_text(file), kept, kept ? strlen(text) : 0, number};
    __atomic_store_n(&tables.cells_seen, tables.cells_seen + 1, __ATOMIC_RELEASE);
    unlock();
}

static int read_cells(void *unused)
{
    (void)unused;
    is_waiting = false;
    if (!recording || !python.is_running())
        return 0;
    object modules = python.modules(), linecache = python.item(modules, "linecache");
    object shells = part_of(python.item(modules, "IPython.core.interactiveshell"), "InteractiveShell");
    object numbers = part_of(part_of(part_of(shells, "_instance"), "compile"), "_filename_map");
    /* Before IPython 8 there are no numbers, but the cells have a cache of their own. */
    object all = only(IS_DICT, numbers ?: part_of(linecache, "_ipython_cache"));
    object cache = only(IS_DICT, part_of(linecache, "cache")), name, value;
    for (long at = 0; all && cache && python.next_item(all, &at, &name, &value);) {
        const char *file = only(IS_STR, name) ? python.as_utf8(name) : NULL;
        long number = only(IS_INT, value) ? python.as_long(value) : 0;
        python.clear_error();
        if (file && is_new(file, number))
            note_cell(file, number, text_in(python.item(cache, file)));
    }
    return 0;
}

void read_cells_soon(void)
{
    has_unread_cells = false;
    if (recording && !is_waiting && python.is_running())
        is_waiting = !python.call_later(read_cells, NULL);
}
