/* Reads this thread's Python stack, with or without the GIL.
 *
 * The trap: every offset here is private to one CPython version. They are checked
 * against the interpreter's own type objects at start, and the first walks ask the
 * kernel whether each pointer is mapped. A mismatch ends sampling. */
#include "../sampler.h"
#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>

enum { OB_TYPE = 8, TP_BASICSIZE = 32, TP_MEMBERS = 240, STR_LENGTH = 16, STR_STATE = 32 };
enum { MAX_WALK = 400, LIBRARY_FRAMES = 3, CAREFUL_WALKS = 4, OWNED_BY_C_STACK = 3 };

static const struct layout {
    int minor;
    int thread_frame, cframe_frame; /* cframe_frame is -1 if there is no cframe. */
    int frame_back, frame_code, frame_position, frame_owner;
    int code_file, code_name, code_first_line, code_instructions;
    int ascii_data, unicode_data;
} layouts[] = {
    {7, 24, -1, 24, 32, 104, 0, 96, 104, 36, 0, 48, 72},
    {8, 24, -1, 24, 32, 104, 0, 104, 112, 40, 0, 48, 72},
    {9, 24, -1, 24, 32, 104, 0, 104, 112, 40, 0, 48, 72},
    {10, 24, -1, 24, 32, 96, 0, 104, 112, 40, 0, 48, 72},
    {11, 56, 8, 48, 32, 56, 0, 112, 120, 72, 184, 48, 72},
    {12, 56, 0, 8, 0, 56, 70, 112, 120, 68, 192, 40, 56},
    {13, 72, -1, 8, 0, 56, 70, 112, 120, 68, 200, 40, 56},
    {14, 72, -1, 8, 0, 56, 74, 112, 120, 68, 208, 40, 56},
    {15, 72, -1, 8, 0, 56, 74, 112, 120, 68, 208, 40, 56},
};

enum origin { FROM_USER, FROM_LIBRARY, FROM_IMPORT };

/* A dead code object's address may be reused, so a cached entry is checked by its fields. */
struct known_code {
    void *code, *file, *name;
    int first_line;
    enum origin origin;
    enum role role;
    uint32_t serial;
    bool knew_job, is_module;
};

struct known_line {
    uint32_t serial;
    int key;
    uint16_t frame;
};

static struct layout layout;
static void *(*this_thread)(void);
static int (*line_at)(void *, int), (*is_finalizing)(void);
static void *code_type, *str_type;
static int careful_walks = CAREFUL_WALKS;
static struct known_code known_codes[1 << 11];
static struct known_line known_lines[1 << 12];
static uint16_t last_user_frames[STACK_DEPTH];

static bool has_member(const char *name, int offset)
{
    struct member { const char *name; int type; long offset; int flags; const char *doc; };
    for (struct member *member = FIELD(void *, code_type, TP_MEMBERS); member->name; member++)
        if (!strcmp(member->name, name))
            return member->offset == offset;
    return false;
}

bool start_stack_reader(int minor_version)
{
    for (size_t index = 0; index < COUNT(layouts); index++)
        if (layouts[index].minor == minor_version)
            layout = layouts[index];
    this_thread = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    line_at = dlsym(RTLD_DEFAULT, "PyCode_Addr2Line");
    is_finalizing = dlsym(RTLD_DEFAULT, minor_version < 13 ? "_Py_IsFinalizing" : "Py_IsFinalizing");
    code_type = dlsym(RTLD_DEFAULT, "PyCode_Type");
    str_type = dlsym(RTLD_DEFAULT, "PyUnicode_Type");
    void *object_type = dlsym(RTLD_DEFAULT, "PyBaseObject_Type");
    if (!layout.minor || !this_thread || !line_at || !is_finalizing || !code_type || !str_type)
        return false;
    /* Free-threaded and reference-tracing builds have a longer object header. */
    if (!object_type || FIELD(long, object_type, TP_BASICSIZE) != 16)
        return false;
    if (layout.code_instructions && FIELD(long, code_type, TP_BASICSIZE) != layout.code_instructions)
        return false;
    return has_member("co_filename", layout.code_file) && has_member("co_name", layout.code_name) &&
           has_member("co_firstlineno", layout.code_first_line);
}

