/* Keeps the table of live samples, and the ring of events. */
#include "../sampler.h"
#include <errno.h>

enum { BUCKET_BITS = 16 };

uint64_t marks[MARK_COUNT / 64];
static uint16_t buckets[1 << BUCKET_BITS];
static struct sample samples[MAX_SAMPLES], events[MAX_EVENTS];
static void *placeholders[MAX_SAMPLES]; /* These go by slot; see hooks/force_malloc.c. */
static uint64_t mapping_slots[MAX_SAMPLES / 64]; /* A bit marks each sample of KIND_MMAP. */
static uint16_t first_free, live_samples;
uint64_t weight_dropped, live_weight;

static uint64_t weight_on_host(const struct sample *sample)
{
    return sample->kind == KIND_DEVICE ? 0 : sample->weight;
}

/* Samples that share a mark share a bucket. */
static uint16_t *bucket_of(const void *address)
{
    return &buckets[mix(mark_of((uint64_t)address)) >> (64 - BUCKET_BITS)];
}

static void update_mark(const void *address)
{
    uint64_t mark = mark_of((uint64_t)address), *word = &marks[mark / 64], bit = 1ull << mark % 64;
    uint16_t slot = *bucket_of(address);
    while (slot && mark_of(samples[slot].address) != mark)
        slot = samples[slot].next;
    __atomic_store_n(word, slot ? *word | bit : *word & ~bit, __ATOMIC_RELEASE);
}

void start_samples(void)
{
    tables.samples = samples;
    tables.samples_used = 1; /* Slot 0 stands for "none". */
    tables.events = events;
}

/* The caller must hold the lock, except in the copy, which has one thread. */
const struct sample *find_sample(const void *address)
{
    uint16_t slot = may_be_sampled(address) ? *bucket_of(address) : 0;
    while (slot && samples[slot].address != (uint64_t)address)
        slot = samples[slot].next;
    return slot ? &samples[slot] : NULL;
}

/* Removes a sample and returns it. The caller must hold the lock for as long as it uses the result. */
const struct sample *drop_sample(const void *address)
{
    for (uint16_t *link = bucket_of(address); *link; link = &samples[*link].next) {
        uint16_t slot = *link;
        if (samples[slot].address == (uint64_t)address) {
            *link = samples[slot].next;
            update_mark(address);
            samples[slot].address = 0;
            mapping_slots[slot / 64] &= ~(1ull << slot % 64);
            live_samples--;
            weight_dropped += weight_on_host(&samples[slot]);
            live_weight -= weight_on_host(&samples[slot]);
            samples[slot].next = first_free;
            first_free = slot;
            return &samples[slot];
        }
    }
    return NULL;
}

/* Makes room without bias: a light sample is either dropped or given the weight of others. */
static void thin(void)
{
    lightest_weight *= 2;
    for (int slot = 1; slot < MAX_SAMPLES; slot++) {
        struct sample *sample = &samples[slot];
        if (sample->weight >= lightest_weight || placeholders[slot])
            continue;
        if (random_share() * lightest_weight > sample->weight) {
            drop_sample((void *)sample->address);
        } else {
            live_weight += sample->address && weight_on_host(sample) ? lightest_weight - sample->weight : 0;
            sample->weight = lightest_weight;
        }
    }
}

static uint16_t claim_slot(void)
{
    if (!first_free && tables.samples_used < MAX_SAMPLES)
        return tables.samples_used++;
    while (!first_free)
        thin();
    uint16_t slot = first_free;
    first_free = samples[slot].next;
    return slot;
}

/* Returns a sample with this thread's stack and no block yet. The caller must hold the lock. */
struct sample describe(enum kind kind, const char *library)
{
    struct sample sample = {.kind = kind, .born_ms = now_ms()};
    note_role(&sample, read_stack(&sample));
    if (library && !(sample.flags & STACK_IMPORT))
        sample.library = intern_text(library);
    uint64_t hash = mix((uint64_t)sample.library << 8 | sample.flags);
    for (int depth = 0; depth < STACK_DEPTH; depth++)
        hash = mix(hash ^ hash >> 32 ^ sample.frames[depth]);
    sample.stack = hash;
    return sample;
}

static void insert(struct sample sample, uint64_t address)
{
    uint16_t slot = claim_slot(), *bucket = bucket_of((void *)address);
    sample.address = 0;
    sample.next = *bucket;
    samples[slot] = sample;
    placeholders[slot] = NULL;
    mapping_slots[slot / 64] |= (uint64_t)(sample.kind == KIND_MMAP) << slot % 64;
    live_samples++;
    live_weight += weight_on_host(&sample);
    /* The doctor reads without the lock, so the address comes last. */
    __atomic_store_n(&samples[slot].address, address, __ATOMIC_RELEASE);
    *bucket = slot;
    update_mark((void *)address);
}

