/* Decides when the sampler may rest, which means that it stops sampling small objects. That spares a
 * pure-Python loop most of the cost. All of this file runs with the GIL held.
 *
 * Small objects cannot take more memory without a new arena. And while no old sample dies, the
 * samples still describe all that lasts. So a rest goes on until one of those two things happens. */
#include "../sampler.h"

enum {
    WINDOW_MS = 250, /* This is also the age at which a sample is old. */
    CHURN = 32 << 20, /* Below this many bytes a second, a rest would save little. */
    CANDIDATES_A_CLOCK_READING = 64,
    ALERT_IN_AGES = 3,
    LONGEST_ALERT_MS = 300000,
};

static uint64_t first_alert_ms, alert_until_ms;

/* Ends any rest and puts off the next. The wait grows with the job's age, since a late change of the
 * heap looks less like start-up. */
void postpone_rest(void)
{
    uint64_t now = coarse_now_ms();
    first_alert_ms = first_alert_ms ? first_alert_ms : now;
    uint64_t length = (now - first_alert_ms) * ALERT_IN_AGES;
    alert_until_ms = now + (length < LONGEST_ALERT_MS ? length : LONGEST_ALERT_MS);
    end_rest();
}

bool is_rest_postponed(void) { return coarse_now_ms() <= alert_until_ms; }

void note_freed_object(uint64_t born_ms)
{
    if (coarse_now_ms() > born_ms + WINDOW_MS)
        postpone_rest();
}

/* Call this for each candidate. During a rest the doctor's requests are noticed only by the hooks
 * that stay in place, so the job must have been seen to use one of those. */
bool may_rest(bool by_lasting_hook)
{
    static uint64_t window_start_ms, candidates;
    static bool can_hear;
    can_hear |= by_lasting_hook;
    if (LIKELY(++candidates % CANDIDATES_A_CLOCK_READING))
        return false;
    uint64_t now = coarse_now_ms(), elapsed = now - window_start_ms;
    if (elapsed < WINDOW_MS)
        return false;
    bool may = can_hear && !is_rest_postponed() && candidates * MEAN_GAP / elapsed > CHURN / 1000;
    window_start_ms = now;
    candidates = can_hear = 0;
    return may;
}
