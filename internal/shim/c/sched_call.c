/* Spinning for the reply to a call, which saves a sleep, a wake-up and a message. */
#include <sched.h>

#include "sched_policy.h"

/* About 50 microseconds, which few calls take. */
#define SPINS 2000

void softib_sched_note_call(struct softib_call_slot *slot)
{
	uint32_t leave_cpu = LOAD(slot->leave_cpu);

	if (leave_cpu && LOAD(softib_daemon_cpu)) {
		STORE(slot->leave_cpu, 0);
		if (leave_cpu == sched_getcpu() + 1U)
			softib_move_off_cpu(leave_cpu - 1);
	}
	slot->cpu = sched_getcpu();
}

static void relax(void)
{
#if defined(__x86_64__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("isb");
#endif
}

static bool spinning_can_help(void)
{
	return LOAD(softib_daemon_cpu) && !softib_daemon_runs_here();
}

uint32_t softib_sched_spin_for_reply(const struct softib_call_slot *slot)
{
	uint32_t state = LOAD(slot->state);

	for (int spins = 0; state & (SOFTIB_ASKED | SOFTIB_SENDING) && spins < SPINS && spinning_can_help(); spins++) {
		relax();
		state = LOAD(slot->state);
	}
	return state;
}
