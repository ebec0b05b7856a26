/* How a program that posts and then spins shares the cores with the daemon. */
#include <errno.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "core.h"

/* A gap between posts that shows the program to have been waiting for completions. */
#define WAITED_NS 15000
#define MAX_NAP_NS 5000000

static __thread int64_t last_post __attribute__((tls_model("initial-exec")));
/* Where the thread last posted behind a backlog, until it is found waiting. */
static __thread struct softib_page *backlogged __attribute__((tls_model("initial-exec")));

/*
 * With more threads than cores, a sender that spins on a full queue takes its core
 * from the daemon, which is what it waits for. So it sleeps through half of its
 * backlog, and then refills the queue in one go.
 */
static void nap_through(int64_t backlog_ns)
{
	int64_t time = softib_now();

	if (time - last_post > WAITED_NS) {
		struct timespec nap = { .tv_nsec = backlog_ns / 2 < MAX_NAP_NS ? backlog_ns / 2 : MAX_NAP_NS };
		int saved = errno;

		/* Not libc's, which is a cancellation point. */
		syscall(SYS_nanosleep, &nap, NULL);
		errno = saved;
		time = softib_now();
	}
	last_post = time;
}

/* The next post may be long in coming: the thread can be polling on the core of the daemon that it waits for. */
void softib_nap_if_waiting(void)
{
	if (backlogged && softib_now() - last_post > WAITED_NS) {
		uint32_t backlog = LOAD(backlogged->backlog);

		backlogged = NULL;
		if (backlog)
			nap_through(backlog * 1000LL);
	}
}

void softib_post(struct softib_file *file, struct softib_page *page, uint32_t bell)
{
	static __thread uint32_t gathered __attribute__((tls_model("initial-exec")));
	uint32_t backlog = LOAD(page->backlog);

	__atomic_store_n(&page->cpu, sched_getcpu() + 1, __ATOMIC_RELAXED);
	softib_ring(page, bell);
	backlogged = backlog ? page : NULL;
	/* The daemon clears gather and then looks at the bells, so one of us sees the other's store. */
	if (++gathered < __atomic_load_n(&page->gather, __ATOMIC_SEQ_CST))
		return;
	gathered = 0;
	/* The daemon may have been woken on this core, where we are about to spin. */
	if (softib_wake(file) && !backlog) {
		softib_offer_seat();
		sched_yield();
	} else if (backlog) {
		nap_through(backlog * 1000LL);
	}
}