static bool readable(void *pointer)
{
    unsigned char resident;
    if (!pointer || !careful_walks)
        return pointer;
    if (!mincore((void *)((uint64_t)pointer & -PAGE), 1, &resident))
        return true;
    tables.status = STATUS_UNKNOWN_PYTHON;
    recording = false;
    return false;
}

static char *put_utf8(char *out, uint32_t point)
{
    /* The second range is of undecodable bytes. */
    if (point < 0x80 || (point >= 0xDC80 && point <= 0xDCFF)) {
        *out++ = (char)point;
        return out;
    }
    int tail = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    *out++ = (char)(0xFF80 >> tail | point >> 6 * tail);
    while (tail--)
        *out++ = (char)(0x80 | (point >> 6 * tail & 0x3F));
    return out;
}

/* Returns a Python string as UTF-8. The result is valid until the next call. */
static const char *text_of(char *string)
{
    static char buffer[PATH_MAX];
    enum { COMPACT = 0x20, ASCII = 0x40 };
    if (!string || FIELD(void *, string, OB_TYPE) != str_type)
        return "<unknown>";
    uint8_t state = FIELD(uint8_t, string, STR_STATE), width = state >> 2 & 7;
    if (!(state & COMPACT))
        return "<unknown>";
    if (state & ASCII)
        return string + layout.ascii_data;
    char *out = buffer;
    for (long at = 0; at < FIELD(long, string, STR_LENGTH) && out < buffer + PATH_MAX - 5; at++) {
        uint32_t point = 0;
        memcpy(&point, string + layout.unicode_data + at * width, width);
        out = put_utf8(out, point);
    }
    *out = 0;
    return buffer;
}

static bool is_of_job_package(const char *file)
{
    const char *inside = strstr(file, "-packages/");
    if (!inside)
        return false;
    inside += strlen("-packages/");
    size_t length = strcspn(inside, "/.");
    if (inside[length] != '/' && strcmp(inside + length, ".py"))
        return false;
    for (const char *name = tables.job_packages; *name; name += strlen(name) + 1)
        if (strlen(name) == length && !strncmp(name, inside, length))
            return true;
    return false;
}

static bool is_console_script(const char *file)
{
    const char *slash = strrchr(file, '/');
    return *tables.console_script && !strcmp(slash ? slash + 1 : file, tables.console_script);
}

/* probe/origin.py draws the same line between the user's files and the rest. */
static enum origin origin_of(const char *file)
{
    if (!strncmp(file, "<frozen importlib", 17))
        return FROM_IMPORT;
    if (tables.knows_job && (is_of_job_package(file) || is_console_script(file)))
        return is_console_script(file) ? FROM_LIBRARY : FROM_USER;
    if (!strncmp(file, "<ipython-input-", 15) || !strncmp(file, "<timed e", 8))
        return FROM_USER;
    if (file[0] == '<' || strstr(file, "-packages/") || strstr(file, "/lib/python3") ||
        strstr(file, "/lib64/python3") || strstr(file, "/__autograph_generated_"))
        return FROM_LIBRARY;
    size_t length = strlen(file);
    bool is_cython = length > 4 && (!strcmp(file + length - 4, ".pyx") || !strcmp(file + length - 4, ".pxi"));
    return is_cython ? FROM_LIBRARY : FROM_USER;
}

/* Returns the frame's id, or 0 if the file is not the user's. The caller must hold the lock. */
uint16_t name_user_line(const char *file, const char *function, int line)
{
    if (origin_of(file) != FROM_USER)
        return 0;
    return intern_frame((struct frame){intern_text(file), intern_text(function), line, true});
}

static struct known_code *know_code(void *code)
{
    static uint32_t serial;
    void *file = FIELD(void *, code, layout.code_file), *name = FIELD(void *, code, layout.code_name);
    int first_line = FIELD(int, code, layout.code_first_line);
    bool knows_job = tables.knows_job;
    struct known_code *known = &known_codes[(mix((uint64_t)code) >> 32) % COUNT(known_codes)];
    if (known->code != code || known->file != file || known->name != name ||
        known->first_line != first_line || known->knew_job != knows_job) {
        char function[32] = {0};
        strncpy(function, text_of(name), sizeof function - 1);
        const char *path = text_of(file);
        *known = (struct known_code){code, file, name, first_line, origin_of(path),
                                     role_of_code(path, function), ++serial, knows_job, !strcmp(function, "<module>")};
        if (!runs_cells && (strstr(path, "/IPython/core/") || strstr(path, "/ipykernel")))
            runs_cells = has_unread_cells = true;
    }
    return known;
}

