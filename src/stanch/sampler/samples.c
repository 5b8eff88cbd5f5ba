/* The table of live samples, and the ring of events. */
#include "sampler.h"
#include <errno.h>

enum { BUCKET_BITS = 16 };

uint64_t marks[MARK_COUNT / 64];
static uint16_t buckets[1 << BUCKET_BITS];
static struct sample samples[MAX_SAMPLES], events[MAX_EVENTS];
static void *placeholders[MAX_SAMPLES]; /* by slot; see force_malloc.c */
static uint16_t first_free;
uint64_t weight_dropped;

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
    tables.samples_used = 1; /* slot 0 stands for "none" */
    tables.events = events;
}

/* Needs the lock, except in the copy, which has one thread. */
const struct sample *find_sample(const void *address)
{
    uint16_t slot = may_be_sampled(address) ? *bucket_of(address) : 0;
    while (slot && samples[slot].address != (uint64_t)address)
        slot = samples[slot].next;
    return slot ? &samples[slot] : NULL;
}

/* The result lasts as long as the lock is held. */
static const struct sample *drop(const void *address)
{
    for (uint16_t *link = bucket_of(address); *link; link = &samples[*link].next) {
        uint16_t slot = *link;
        if (samples[slot].address == (uint64_t)address) {
            *link = samples[slot].next;
            update_mark(address);
            samples[slot].address = 0;
            weight_dropped += samples[slot].weight;
            samples[slot].next = first_free;
            first_free = slot;
            return &samples[slot];
        }
    }
    return NULL;
}

/* Makes room without bias: a light sample either goes or takes on the weight of others. */
static void thin(void)
{
    lightest_weight *= 2;
    for (int slot = 1; slot < MAX_SAMPLES; slot++) {
        struct sample *sample = &samples[slot];
        if (sample->weight >= lightest_weight || placeholders[slot])
            continue;
        if (random_share() * lightest_weight > sample->weight)
            drop((void *)sample->address);
        else
            sample->weight = lightest_weight;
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

static struct sample describe(enum kind kind, const char *library)
{
    struct sample sample = {.kind = kind, .born_ms = now_ms()};
    read_stack(&sample);
    if (library && !(sample.flags & STACK_IMPORT))
        sample.library = intern_text(library);
    uint64_t hash = mix((uint64_t)sample.library << 8 | sample.flags);
    for (int depth = 0; depth < STACK_DEPTH; depth++)
        hash = mix(hash ^ hash >> 32 ^ sample.frames[depth]);
    sample.stack = hash;
    return sample;
}

void remember(void *address, size_t size, uint64_t weight, enum kind kind, const char *library)
{
    if (!address || !lock())
        return;
    int error = errno;
    drop(address); /* in case its last free was missed */
    struct sample sample = describe(kind, library);
    uint16_t slot = claim_slot(), *bucket = bucket_of(address);
    sample.size = size;
    sample.weight = weight;
    sample.next = *bucket;
    samples[slot] = sample;
    placeholders[slot] = NULL;
    /* The doctor reads without the lock, so the address comes last. */
    __atomic_store_n(&samples[slot].address, (uint64_t)address, __ATOMIC_RELEASE);
    *bucket = slot;
    update_mark(address);
    errno = error;
    unlock();
}

COLD void forget_sample(const void *address)
{
    if (!address || !lock())
        return;
    const struct sample *gone = drop(address);
    uint64_t object_born_ms = gone && gone->kind == KIND_OBJECT ? gone->born_ms : 0;
    void *placeholder = object_born_ms ? placeholders[gone - samples] : NULL;
    unlock();
    if (placeholder)
        free_placeholder(placeholder);
    if (object_born_ms) /* Python's allocator is freeing it, so the GIL is held */
        note_freed_object(object_born_ms);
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
