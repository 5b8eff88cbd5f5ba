/* Keeps the append-only tables of texts and frames. Entry 0 of each means "unknown",
 * and is returned once the table is full. */
#include "../sampler.h"
#include <string.h>

enum { TEXT_SLOTS = 1 << 15, FRAME_SLOTS = 1 << 17, MAX_PROBES = 64 };

static char text[MAX_TEXT];
static uint32_t text_slots[TEXT_SLOTS];
static struct frame frames[MAX_FRAMES];
static uint16_t frame_slots[FRAME_SLOTS];

void start_names(void)
{
    tables.text = text;
    tables.frames = frames;
    tables.text_used = tables.frames_used = 1;
}

/* Returns the FNV-1a hash. */
uint64_t hash_text(const char *string)
{
    uint64_t hash = 0xCBF29CE484222325ull;
    for (; *string; string++)
        hash = (hash ^ (unsigned char)*string) * 0x100000001B3ull;
    return hash;
}

uint32_t intern_text(const char *string)
{
    uint64_t hash = mix(hash_text(string)) >> 32;
    for (int probe = 0; probe < MAX_PROBES; probe++) {
        uint32_t *slot = &text_slots[(hash + probe) % TEXT_SLOTS];
        if (!*slot) {
            size_t size = strlen(string) + 1;
            if (tables.text_used + size > MAX_TEXT)
                return 0;
            *slot = tables.text_used;
            memcpy(text + *slot, string, size);
            __atomic_store_n(&tables.text_used, *slot + size, __ATOMIC_RELEASE);
        }
        if (!strcmp(text + *slot, string))
            return *slot;
    }
    return 0;
}

uint16_t intern_frame(struct frame frame)
{
    uint64_t hash = mix(mix((uint64_t)frame.file << 32 | frame.function) ^ frame.line) >> 32;
    for (int probe = 0; probe < MAX_PROBES; probe++) {
        uint16_t *slot = &frame_slots[(hash + probe) % FRAME_SLOTS];
        if (!*slot) {
            if (tables.frames_used == MAX_FRAMES)
                return 0;
            *slot = tables.frames_used;
            frames[*slot] = frame;
            __atomic_store_n(&tables.frames_used, *slot + 1, __ATOMIC_RELEASE);
        }
        if (!memcmp(&frames[*slot], &frame, sizeof frame))
            return *slot;
    }
    return 0;
}
