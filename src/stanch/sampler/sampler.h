/* These declarations are shared by the sampler's files.
 * Any of these functions may run inside malloc, on any thread, so none may allocate. */
#pragma once
#define _GNU_SOURCE
#include "tables.h"
#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <time.h>
#include <unistd.h>

#pragma GCC visibility push(hidden)

#define EXPORT __attribute__((visibility("default")))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#define COLD __attribute__((noinline))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define PAGE ((uint64_t)getpagesize()) /* A page is 4, 16 or 64 KB on Arm. No system call is made. */
#define HUGE_PAGE (PAGE * PAGE / 8)
#define FIELD(type, base, offset) (*(type *)((char *)(base) + (offset)))

static inline uint64_t mix(uint64_t value) { return value * 0x9E3779B97F4A7C15ull; }

/* preload.c defines these for `stanch run`, and attach/ defines them for `stanch attach`. */
extern const bool is_attach_library;
void *next_function(const char *name); /* Finds the real function behind a hook. */
void maintain_attachment(void);                 /* The caller must hold the GIL. */
bool open_channel(void);               /* Opens REQUEST_FD and REPLY_FD in the copy. */

/* start.c */
void find_next_functions(void);
enum status prepare_sampling(void);
extern struct tables tables;
extern bool recording;
/* While set, what this thread allocates is not sampled. */
extern THREAD_LOCAL int muted;
uint64_t now_ns(void);
uint64_t now_ms(void);
uint64_t coarse_now_ms(void); /* This clock is cheaper, and a few milliseconds behind. */

/* tables/lock.c */
extern int own_pid, parent_pid; /* parent_pid is 0 unless this process is a fork. */
void adopt_lock(void);
bool lock(void);
void unlock(void);
void forget_later(const void *address);
void enter_gate(void);
void leave_gate(void);
bool close_gate(void);
void open_gate(void);

