/* These are the sampler's tables, which the doctor and the probe read. They are ordinary private
 * memory of the job. The build describes this file in tables.json, and Python takes every offset and
 * constant from there. Change TABLES_MAGIC with the layout, since one job may meet two releases. */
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
    PEAK_LASTS_MS = 5000, /* A process that peaks again, no higher, within this time writes no entry. */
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
    HEARTBEAT_TIMEOUT_SECONDS = 20,
};

enum kind {
    KIND_MALLOC = 1,
    KIND_OBJECT, /* This is a small block of Python's own allocator. */
    KIND_MMAP,
    KIND_DEVICE, /* The block is on a device, and the sample's `library` names that device. */
    KIND_THREAD, /* This kind and those below are events, not memory. */
    KIND_PROCESS,
    KIND_SEGMENT,
};

enum stack_flags {
    STACK_IMPORT = 1, /* An import made the block, and no frames are kept. */
    STACK_HINT = 2,   /* A native thread made the block, so the frames are the last seen elsewhere. */
    STACK_ROLE = 16,  /* The flags of a block on a device include its role times this. */
};

/* A role says what PyTorch was doing when it made a block. */
enum role { ROLE_NONE, ROLE_WEIGHTS, ROLE_GRADIENTS, ROLE_OPTIMIZER, ROLE_ACTIVATIONS, ROLES };

enum status {
    STATUS_NOT_PYTHON,
    STATUS_UNKNOWN_PYTHON,
    STATUS_SAMPLING,
    STATUS_GAVE_UP,
    STATUS_BYPASSED,
    STATUS_HOOKED, /* Another tool has wrapped Python's allocator. */
    STATUS_DETACHED,   /* One attachment has ended, and the next has not begun. */
};

enum cure { CURE_COLLECT = 1, CURE_TRIM, CURE_AWAIT_LAST_ERROR };

struct sample {
    uint64_t address; /* Zero means that this slot is free. */
    uint64_t size;
    uint64_t weight;  /* The sample stands for this many bytes. */
    uint64_t stack;   /* This is a hash of library, flags and frames. */
    uint64_t born_ms; /* CLOCK_MONOTONIC */
    uint32_t library; /* This is an offset into the text. */
    uint16_t next;
    uint8_t kind;
    uint8_t flags;
    uint16_t frames[STACK_DEPTH]; /* The innermost is first, and 0 ends the stack. */
};

struct frame {
    uint32_t file, function, line, is_user;
};

/* These are the totals of PyTorch's allocator on one device. The doctor writes only `round`. */
struct device {
    uint64_t name; /* This is an offset into the text, or 0 while the device is not in use. */
    uint64_t allocated, reserved;
    uint64_t lowest, highest; /* These bound `allocated` since the sampler saw `round` change. */
    uint64_t round, round_seen;
    uint64_t millionths_allowed; /* This is the job's share of the card, or 0 if none is set. */
};

enum entry_kind {
    ENTRY_CLIMB = 1, /* The process is about to pass its record. */
    ENTRY_PEAK,    /* The process is about to free memory. */
    ENTRY_FAILURE,   /* The process was refused memory. */
    ENTRY_WENT_ON,   /* The process has survived a refusal. */
    ENTRY_TIGHT,     /* The process has mapped about as much of /dev/shm as is left. */
    ENTRY_ENDED,     /* The process failed or was killed, and its parent wrote this. */
    ENTRY_DEVICE_PEAK, /* For these four kinds, the requester's `library` names the device. */
    ENTRY_DEVICE_FAILURE,
    ENTRY_DEVICE_WENT_ON,
    ENTRY_DEVICE_ERROR, /* See peaks/last_error.c. */
};

/* An entry is one record of the black box. A size that is not known is 0. */
struct entry {
    uint32_t kind, pid, parent;
    int32_t status; /* This is the status that `wait` gives. */
    uint64_t time_ms;
    uint64_t asked; /* For ENTRY_PEAK, this is what the process asked to free. */
    uint64_t anonymous, address_space, data;
    uint64_t gained; /* The samples have gained this many bytes since the fork. */
    uint64_t reaped_ms; /* This is when the process last reaped a child. */
    uint64_t address_limit, data_limit;
    uint64_t resident; /* For ENTRY_ENDED, this is the highest size ever. */
    uint64_t shared_room, shared_size;
    uint64_t allocated, reserved, millionths_allowed; /* These describe a device. */
    /* These are bytes of activations; see hooks/passes.c. */
    uint64_t since_backward, without_backward, of_refused_pass;
};

struct heavy_stack {
    uint64_t weight;
    uint64_t certain;  /* This is the size of the sampled blocks themselves. */
    uint64_t variance; /* This is the variance of the weight, in square KB. */
    uint32_t library, flags;
    uint16_t frames[STACK_DEPTH];
};

