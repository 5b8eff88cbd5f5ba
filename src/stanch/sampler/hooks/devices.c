/* Hooks the two calls by which PyTorch's CUDA allocator tells its profiler of every block. They
 * bring exact totals, so the driver is never asked. The allocator makes them under its own lock for
 * that device, which therefore also guards the totals here. */
#include "../sampler.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Unless this is weak, every program that the job starts would need glibc's linker by name. */
#pragma weak _r_debug

enum { TYPE_CUDA = 1, SMALLEST_STEP = 1 << 20, STEPS_IN_SIZE = 64 };
enum { PERIOD_MS = 5000, REWRITTEN_FOR_MS = 300, WENT_ON_MS = 1000, MS_BETWEEN_REFUSALS = 100 };

struct torch_device {
    int8_t type, index;
};

static struct device devices[MAX_DEVICES];
static struct tracker {
    uint64_t threshold; /* A peak above this gets a profile. */
    uint64_t period_ms, period_highest, noted_ms, refused_ms;
    bool awaits_survival;
    struct entry_handle peak, refusal;
} trackers[MAX_DEVICES];

static void (*next_use)(void *, int64_t, size_t, size_t, struct torch_device);
static void (*next_refusal)(int64_t, size_t, size_t, struct torch_device);
static bool has_searched;

/* A thread that holds the dynamic linker's locks may be waiting for the allocator's lock or the GIL.
 * So the list of libraries is read unlocked, and only as far as libc10, since new ones go at the
 * end. Threads that race here all find the same functions. */
static COLD void find_torch(void)
{
    static const char gradient_mode[] = "_ZN3c108GradMode10is_enabledEv";
    const struct link_map *library = _r_debug.r_map;
    while (library && !defined_in(library, gradient_mode))
        library = library->l_next;
    if (library) {
        next_use = defined_in(library, REPORT_USE) ?: defined_in(library, OLD_REPORT_USE);
        next_refusal = defined_in(library, REPORT_REFUSAL) ?: defined_in(library, OLD_REPORT_REFUSAL);
        is_gradient_on = defined_in(library, gradient_mode);
    }
    __atomic_store_n(&has_searched, true, __ATOMIC_RELEASE);
}

/* A fork cannot use its parent's devices. */
void forget_devices(void)
{
    if (tables.devices_used) {
        tables.devices_used = 0;
        memset(devices, 0, sizeof devices);
        memset(trackers, 0, sizeof trackers);
    }
}

/* Names a device by its entry in CUDA_VISIBLE_DEVICES, which the job may have set itself. The probe
 * names devices in the same way. */
uint32_t name_of_device(int index)
{
    const char *entry = getenv("CUDA_VISIBLE_DEVICES");
    for (int skipped = 0; entry && skipped < index; skipped++)
        entry = (entry = strchr(entry, ',')) ? entry + 1 : NULL;
    char name[80];
    if (entry && *entry)
        snprintf(name, sizeof name, "cuda:%.*s", (int)strcspn(entry, ","), entry);
    else
        snprintf(name, sizeof name, "cuda:%d", index);
    return intern_text(name);
}

static uint64_t millionths_allowed(void)
{
    static const char setting[] = "per_process_memory_fraction";
    const char *all = getenv("PYTORCH_CUDA_ALLOC_CONF") ?: getenv("PYTORCH_ALLOC_CONF");
    const char *value = all ? strstr(all, setting) : NULL;
    uint64_t millionths = 0, unit = 100000;
    if (value && *(value += strlen(setting) + strspn(value + strlen(setting), " :0")) == '.')
        while (*++value >= '0' && *value <= '9') /* strtod would follow the job's locale. */
            millionths += (*value - '0') * unit, unit /= 10;
    return millionths;
}

static COLD bool begin_use(int index)
{
    if (!lock())
        return false;
    int error = errno;
    devices[index] = (struct device){.name = name_of_device(index), .round_seen = -1, .millionths_allowed = millionths_allowed()};
    tables.devices = devices;
    if (tables.devices_used <= (uint64_t)index)
        tables.devices_used = index + 1;
    errno = error;
    unlock();
    return devices[index].name;
}

static bool is_watched(struct torch_device where)
{
    return recording && where.type == TYPE_CUDA && (uint8_t)where.index < MAX_DEVICES &&
           (devices[where.index].name || begin_use(where.index));
}

static uint64_t step_at(uint64_t size) { return size / STEPS_IN_SIZE > SMALLEST_STEP ? size / STEPS_IN_SIZE : SMALLEST_STEP; }

static struct entry entry_of(enum entry_kind kind, const struct device *device)
{
    return (struct entry){.kind = kind, .pid = own_pid, .parent = parent_pid, .allocated = device->allocated,
                          .reserved = device->reserved, .millionths_allowed = device->millionths_allowed};
}

