/* Takes a profile, which lists the heaviest stacks of this moment with their names, so that it can
 * be read after the process has ended. The caller must hold the lock. */
#include "../sampler.h"
#include <string.h>
#include <sys/mman.h>

enum { TALLIES = 2048, MAX_PROBES = 16 };
enum { LARGE_BLOCK = 1 << 20, BLOCKS_PROBED = 4, PAGES_PROBED = 16 };

struct tally {
    float weight, certain, variance;
    float probed, touched; /* These count bytes of the stack's large blocks. */
    uint16_t example, blocks_probed;
};

static struct tally tallies[TALLIES];
static struct profile profile;
static uint16_t frame_ids[PROFILE_FRAMES];
static uint32_t text_ids[2 * PROFILE_FRAMES], text_places[COUNT(text_ids)];
static size_t frames_used, texts_used, text_end;

static bool is_touched(const struct sample *block, double at)
{
    unsigned char resident = 1;
    mincore((void *)((uint64_t)(block->address + at * block->size) & -PAGE), 1, &resident);
    return resident & 1;
}

/* A zeroed array takes no memory until it is written. A stack's blocks are taken to be alike. */
static float touched_share(const struct sample *block, struct tally *tally)
{
    if (block->size < LARGE_BLOCK || !tables.may_make_syscalls || block->kind == KIND_DEVICE)
        return 1;
    if (tally->blocks_probed >= BLOCKS_PROBED && block->size < tally->probed)
        return tally->touched / tally->probed;
    int touched = 0;
    if (is_touched(block, .5) && is_touched(block, .97))
        touched = PAGES_PROBED;
    else
        for (int probe = 0; probe < PAGES_PROBED; probe++)
            touched += is_touched(block, (probe + .5) / PAGES_PROBED);
    tally->blocks_probed++;
    tally->probed += block->size;
    tally->touched += (float)block->size * touched / PAGES_PROBED;
    return (float)touched / PAGES_PROBED;
}

static void count(uint16_t slot)
{
    const struct sample *sample = &tables.samples[slot];
    for (int probe = 0; probe < MAX_PROBES; probe++) {
        struct tally *tally = &tallies[((sample->stack >> 32) + probe) % TALLIES];
        if (tally->example && tables.samples[tally->example].stack != sample->stack)
            continue;
        float share = touched_share(sample, tally);
        float weight = share * sample->weight, size = share * sample->size;
        tally->example = slot;
        tally->weight += weight;
        tally->certain += size;
        tally->variance += weight > size ? weight * (weight - size) : 0;
        return;
    }
    profile.lighter[sample->flags / STACK_ROLE] += touched_share(sample, &(struct tally){0}) * sample->weight;
}

static uint32_t copy_text(uint32_t id)
{
    for (size_t index = 0; index < texts_used; index++)
        if (text_ids[index] == id)
            return text_places[index];
    size_t size = strlen(tables.text + id) + 1;
    if (!id || texts_used == COUNT(text_ids) || text_end + size > PROFILE_TEXT)
        return 0;
    memcpy(profile.text + text_end, tables.text + id, size);
    text_ids[texts_used] = id;
    text_places[texts_used] = text_end;
    text_end += size;
    return text_places[texts_used++];
}

static uint16_t copy_frame(uint16_t id)
{
    for (size_t index = 0; index < frames_used; index++)
        if (frame_ids[index] == id)
            return index;
    struct frame frame = tables.frames[id];
    if (frames_used == PROFILE_FRAMES || !(frame.file = copy_text(frame.file)))
        return 0;
    frame.function = copy_text(frame.function);
    profile.frames[frames_used] = frame;
    frame_ids[frames_used] = id;
    return frames_used++;
}

static struct heavy_stack named(const struct sample *sample, struct tally tally)
{
    struct heavy_stack stack = {tally.weight, tally.certain, tally.variance / (1 << 20),
                                .library = copy_text(sample->library), .flags = sample->flags};
    for (int depth = 0; depth < STACK_DEPTH; depth++)
        if (!(stack.frames[depth] = copy_frame(sample->frames[depth])))
            break;
    return stack;
}

static void name_heaviest(void)
{
    struct tally heaviest[PROFILE_STACKS + 1] = {0};
    for (const struct tally *tally = tallies; tally < tallies + TALLIES; tally++) {
        int place = PROFILE_STACKS;
        for (; place && heaviest[place - 1].weight < tally->weight; place--)
            heaviest[place] = heaviest[place - 1];
        heaviest[place] = *tally;
        struct tally left_out = heaviest[PROFILE_STACKS];
        profile.lighter[tables.samples[left_out.example].flags / STACK_ROLE] += left_out.weight;
    }
    for (int place = 0; place < PROFILE_STACKS && heaviest[place].example; place++)
        profile.stacks[place] = named(&tables.samples[heaviest[place].example], heaviest[place]);
}

/* Returns a profile with only the stack that asks for memory. It is valid until the next call. */
const struct profile *profile_of_requester(const struct sample *requester)
{
    memset(&profile, 0, offsetof(struct profile, frames));
    frames_used = text_end = 1; /* As in tables/names.c, 0 stands for none. */
    texts_used = 0;
    if (requester)
        profile.requester = named(requester, (struct tally){0});
    return &profile;
}

static uint32_t device_of(const struct sample *sample)
{
    return sample && sample->kind == KIND_DEVICE ? sample->library : 0;
}

/* Returns a profile of the requester's device, or of the host if the requester is on no device. */
const struct profile *take_profile(const struct sample *requester)
{
    profile_of_requester(requester);
    memset(tallies, 0, sizeof tallies);
    for (uint16_t slot = 1; slot < tables.samples_used; slot++) {
        const struct sample *sample = &tables.samples[slot];
        if (sample->address && !(sample->flags & STACK_IMPORT) && device_of(sample) == device_of(requester))
            count(slot);
    }
    name_heaviest();
    return &profile;
}