/* A profile has frames and texts of its own, which are indexed like those of the tables. */
struct profile {
    struct heavy_stack requester, stacks[PROFILE_STACKS];
    uint64_t lighter[ROLES]; /* This is the weight of all other stacks. */
    struct frame frames[PROFILE_FRAMES];
    char text[PROFILE_TEXT];
};

struct slot {
    struct entry entry;
    struct profile profile;
};

/* The black box is a ring of entries that outlives the process; see peaks/black_box.c. */
struct black_box {
    uint64_t tickets;
    uint64_t versions[BOX_SLOTS];
    struct slot slots[BOX_SLOTS];
};

/* This is one run of a notebook's cell. */
struct cell {
    uint64_t time_ms;
    uint32_t file, text; /* These are offsets into the text. */
    uint32_t size, number; /* The number is 0 if the shell does not give one. */
};

/* A capture has the registers of a sample's thread. The stack from `sp` up is kept beside it. */
struct capture {
    uint64_t address; /* Zero means that this slot is free. */
    uint64_t born_ms, stack, weight;
    uint64_t pc, sp, fp, link, size;
};

/* An old block was allocated before the sampler was attached. */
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

/* This is the data of attach/trampoline.c. The doctor writes all of it except `is_in_use`, `buffer`,
 * `failed_errno` and `failed_text`. */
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

/* This header points to the tables and carries the doctor's requests. Its magic identifies it. */
struct tables {
    char magic[16];
    uint64_t status;
    struct sample *samples;
    uint64_t samples_used;
    struct frame *frames;
    uint64_t frames_used;
    char *text;
    uint64_t text_used;
    struct sample *events; /* This is a ring of MAX_EVENTS. */
    uint64_t events_seen;
    uint64_t forked_ms; /* Samples born before this were inherited. */
    uint64_t trough;    /* This is the lowest start of a climb since the doctor cleared it. */
    uint64_t cures_done, cure_freed, cure_ns; /* The last two describe the latest cure. */
    int64_t copy_pid; /* This is the pid of the last snapshot's copy, or -errno. */
    uint64_t pause_ns;
    uint64_t held_ns, longest_hold_ns; /* The job was paced for this long; see snapshot/pace.c. */
    uint64_t inherited; /* The copy inherited this many bytes. If too many, copy_pid is -E2BIG. */
    uint64_t survey_begun;
    uint64_t joining_at; /* This is the next huge page to be joined, or 0. */
    struct span *plain; /* The doctor puts up to MAX_RANGES here; see snapshot/plain_data.c. */
    struct span *heap;  /* The doctor fills this too; see snapshot/restore.c. */
    struct device *devices;
    uint64_t devices_used;
    struct cell *cells; /* This is a ring of MAX_CELLS. */
    uint64_t cells_seen;
    struct capture *captures;
    char *captured_stacks;
    uint64_t pid;         /* A child of vfork shows its parent's tables, and so this pid. */
    uint64_t enter;       /* The trampoline calls this function of an attached sampler. */
    int64_t copy_status;  /* This is the `wait` status of a copy that the job has reaped, or -1. */
    /* The doctor writes the rest. */
    uint64_t heartbeat; /* An attachment lasts while this changes, and ends at once if it is 0. */
    struct old_block old_blocks[MAX_OLD_BLOCKS];
    uint64_t old_blocks_offered;
    uint64_t ask; /* This asks for a snapshot of at most so many seconds, unless it is 0. */
    uint64_t is_traced_run; /* The copy is to go on running the job's code. */
    uint64_t survey; /* This numbers the survey under way, or is 0; see snapshot/survey.c. */
    uint64_t plain_count, heap_count;
    uint64_t most_left_out;  /* This limits the ranges left out, since each adds two mappings. */
    uint64_t most_inherited; /* This limits the bytes that a copy inherits, unless it is 0. */
    uint64_t most_faults;    /* The job waits beyond this many page faults, unless it is 0. */
    uint64_t pace_heartbeat; /* The limit on faults lapses unless this changes. */
    uint64_t wanted_stacks[MAX_WANTED], wanted_count; /* These stacks' samples get a capture. */
    uint64_t object_countdown;
    char request_path[64];
    char reply_path[64];
    uint64_t cure; /* Zero means that no cure is wanted. */
    /* A bit marks each size class in which nothing lasts: log2(size), plus 32 for KIND_OBJECT. */
    uint64_t short_lived_classes;
    /* The doctor writes these two once, and then sets knows_job; see collect/system/installed.py. */
    char job_packages[512]; /* Each name ends in a zero, and an empty one ends the list. */
    char console_script[64];
    uint64_t knows_job;
    char box_path[64];
    uint64_t may_make_syscalls; /* The process has no seccomp filter of its own, so system calls are safe. */
};
