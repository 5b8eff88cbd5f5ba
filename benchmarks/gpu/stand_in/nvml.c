/* Built as libnvidia-ml.so.1: the calls of nvml.h that stanch makes, with their layouts.
 *
 * STAND_IN_PIDS=hidden gives pids of another namespace, as in a container. STAND_IN_MIG divides
 * card 1, of which CUDA then sees one half. */
#include "ledger.h"
#include <string.h>

enum { SUCCESS, NOT_SUPPORTED = 3, NO_PERMISSION, NOT_FOUND = 6, INSUFFICIENT_SIZE };
struct card { int index, is_part; const char *uuid; };
struct memory { uint64_t total, free, used; };
struct process { unsigned pid; uint64_t used; unsigned gpu_instance, compute_instance; };

static struct card cards[] = {{0, 0, "GPU-aaaa1111"}, {1, 0, "GPU-bbbb2222"}, {1, 1, "MIG-cccc3333"}};

static int is_divided(struct card *card) { return getenv("STAND_IN_MIG") && card == &cards[1]; }

int nvmlInitWithFlags(unsigned flags) { return SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = CARDS, SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct card **card) { return *card = &cards[index], SUCCESS; }
int nvmlDeviceGetUUID(struct card *card, char *uuid, unsigned size) { return strcpy(uuid, card->uuid), SUCCESS; }
int nvmlDeviceGetMigDeviceHandleByIndex(struct card *card, unsigned index, struct card **part) { return *part = &cards[2], SUCCESS; }
int nvmlDeviceGetGraphicsRunningProcesses_v3(struct card *card, unsigned *count, struct process *all) { return *count = 0, SUCCESS; }

int nvmlDeviceGetMigMode(struct card *card, unsigned *now, unsigned *next)
{
    *now = *next = is_divided(card);
    return *now ? SUCCESS : NOT_SUPPORTED;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, struct card **card)
{
    for (*card = cards; *card <= &cards[2]; ++*card)
        if (!strcmp((*card)->uuid, uuid))
            return SUCCESS;
    return NOT_FOUND;
}

int nvmlDeviceGetMemoryInfo(struct card *card, struct memory *memory)
{
    struct user users[MOST_USERS];
    unsigned count;
    uint64_t used = read_ledger(card->index, users, &count), size = CARD_SIZE >> card->is_part;
    *memory = (struct memory){size, size - used, used};
    return is_divided(card) ? NO_PERMISSION : SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(struct card *card, unsigned *count, struct process *all)
{
    struct user users[MOST_USERS];
    unsigned room = *count, offset = getenv("STAND_IN_PIDS") ? 1 << 23 : 0;
    read_ledger(card->index, users, count);
    if (*count > room)
        return INSUFFICIENT_SIZE;
    for (unsigned at = 0; at < *count; at++)
        all[at] = (struct process){users[at].pid + offset, users[at].bytes};
    return SUCCESS;
}