/* hooks/malloc.c */
struct allocator {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void (*free)(void *);
    void *(*memalign)(size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
};
extern struct allocator next;
extern void *real_malloc;
void find_next_allocator(void);
bool hooks_are_in_use(void);

/* hooks/mmap.c */
void find_next_mmap(void);

/* tables/sampling_rate.c */
/* Every block of SURE_CANDIDATE bytes or more is a candidate for sampling. A countdown would stop at
 * such blocks often and at random, and the CPU would mispredict each stop. */
enum { MEAN_GAP = 16384, SURE_CANDIDATE = 4096 };
double random_share(void);
int64_t next_countdown(void);
uint64_t draw_weight(size_t size, enum kind kind);
extern uint64_t lightest_weight;
/* This counts the candidates still to be skipped in each size class. Threads race on it. */
extern int skips[96];
static inline int class_of(size_t size, enum kind kind)
{
    int power = 31 - __builtin_clz(size < ALWAYS_SAMPLED ? size : ALWAYS_SAMPLED);
    return power + (kind == KIND_OBJECT ? 32 : kind == KIND_DEVICE ? 64 : 0);
}
static inline bool is_skipped(size_t size, enum kind kind)
{
    int *left = &skips[class_of(size, kind)], count = *left;
    if (!LIKELY(count > 0))
        return false;
    *left = count - 1;
    return true;
}

/* tables/samples.c */
/* Every free tests its block's mark, which is one bit for 128 bytes of addresses. Finer marks would
 * miss the cache more often. */
enum { MARK_COUNT = 1 << 24 };
extern uint64_t marks[MARK_COUNT / 64];
static inline uint64_t mark_of(uint64_t address) { return (address >> 7) % MARK_COUNT; }
static inline bool may_be_sampled(const void *address)
{
    uint64_t mark = mark_of((uint64_t)address);
    return marks[mark / 64] >> mark % 64 & 1;
}
extern uint64_t weight_dropped, live_weight; /* These leave out memory on devices. */
void start_samples(void);
void forget_all_samples(void);
void remember_old(struct old_block block);
struct sample describe(enum kind kind, const char *library);
void remember(void *address, size_t size, uint64_t weight, enum kind kind, const char *library);
const struct sample *drop_sample(const void *address);
void forget_sample(const void *address);
double forget_range(const void *start, size_t size);
const struct sample *find_sample(const void *address);
bool give_placeholder(const void *address, void *placeholder);
void *take_placeholder(const void *address);
void note_event(enum kind kind, uint64_t key);
static inline void forget(const void *address)
{
    if (__builtin_expect(may_be_sampled(address), 0))
        forget_sample(address);
}

/* peaks/black_box.c */
/* This remembers where a writer last wrote, so that it can overwrite that entry. */
struct entry_handle {
    uint64_t slot, version;
};
extern uint64_t shared_device; /* This is the device number of /dev/shm. */
bool has_black_box(void);
void give_up_black_box(void);
void write_entry(struct entry_handle *handle, struct entry entry, const struct profile *profile);

/* tables/captures.c */
void capture_stack(const struct sample *sample, uint64_t address);

/* peaks/profile.c */
const struct profile *profile_of_requester(const struct sample *requester);
const struct profile *take_profile(const struct sample *requester);

/* hooks/devices.c */
#define REPORT_USE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define REPORT_REFUSAL "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"
/* PyTorch 1.13 has signed totals. */
#define OLD_REPORT_USE "_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE"
#define OLD_REPORT_REFUSAL "_ZN3c1027reportOutOfMemoryToProfilerElllNS_6DeviceE"
void forget_devices(void);
uint32_t name_of_device(int index); /* The caller must hold the lock. */
void check_device_survival(const struct sample *added);

/* hooks/exports.c */
uint64_t dynamic_value(const struct link_map *map, long tag);
const void *dynamic_table(const struct link_map *map, long tag);
void *defined_in(const struct link_map *map, const char *name);

/* peaks/last_error.c */
void start_reading_errors(void);
int await_last_error(void *unused);

/* hooks/passes.c. The caller must hold the lock. */
extern bool (*is_gradient_on)(void);
enum role role_of_code(const char *file, const char *function);
void note_role(struct sample *sample, enum role role);
void note_freed_on_device(const struct sample *gone);
void weigh_activations(struct entry *entry, const struct sample *requester, uint64_t refused_ms);

/* peaks/peaks.c */
struct entry measure_process(enum entry_kind kind);
void before_rise(const struct sample *added);
void before_fall(uint64_t weight);
extern THREAD_LOCAL bool is_resizing; /* A block that is resized loses its sample, but not its memory. */
void forget_peaks(void);

/* peaks/failures.c */
extern uint64_t reaped_ms;
void start_noting_failures(void);
void *note_failure(size_t size);
void check_survival(const struct sample *sample);
void check_shared_room(int file, size_t size);

/* tables/names.c. Except for hash_text, the caller must hold the lock. */
void start_names(void);
uint64_t hash_text(const char *text);
uint32_t intern_text(const char *text);
uint16_t intern_frame(struct frame frame);

/* tables/library.c */
void start_libraries(void);
const char *library_at(void *code);
const char *calling_library(void *caller, void **stack);

/* tables/pystack.c */
bool start_stack_reader(int minor_version);
enum role read_stack(struct sample *sample);
uint16_t name_user_line(const char *file, const char *function, int line);
long stack_depth(void);

/* hooks/pymalloc.c */
enum { LARGEST_SMALL = 512 }; /* pymalloc hands any larger block to malloc. */
struct python_allocator {
    void *context;
    void *(*malloc)(void *, size_t);
    void *(*calloc)(void *, size_t, size_t);
    void *(*realloc)(void *, void *, size_t);
    void (*free)(void *, void *);
};
extern struct python_allocator pymalloc;
bool find_pymalloc(void);
bool hook_pymalloc(void);
void unhook_pymalloc(void);
void end_rest(void);
void end_rest_on_request(void);

/* hooks/force_malloc.c */
bool start_forcing_malloc(void);
void *move_to_malloc(void *block, size_t size, uint64_t weight);
void *resize_sampled(void *old, size_t size);
void free_placeholder(void *placeholder);
void forget_placeholders(void);

/* hooks/rest.c */
void postpone_rest(void);
bool is_rest_postponed(void);
void note_freed_object(uint64_t born_ms);
bool may_rest(bool by_lasting_hook);

/* tables/cells.c */
extern bool runs_cells, has_unread_cells;
void start_reading_cells(void);
void read_cells_soon(void); /* The caller must hold the GIL. */

/* snapshot/heal.c */
void start_healing(void);
void carry_out_cure(void);

/* hooks/children.c */
void find_next_launchers(void);
void start_following(bool hide_preload);

/* hooks/ray_hook.c */
void restore_ray_hook(void);
void offer_ray_hook(void);

/* snapshot/survey.c */
enum { SURVEY_GRAIN = 1 << 16 };
extern bool is_surveying;
void follow_survey(void);
void end_survey(void);
void *note_reuse(void *block, size_t size); /* Returns the block. */
bool was_reused(uint64_t start, uint64_t end);

/* snapshot/plain_data.c */
extern struct range left_out[2 * MAX_RANGES];
extern size_t left_out_count;
uint64_t resident_within(uint64_t start, uint64_t size);
uint64_t leave_out_plain_data(int memory);
void take_back_plain_data(void);
uint64_t past_left_out(uint64_t address);

/* snapshot/pace.c */
bool keep_pace(void);

/* snapshot/restore.c */
extern size_t ranges_to_restore;
void restore_pages_after(long copy);
void restore_pages(void);
void forget_pages_to_restore(void);

/* snapshot/snapshot.c, and in copy/ the files sandbox.c, mappings.c, fetch.c, heap.c and python.c */
enum copy_exit { COPY_DONE, COPY_BUSY = 70, COPY_NO_SANDBOX, COPY_CRASHED, COPY_FAILED, COPY_WRITES_DATA };
enum { REQUEST_FD = 3, REPLY_FD, MEMORY_FD, PAGEMAP_FD }; /* The last two read from the job. */
/* A system call with this as its fourth argument passes the copy's seccomp filter. */
enum { VETTED_CALL = 0x57A9C4 };
void start_snapshots(void);
void take_snapshot(void);
bool reap_copy(bool is_unwanted);
void end_copy(void);
void forget_copy(void);
_Noreturn void leave_copy(enum copy_exit code);
void enter_sandbox(unsigned seconds);
bool die_after(clockid_t clock, unsigned seconds);
bool replace_mapped_files(void *spared);
void hide_left_out(void);
bool fetch(uint64_t address);
void forget_fetched(uint64_t start, uint64_t end);
uint64_t left_out_within(uint64_t start, uint64_t end);
extern uint64_t left_out_discarded;
void fill_missing_blocks(void);
bool use_copy_heap(void);
bool is_in_copy_heap(void *block);
extern bool is_counting;
extern size_t counted_bytes; /* These are the live bytes that were allocated while is_counting. */
void run_probe(void);

#pragma GCC visibility pop