/* Once a period, the threshold for a profile comes down to just under the usual peak of a step. */
static COLD void begin_round(struct device *device, struct tracker *tracker)
{
    uint64_t now = coarse_now_ms(), top = tracker->period_highest;
    tracker->period_highest = top = top > device->highest ? top : device->highest;
    if (now > tracker->period_ms + PERIOD_MS) {
        tracker->threshold = top > step_at(top) ? top - step_at(top) : 0;
        tracker->period_ms = now;
        tracker->period_highest = 0;
    }
    device->lowest = device->highest = device->allocated;
    device->round_seen = device->round;
}

static COLD void note_peak(const struct device *device, struct tracker *tracker)
{
    int error = errno;
    if (has_black_box() && lock()) {
        uint64_t now = coarse_now_ms();
        if (now > tracker->noted_ms + REWRITTEN_FOR_MS)
            tracker->peak.version = 0;
        tracker->noted_ms = now;
        struct sample nobody = {.kind = KIND_DEVICE, .library = device->name};
        write_entry(&tracker->peak, entry_of(ENTRY_DEVICE_PEAK, device), take_profile(&nobody));
        unlock();
    }
    tracker->threshold = device->allocated + step_at(device->allocated);
    errno = error;
}

static void note_use(void *block, int64_t size, size_t allocated, size_t reserved, int index)
{
    struct device *device = &devices[index];
    if (device->round_seen != device->round)
        begin_round(device, &trackers[index]);
    if (size < 0) {
        if (device->allocated > trackers[index].threshold)
            note_peak(device, &trackers[index]);
        forget(block);
    } else if (size && !is_skipped(size, KIND_DEVICE)) {
        uint64_t weight = draw_weight(size, KIND_DEVICE);
        if (weight)
            remember(block, size, weight, KIND_DEVICE, tables.text + device->name);
    }
    device->allocated = allocated;
    device->reserved = reserved;
    device->lowest = allocated < device->lowest ? allocated : device->lowest;
    device->highest = allocated > device->highest ? allocated : device->highest;
}

/* A job may try again and again, so quick refusals share one entry. */
static void note_refusal(int64_t size, size_t allocated, size_t reserved, int index)
{
    struct device *device = &devices[index];
    struct tracker *tracker = &trackers[index];
    int error = errno;
    device->allocated = allocated;
    device->reserved = reserved;
    if (has_black_box() && lock()) {
        struct sample requester = describe(KIND_DEVICE, tables.text + device->name);
        struct entry entry = entry_of(ENTRY_DEVICE_FAILURE, device);
        entry.asked = size;
        weigh_activations(&entry, &requester, tracker->refused_ms);
        if (requester.born_ms > tracker->refused_ms + MS_BETWEEN_REFUSALS)
            tracker->refusal.version = 0;
        write_entry(&tracker->refusal, entry, take_profile(&requester));
        tracker->refused_ms = requester.born_ms;
        tracker->awaits_survival = true;
        unlock();
    }
    errno = error;
}

/* A new block on the device shows that the job has survived a refusal, since saving a checkpoint on
 * the way out allocates nothing there. The caller must hold the lock. */
void check_device_survival(const struct sample *added)
{
    for (size_t index = 0; index < tables.devices_used; index++) {
        struct tracker *tracker = &trackers[index];
        if (tracker->awaits_survival && devices[index].name == added->library &&
            added->born_ms > tracker->refused_ms + WENT_ON_MS) {
            tracker->awaits_survival = false;
            write_entry(&(struct entry_handle){0}, entry_of(ENTRY_DEVICE_WENT_ON, &devices[index]), profile_of_requester(added));
        }
    }
}

EXPORT void report_use(void *, int64_t, size_t, size_t, struct torch_device) __asm__(REPORT_USE);
EXPORT void report_refusal(int64_t, size_t, size_t, struct torch_device) __asm__(REPORT_REFUSAL);

void report_use(void *block, int64_t size, size_t allocated, size_t reserved, struct torch_device where)
{
    if (!__atomic_load_n(&has_searched, __ATOMIC_ACQUIRE))
        find_torch();
    if (is_watched(where))
        note_use(block, size, allocated, reserved, where.index);
    else if (size < 0 && where.type == TYPE_CUDA) /* In the copy, this free is the proof. */
        forget(block);
    if (next_use)
        next_use(block, size, allocated, reserved, where);
}

void report_refusal(int64_t size, size_t allocated, size_t reserved, struct torch_device where)
{
    if (!__atomic_load_n(&has_searched, __ATOMIC_ACQUIRE))
        find_torch();
    if (is_watched(where))
        note_refusal(size, allocated, reserved, where.index);
    if (next_refusal)
        next_refusal(size, allocated, reserved, where);
}

EXPORT __typeof__(report_use) old_report_use __asm__(OLD_REPORT_USE) __attribute__((alias(REPORT_USE)));
EXPORT __typeof__(report_refusal) old_report_refusal __asm__(OLD_REPORT_REFUSAL) __attribute__((alias(REPORT_REFUSAL)));
