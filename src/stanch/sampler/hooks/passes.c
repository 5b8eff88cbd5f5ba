/* Tells from PyTorch's own frames what a block on a device is for, and which forward passes lead to
 * a backward pass. A job that dies in its first step has had no snapshot that could tell. */
#include "../sampler.h"
#include <string.h>

enum { TRAINED_BITS = 16 };

bool (*is_gradient_on)(void);
static uint64_t backward_ms;
static uint16_t backward_frames[STACK_DEPTH];
/* A bit marks each stack whose activations have lived through a backward pass. */
static uint64_t trained[(1 << TRAINED_BITS) / 64];

static bool is(const char *function, const char *name) { return !strcmp(function, name); }

enum role role_of_code(const char *file, const char *function)
{
    if (strstr(file, "/torch/optim/"))
        return ROLE_OPTIMIZER;
    if (strstr(file, "/torch/autograd/__init__.py"))
        return is(function, "backward") || is(function, "grad") ? ROLE_GRADIENTS : ROLE_NONE;
    if (!strstr(file, "/torch/nn/modules/"))
        return ROLE_NONE;
    if (is(function, "_call_impl"))
        return ROLE_ACTIVATIONS;
    return is(function, "_apply") || is(function, "__init__") ? ROLE_WEIGHTS : ROLE_NONE;
}

/* A device's backward pass runs on a thread that has no Python frames. */
void note_role(struct sample *sample, enum role role)
{
    if (role == ROLE_GRADIENTS)
        memcpy(backward_frames, sample->frames, sizeof backward_frames);
    if (sample->kind != KIND_DEVICE)
        return;
    if (sample->flags & STACK_HINT) {
        role = ROLE_GRADIENTS;
        if (backward_frames[0]) {
            memcpy(sample->frames, backward_frames, sizeof backward_frames);
            sample->flags = 0;
        }
    }
    if (role == ROLE_ACTIVATIONS && is_gradient_on && !is_gradient_on())
        role = ROLE_NONE;
    if (role == ROLE_GRADIENTS)
        backward_ms = sample->born_ms;
    sample->flags = (sample->flags & STACK_HINT) + role * STACK_ROLE;
}

static bool is_activation(const struct sample *sample) { return sample->flags / STACK_ROLE == ROLE_ACTIVATIONS; }
static uint64_t bit_of(const struct sample *sample) { return sample->stack >> (64 - TRAINED_BITS); }

void note_freed_on_device(const struct sample *gone)
{
    if (is_activation(gone) && gone->born_ms < backward_ms)
        trained[bit_of(gone) / 64] |= 1ull << bit_of(gone) % 64;
}

/* Adds the live activations on the requester's device to the entry. None counts as `without_backward`
 * before the first backward pass, since until then training cannot be told from evaluation. */
void weigh_activations(struct entry *entry, const struct sample *requester, uint64_t refused_ms)
{
    for (const struct sample *block = tables.samples; block < tables.samples + tables.samples_used; block++) {
        if (!block->address || block->library != requester->library || !is_activation(block))
            continue;
        bool is_trained = trained[bit_of(block) / 64] >> bit_of(block) % 64 & 1;
        if (backward_ms < block->born_ms) {
            entry->since_backward += block->weight;
            entry->without_backward += backward_ms && !is_trained ? block->weight : 0;
        }
        if (block->born_ms < refused_ms)
            entry->of_refused_pass += block->weight;
    }
}