static void *code_of(void *frame) { return (void *)(FIELD(uint64_t, frame, layout.frame_code) & ~3ull); }

static uint16_t name_frame(void *frame)
{
    struct known_code *known = know_code(code_of(frame));
    int position = layout.code_instructions
        ? FIELD(char *, frame, layout.frame_position) - ((char *)known->code + layout.code_instructions)
        : FIELD(int, frame, layout.frame_position) * (layout.minor == 10 ? 2 : 1);
    /* Each statement of a cell is a module, with the same fields and often the same address. */
    int key = known->is_module && position >= 0 ? line_at(known->code, position) : position;
    uint64_t hash = mix((uint64_t)known->serial << 32 | (uint32_t)key) >> 32;
    struct known_line *cached = &known_lines[hash % COUNT(known_lines)];
    if (cached->serial != known->serial || cached->key != key) {
        int line = position < 0 ? 0 : line_at(known->code, position);
        struct frame named = {.line = line > 0 ? line : known->first_line,
                              .is_user = known->origin == FROM_USER};
        named.file = intern_text(text_of(known->file));
        named.function = intern_text(text_of(known->name));
        *cached = (struct known_line){known->serial, key, intern_frame(named)};
    }
    return cached->frame;
}

static void *innermost_frame(void)
{
    void *thread = is_finalizing() ? NULL : this_thread();
    void *frame = thread ? FIELD(void *, thread, layout.thread_frame) : NULL;
    if (layout.cframe_frame < 0)
        return frame;
    return readable(frame) ? FIELD(void *, frame, layout.cframe_frame) : NULL;
}

long stack_depth(void)
{
    long depth = 0;
    for (void *frame = innermost_frame(); frame; frame = FIELD(void *, frame, layout.frame_back))
        depth++;
    return depth;
}

/* Records the user's frames, or else the innermost few, and returns the role. The caller must hold
 * the lock. User code that PyTorch calls takes a role from its caller only in a forward pass. */
enum role read_stack(struct sample *sample)
{
    void *library[LIBRARY_FRAMES], *frame = innermost_frame();
    int users = 0, libraries = 0;
    enum role role = ROLE_NONE;
    for (int walked = 0; walked < MAX_WALK && users < STACK_DEPTH && readable(frame);
         walked++, frame = FIELD(void *, frame, layout.frame_back)) {
        if (layout.frame_owner && FIELD(char, frame, layout.frame_owner) >= OWNED_BY_C_STACK)
            continue;
        void *code = code_of(frame);
        if (!readable(code) || FIELD(void *, code, OB_TYPE) != code_type)
            break;
        if (layout.minor >= 13 && !FIELD(int, code, layout.code_first_line))
            continue; /* This frame is the shim that finishes a call to __init__. */
        const struct known_code *known = know_code(code);
        enum origin origin = known->origin;
        if (!role && (!users || known->role == ROLE_ACTIVATIONS))
            role = known->role;
        if (origin == FROM_USER) {
            sample->frames[users++] = name_frame(frame);
        } else if (origin == FROM_IMPORT && !users) {
            sample->flags = STACK_IMPORT;
            break;
        } else if (libraries < LIBRARY_FRAMES) {
            library[libraries++] = frame;
        }
    }
    if (careful_walks && (users || libraries || sample->flags))
        careful_walks--;

    if (users || sample->flags) {
        memcpy(last_user_frames, sample->frames, sizeof last_user_frames);
    } else if (libraries) {
        for (int depth = 0; depth < libraries; depth++)
            sample->frames[depth] = name_frame(library[depth]);
    } else {
        memcpy(sample->frames, last_user_frames, sizeof last_user_frames);
        sample->flags = STACK_HINT;
    }
    return role;
}
