/* The sampler's tables, which the doctor and the probe read. They are ordinary private memory
 * of the job. The build describes this file in tables.json, and Python takes every offset and
 * constant from there. Change TABLES_MAGIC with any layout, since one job may meet two releases. */
#pragma once
#include <stdint.h>

#define TABLES_MAGIC "stanch-tables-9"

enum {
    STACK_DEPTH = 8,
    MAX_SAMPLES = 49152,
    MAX_FRAMES = 65535,
    MAX_TEXT = 2 << 20,
    MAX_EVENTS = 256,
    BOX_SLOTS = 128,
    PROFILE_STACKS = 24,
    PROFILE_FRAMES = 96,
    PROFILE_TEXT = 5120,
    MAX_DEVICES = 16,
    MAX_CELLS = 1024,
    MAX_WANTED = 48,
    MAX_CAPTURES = 24,
    CAPTURED_BYTES = 32768,
    MAX_OLD_BLOCKS = 64,
    MAX_RANGES = 2048,
    SHORTEST_RANGE = 256 << 10,
    ALWAYS_SAMPLED = 8 << 20,
    TRAMPOLINE_SLOTS = 4,
    TRAMPOLINE_BUFFER = 1 << 20,
    LOADER_LOCKS = 2,
    LEASE_SECONDS = 20,
};

enum kind {
    KIND_MALLOC = 1,
    KIND_OBJECT, /* a small block of Python's own allocator */
    KIND_MMAP,
    KIND_DEVICE, /* not on the host; its library is the name of its device */
    KIND_THREAD, /* this and the rest are events, not memory */
    KIND_PROCESS,
    KIND_SEGMENT,
};

enum stack_flags {
    STACK_IMPORT = 1, /* made by an import; no frames are kept */
    STACK_HINT = 2,   /* made by a native thread; the frames are the last seen elsewhere */
    STACK_ROLE = 16,  /* on a device, the flags have its role times this */
};

/* What PyTorch was doing when it made a block. */
enum role { ROLE_NONE, ROLE_WEIGHTS, ROLE_GRADIENTS, ROLE_OPTIMIZER, ROLE_ACTIVATIONS, ROLES };

enum status {
    STATUS_NOT_PYTHON,
    STATUS_UNKNOWN_PYTHON,
    STATUS_SAMPLING,
    STATUS_GAVE_UP,
    STATUS_BYPASSED,
    STATUS_HOOKED, /* another tool stands before Python's allocator */
    STATUS_AWAY,   /* between two attachments */
};

enum cure { CURE_COLLECT = 1, CURE_TRIM, CURE_AWAIT_LAST_ERROR };

struct sample {
    uint64_t address; /* 0: this slot is free */
    uint64_t size;
    uint64_t weight;  /* the bytes that this sample stands for */
    uint64_t stack;   /* a hash of library, flags and frames */
    uint64_t born_ms; /* CLOCK_MONOTONIC */
    uint32_t library; /* an offset into the text */
    uint16_t next;
    uint8_t kind;
    uint8_t flags;
    uint16_t frames[STACK_DEPTH]; /* innermost first; 0 ends the stack */
};

struct frame {
    uint32_t file, function, line, is_user;
};

/* The totals of PyTorch's allocator on one device. The doctor writes only `round`. */
struct device {
    uint64_t name; /* an offset into the text; 0 while it is not in use */
    uint64_t allocated, reserved;
    uint64_t lowest, highest; /* allocated, since the sampler saw `round` change */
    uint64_t round, round_seen;
    uint64_t millionths_allowed; /* of the card; 0 if there is no such setting */
};

enum entry_kind {
    ENTRY_CLIMB = 1, /* the process is about to pass its record */
    ENTRY_PEAK,    /* it is about to free memory */
    ENTRY_FAILURE,   /* it was refused memory */
    ENTRY_WENT_ON,   /* and has survived that */
    ENTRY_TIGHT,     /* it has mapped about as much of /dev/shm as is left */
    ENTRY_ENDED,     /* written by its parent */
    ENTRY_DEVICE_PEAK, /* for these four, the asker's library names the device */
    ENTRY_DEVICE_FAILURE,
    ENTRY_DEVICE_WENT_ON,
    ENTRY_DEVICE_ERROR, /* see peaks/last_error.c */
};

/* A size that is not known is 0. */
struct entry {
    uint32_t kind, pid, parent;
    int32_t status; /* as `wait` gives it */
    uint64_t time_ms, asked;
    uint64_t anonymous, address_space, data;
    uint64_t gained; /* by a fork, since it was made */
    uint64_t reaped_ms; /* when it last waited for a child that had ended */
    uint64_t address_limit, data_limit;
    uint64_t resident; /* for ENTRY_ENDED, the highest ever */
    uint64_t shared_room, shared_size;
    uint64_t allocated, reserved, millionths_allowed; /* on a device */
    uint64_t since_backward, without_backward, of_refused_pass; /* activations; see hooks/passes.c */
};

struct heavy_stack {
    uint64_t weight;
    uint64_t certain;  /* the sampled blocks themselves */
    uint64_t variance; /* of the weight, in square KB */
    uint32_t library, flags;
    uint16_t frames[STACK_DEPTH];
};

