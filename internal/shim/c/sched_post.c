/* What a thread does with its core after a post. */
#include <sched.h>

#include "sched_policy.h"

/* The longest that a thread of a ping-pong yields to its peer. */
#define PEERS_TURN_NS 100000

/* The thread may go on to poll its memory, where nothing would make it yield to the peer that is to write there. */
static void yield_until_peer_posts(const struct softib_page *page, uint32_t peer_posts)
{
	int64_t began = softib_now();

	do
		REAL(sched_yield)();
	while (LOAD(page->peer_posts) == peer_posts && softib_now() - began < PEERS_TURN_NS);
}

void softib_sched_post(struct softib_file *file, struct softib_page *page, uint32_t bell)
{
	if (!LOAD(softib_daemon_cpu)) {
		softib_ring(page, bell);
		softib_wake(file);
		return;
	}

	uint32_t backlog = LOAD(page->backlog);
	uint32_t shared_cpu = LOAD(page->shared_cpu), peer_posts = LOAD(page->peer_posts);
	uint32_t cpu = sched_getcpu() + 1;

	if (LOAD(page->cpu) != cpu)
		STORE(page->cpu, cpu);
	softib_note_post(shared_cpu);
	softib_ring(page, bell);

	bool woken = softib_wake(file);

	if (backlog) {
		softib_nap_through_backlog(backlog);
	} else if (shared_cpu) {
		if (shared_cpu != cpu)
			softib_move_to_cpu(shared_cpu - 1);
		yield_until_peer_posts(page, peer_posts);
	} else if (woken) {
		softib_yield(); /* the daemon may be waiting for this core, where we are about to spin */
	}
}

void softib_sched_write(struct softib_file *file, struct softib_page *page)
{
	if (LOAD(softib_daemon_cpu)) /* knowing our core lets the daemon spin for the next message */
		STORE(page->cpu, sched_getcpu() + 1);
	softib_ring(page, 0);
	softib_wake(file);
}