void remember(void *address, size_t size, uint64_t weight, enum kind kind, const char *library)
{
    if (!address || !lock())
        return;
    int error = errno;
    drop_sample(address); /* The last free of this address may have been missed. */
    struct sample sample = describe(kind, library);
    sample.size = size;
    sample.weight = weight;
    if (has_black_box())
        (kind == KIND_DEVICE ? check_device_survival : check_survival)(&sample);
    if (kind != KIND_DEVICE)
        before_rise(&sample);
    if (tables.wanted_count && kind != KIND_DEVICE)
        capture_stack(&sample, (uint64_t)address);
    insert(sample, (uint64_t)address);
    errno = error;
    unlock();
}

/* Adds a block from before the attachment. It has no stack, since its allocation was not seen. */
void remember_old(struct old_block block)
{
    if (!lock())
        return;
    struct sample sample = {.kind = KIND_MALLOC, .born_ms = now_ms(), .size = block.size, .weight = block.size};
    if (!find_sample((void *)block.address))
        insert(sample, block.address);
    unlock();
}

/* The placeholders are abandoned, since some may belong to another interpreter. */
void forget_all_samples(void)
{
    if (!lock())
        return;
    for (uint64_t slot = 1; slot < tables.samples_used; slot++)
        if (samples[slot].address)
            drop_sample((void *)samples[slot].address);
    lightest_weight = MEAN_GAP;
    forget_placeholders();
    unlock();
}

COLD void forget_sample(const void *address)
{
    if (!address)
        return;
    if (!lock()) {
        forget_later(address);
        return;
    }
    const struct sample *gone = find_sample(address);
    if (gone) {
        if (gone->kind == KIND_DEVICE)
            note_freed_on_device(gone);
        else
            before_fall(gone->weight);
        drop_sample(address);
    }
    uint64_t object_born_ms = gone && gone->kind == KIND_OBJECT ? gone->born_ms : 0;
    void *placeholder = object_born_ms ? placeholders[gone - samples] : NULL;
    if (live_samples < MAX_SAMPLES / 4) /* Whatever had filled the table is gone. */
        lightest_weight = MEAN_GAP;
    unlock();
    if (placeholder)
        free_placeholder(placeholder);
    if (object_born_ms) /* Python's allocator is freeing the block, so the GIL is held. */
        note_freed_object(object_born_ms);
}

static void keep_part(struct sample whole, uint64_t start, uint64_t end)
{
    if (start >= end)
        return;
    whole.weight = (double)whole.weight / whole.size * (end - start);
    whole.size = end - start;
    drop_sample((void *)start);
    insert(whole, start);
}

/* Cuts a range out of the sampled mappings, and returns the weight that each of its bytes had. */
double forget_range(const void *address, size_t size)
{
    uint64_t start = (uint64_t)address, end = start + ((size + PAGE - 1) & -PAGE);
    double weight_a_byte = 0;
    if (!lock()) {
        if (may_be_sampled(address))
            forget_later(address);
        return 0;
    }
    for (size_t word = 0; word <= (tables.samples_used - 1) / 64; word++) {
        for (uint64_t bits = mapping_slots[word]; bits; bits &= bits - 1) {
            const struct sample *found = &samples[64 * word + __builtin_ctzl(bits)];
            if (found->address < end && found->address + found->size > start && found->address &&
                found->kind == KIND_MMAP) { /* Keeping a part may have thinned the table. */
                struct sample whole = *found;
                weight_a_byte = (double)whole.weight / whole.size;
                before_fall(weight_a_byte * (end - start < whole.size ? end - start : whole.size));
                drop_sample((void *)whole.address);
                keep_part(whole, whole.address, start);
                keep_part(whole, end, whole.address + whole.size);
            }
        }
    }
    unlock();
    return weight_a_byte;
}

bool give_placeholder(const void *address, void *placeholder)
{
    if (!lock())
        return false;
    const struct sample *sample = find_sample(address);
    if (sample)
        placeholders[sample - samples] = placeholder;
    unlock();
    return sample;
}

void *take_placeholder(const void *address)
{
    if (!lock())
        return NULL;
    const struct sample *sample = find_sample(address);
    void *placeholder = sample ? placeholders[sample - samples] : NULL;
    if (placeholder)
        placeholders[sample - samples] = NULL;
    unlock();
    return placeholder;
}

void note_event(enum kind kind, uint64_t key)
{
    if (!recording || !lock())
        return;
    int error = errno;
    struct sample event = describe(kind, NULL);
    event.address = key;
    events[tables.events_seen % MAX_EVENTS] = event;
    __atomic_store_n(&tables.events_seen, tables.events_seen + 1, __ATOMIC_RELEASE);
    errno = error;
    unlock();
}
