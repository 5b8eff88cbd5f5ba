/* Decides when small objects need no watching, which spares a pure-Python loop most of the cost.
 *
 * They cannot take more memory without a new arena. And while no old sample dies, the
 * samples still describe all that lasts. So a job that only churns may rest until either
 * happens. All of this runs with the GIL held. */
#include "../sampler.h"

enum {
    WINDOW_MS = 250, /* also the age at which a sample is old */
    CHURN = 32 << 20, /* bytes a second; below it, a rest would save little */
    CANDIDATES_A_CLOCK_READING = 64,
    ALERT_IN_AGES = 3,
    LONGEST_ALERT_MS = 300000,
};

static uint64_t first_alert_ms, alert_until_ms;

/* The later in a job's life its heap changes, the less that looks like start-up. */
void stay_alert(void)
{
    uint64_t now = coarse_now_ms();
    first_alert_ms = first_alert_ms ? first_alert_ms : now;
    uint64_t length = (now - first_alert_ms) * ALERT_IN_AGES;
    alert_until_ms = now + (length < LONGEST_ALERT_MS ? length : LONGEST_ALERT_MS);
    end_rest();
}

bool is_alert(void) { return coarse_now_ms() <= alert_until_ms; }

void note_freed_object(uint64_t born_ms)
{
    if (coarse_now_ms() > born_ms + WINDOW_MS)
        stay_alert();
}

/* Call for each candidate. A rest leaves some hooks in place to hear the doctor, so the job
 * must be seen to use one of those. */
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
    bool may = can_hear && !is_alert() && candidates * MEAN_GAP / elapsed > CHURN / 1000;
    window_start_ms = now;
    candidates = can_hear = 0;
    return may;
}
