/* The table of live samples, and the ring of events. */
#include "sampler.h"
#include <errno.h>

uint64_t buckets_in_use[(1 << BUCKET_BITS) / 64];
static uint16_t buckets[1 << BUCKET_BITS];
static struct sample samples[MAX_SAMPLES], events[MAX_EVENTS];
static uint16_t first_free;
uint64_t weight_dropped;

static uint16_t *bucket_of(const void *address)
{
    return &buckets[((uint64_t)address >> 4) % COUNT(buckets)];
}

static void mark_use_of(const uint16_t *bucket)
{
    uint64_t *word = &buckets_in_use[(bucket - buckets) / 64], bit = 1ull << (bucket - buckets) % 64;
    __atomic_store_n(word, *bucket ? *word | bit : *word & ~bit, __ATOMIC_RELEASE);
}

void start_samples(void)
{
    board.samples = samples;
    board.samples_used = 1; /* slot 0 stands for "none" */
    board.events = events;
}

/* Needs the lock, except in the copy, which has one thread. */
const struct sample *find_sample(const void *address)
{
    uint16_t slot = address ? *bucket_of(address) : 0;
    while (slot && samples[slot].address != (uint64_t)address)
        slot = samples[slot].next;
    return slot ? &samples[slot] : NULL;
}

static bool drop(const void *address)
{
    for (uint16_t *link = bucket_of(address); *link; link = &samples[*link].next) {
        uint16_t slot = *link;
        if (samples[slot].address == (uint64_t)address) {
            *link = samples[slot].next;
            mark_use_of(bucket_of(address));
            samples[slot].address = 0;
            weight_dropped += samples[slot].weight;
            samples[slot].next = first_free;
            first_free = slot;
            return true;
        }
    }
    return false;
}

/* Makes room without bias: a light sample either goes or takes on the weight of others. */
static void thin(void)
{
    lightest_weight *= 2;
    for (int slot = 1; slot < MAX_SAMPLES; slot++) {
        struct sample *sample = &samples[slot];
        if (sample->weight >= lightest_weight)
            continue;
        if (random_share() * lightest_weight > sample->weight)
            drop((void *)sample->address);
        else
            sample->weight = lightest_weight;
    }
}

static uint16_t claim_slot(void)
{
    if (!first_free && board.samples_used < MAX_SAMPLES)
        return board.samples_used++;
    while (!first_free)
        thin();
    uint16_t slot = first_free;
    first_free = samples[slot].next;
    return slot;
}

static struct sample describe(enum kind kind, const char *library, uint64_t now)
{
    struct sample sample = {.kind = kind, .born_ms = now / 1000000};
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
    uint64_t start = now_ns();
    drop(address); /* in case its last free was missed */
    struct sample sample = describe(kind, library, start);
    uint16_t slot = claim_slot(), *bucket = bucket_of(address);
    sample.size = size;
    sample.weight = weight;
    sample.next = *bucket;
    samples[slot] = sample;
    /* The doctor reads without the lock, so the address comes last. */
    __atomic_store_n(&samples[slot].address, (uint64_t)address, __ATOMIC_RELEASE);
    *bucket = slot;
    mark_use_of(bucket);
    board.sampling_ns += now_ns() - start;
    errno = error;
    unlock();
}

COLD void forget_sample(const void *address)
{
    const struct sample *first = &samples[*bucket_of(address)];
    /* Usually a stranger in a bucket of one, which needs no lock to tell. The head is
     * read again because a slot that was dropped meanwhile links to free slots. */
    bool alone = __atomic_load_n(&first->address, __ATOMIC_ACQUIRE) != (uint64_t)address &&
                 __atomic_load_n(&first->next, __ATOMIC_ACQUIRE) == 0;
    if (alone && first == &samples[__atomic_load_n(bucket_of(address), __ATOMIC_ACQUIRE)])
        return;
    if (address && lock()) {
        const struct sample *sample = find_sample(address);
        uint64_t object_born_ms = sample && sample->kind == KIND_OBJECT ? sample->born_ms : 0;
        drop(address);
        unlock();
        if (object_born_ms) /* Python's allocator is freeing it, so the GIL is held */
            note_freed_object(object_born_ms);
    }
}

void note_event(enum kind kind, uint64_t key)
{
    if (!recording || !lock())
        return;
    int error = errno;
    struct sample event = describe(kind, NULL, now_ns());
    event.address = key;
    events[board.events_seen % MAX_EVENTS] = event;
    __atomic_store_n(&board.events_seen, board.events_seen + 1, __ATOMIC_RELEASE);
    errno = error;
    unlock();
}
