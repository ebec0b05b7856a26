/*
 * How a thread that polls shares its core. It makes no system call, so the scheduler lets it spin
 * for milliseconds in front of the very daemon or peer that it waits for. But every provider takes
 * a spin lock to poll, and there the thread can take turns with them.
 */
#include <sched.h>

#include "sched_policy.h"

#define LOCKS_PER_CHECK 16
/* A thread that polls keeps its core for this long between yields, since it may have work of its own. */
#define OWN_TURN_NS 20000

/* A yield that returns sooner found nobody waiting. One that returns later met a thread that does not take turns. */
#define SHORT_YIELD_NS 1500
#define LONG_YIELD_NS 500000
/* After a yield that let another thread take a short turn, so many follow at once. */
#define EAGER_YIELDS 64

static __thread struct {
	unsigned locks;
	unsigned eager_yields;
	int64_t yield_at; /* or 0 */
	int64_t keeps_core_until;
} self __attribute__((tls_model("initial-exec")));

/* On a busy machine a yield gives away a whole time slice, and then the thread keeps its next ones. */
void softib_yield(void)
{
	int64_t began = softib_now();

	if (began < self.keeps_core_until)
		return;
	REAL(sched_yield)();

	int64_t away = softib_now() - began;

	if (away > LONG_YIELD_NS)
		self.keeps_core_until = began + 4 * away;
	else if (away > SHORT_YIELD_NS)
		self.eager_yields = EAGER_YIELDS;
	else if (self.eager_yields)
		self.eager_yields--;
}

/* Yields at every check while the daemon waits for this core, or another thread takes turns too. Otherwise after each turn of our own. */
static void yield_in_turn(int64_t now)
{
	if (!self.yield_at)
		self.yield_at = self.eager_yields ? now : now + OWN_TURN_NS;
	if (now >= self.yield_at || softib_daemon_runs_here()) {
		softib_yield();
		self.yield_at = 0;
	}
}

void softib_note_post(bool in_ping_pong)
{
	if (in_ping_pong) /* the post itself gives the peer its turn */
		self.eager_yields = 0;
	self.locks = 0;
	self.yield_at = 0;
}

void softib_take_turns(void)
{
	self.locks++;
	if (self.locks % LOCKS_PER_CHECK == 0 && LOAD(softib_daemon_cpu) && softib_daemon_is_alive())
		yield_in_turn(softib_now());
}
