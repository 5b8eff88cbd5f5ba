/* Built as libcuda.so.1. It shares the cards out among processes, and charges each a context. */
#include "ledger.h"
#include <string.h>

static const uint64_t CONTEXT = 24 << 20;
static uint64_t held[CARDS];

static int card_at(int index)
{
    const char *entry = getenv("CUDA_VISIBLE_DEVICES");
    for (int skipped = 0; entry && skipped < index; skipped++)
        entry = strchr(entry, ',') + 1;
    return entry ? atoi(entry) : index;
}

/* A negative size gives memory back. Returns whether there was room. */
int driver_take(int index, int64_t size)
{
    struct user users[MOST_USERS];
    unsigned count;
    char path[4096];
    int card = card_at(index);
    size += held[card] ? 0 : CONTEXT;
    if (size > 0 && read_ledger(card, users, &count) + size > CARD_SIZE)
        return 0;
    held[card] += size;
    snprintf(path, sizeof path, "%s/%d.%d", getenv("STAND_IN_LEDGER"), card, getpid());
    int file = open(path, O_WRONLY | O_CREAT, 0600);
    int is_written = write(file, &held[card], sizeof *held) > 0;
    close(file);
    return is_written;
}

uint64_t driver_card_size(void) { return CARD_SIZE; }

/* As cudaFreeAsync, or the event that is recorded for a block which a second stream has used. */
void driver_note_free(void) {}