/* It has frames and texts of its own, which go by the same rules as the tables'. */
struct profile {
    struct heavy_stack asker, stacks[PROFILE_STACKS];
    uint64_t lighter[ROLES]; /* the weight of all other stacks */
    struct frame frames[PROFILE_FRAMES];
    char text[PROFILE_TEXT];
};

struct slot {
    struct entry entry;
    struct profile profile;
};

/* See peaks/black_box.c. */
struct black_box {
    uint64_t tickets;
    uint64_t versions[BOX_SLOTS];
    struct slot slots[BOX_SLOTS];
};

/* One run of a notebook's cell. */
struct cell {
    uint64_t time_ms;
    uint32_t file, text; /* offsets into the text */
    uint32_t size, number; /* the number is 0 if the shell does not say */
};

/* The registers of the thread that made a sample. Its stack from `sp` on is kept beside it. */
struct capture {
    uint64_t address; /* 0: this slot is free */
    uint64_t born_ms, stack, weight;
    uint64_t pc, sp, fp, link, size;
};

/* Made before the sampler came. */
struct old_block {
    uint64_t address, size;
};

struct range {
    uint64_t start, end;
};

struct span {
    uint64_t start, end, has_huge_pages;
};

enum command { COMMAND_NONE, COMMAND_HOLD, COMMAND_MAKE_ROOM, COMMAND_LOAD, COMMAND_ENTER };

/* See trampoline/trampoline.c. The doctor writes all of it but `is_in_use`, `buffer` and the failure. */
struct trampoline {
    char magic[16];
    uint64_t is_in_use, command, patience;
    uint64_t buffer, failed_errno, failed_text;
    struct trampoline_slot { uint64_t address, original, stub; } slots[TRAMPOLINE_SLOTS];
    uint64_t loader_locks[LOADER_LOCKS];
    uint64_t library_size, enter;
    uint64_t syscall, errno_location, try_lock, unlock, dlopen, dlsym, dlerror, has_gil, is_initialized;
    char name[16], symbol[16], path[48];
};

/* The doctor finds this by its magic. It points to the tables, and carries the doctor's requests. */
struct tables {
    char magic[16];
    uint64_t status;
    struct sample *samples;
    uint64_t samples_used;
    struct frame *frames;
    uint64_t frames_used;
    char *text;
    uint64_t text_used;
    struct sample *events; /* a ring of MAX_EVENTS */
    uint64_t events_seen;
    uint64_t forked_ms; /* samples born before this were inherited */
    uint64_t trough;    /* the lowest that a climb began from since the doctor cleared this */
    uint64_t cures_done, cure_freed, cure_ns; /* the last two are of the latest */
    int64_t copy_pid; /* of the last snapshot, or -errno */
    uint64_t pause_ns;
    uint64_t held_ns, longest_hold_ns; /* while that copy lived; see snapshot/pace.c */
    uint64_t inherited; /* bytes, by that copy; if it was refused for them, copy_pid is -E2BIG */
    uint64_t survey_begun;
    uint64_t joining_at; /* the next huge page to be joined, or 0 */
    struct span *plain; /* room for MAX_RANGES, which the doctor fills; see snapshot/plain_data.c */
    struct span *heap;  /* likewise; see snapshot/restore.c */
    struct device *devices;
    uint64_t devices_used;
    struct cell *cells; /* a ring of MAX_CELLS */
    uint64_t cells_seen;
    struct capture *captures;
    char *captured_stacks;
    uint64_t pid;         /* a child of vfork shows its parent's tables */
    uint64_t enter;       /* of an attached sampler; the trampoline calls it */
    int64_t copy_status;  /* as `wait` gives it, once an attached sampler has reaped its copy; or -1 */
    /* The doctor writes the rest. */
    uint64_t heartbeat; /* an attachment lasts while this changes, and ends at once if it is 0 */
    struct old_block old_blocks[MAX_OLD_BLOCKS];
    uint64_t old_blocks_offered;
    uint64_t ask; /* seconds that a snapshot may take; 0 when none is wanted */
    uint64_t is_traced_run; /* the copy is to run the job's code on */
    uint64_t survey; /* the number of the one under way, or 0; see snapshot/survey.c */
    uint64_t plain_count, heap_count;
    uint64_t most_left_out;  /* ranges, each of which takes two more mappings */
    uint64_t most_inherited; /* bytes; 0 for any number */
    uint64_t most_faults;    /* beyond which the job waits; 0 for any number */
    uint64_t pace_heartbeat; /* that limit lapses unless this changes */
    uint64_t wanted_stacks[MAX_WANTED], wanted_count; /* whose samples get a capture */
    uint64_t object_countdown;
    char request_path[64];
    char reply_path[64];
    uint64_t cure; /* 0 when none is wanted */
    /* Size classes in which nothing lasts: bit log2(size), and 32 more for KIND_OBJECT. */
    uint64_t short_lived_classes;
    /* See collect/system/installed.py. They are written once, and then the flag is set. */
    char job_packages[512]; /* each ends in a zero, and an empty one ends the list */
    char console_script[64];
    uint64_t knows_job;
    char box_path[64];
    uint64_t is_vetted; /* no seccomp filter of its own stands in the way of a system call */
};
