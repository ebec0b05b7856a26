/* How a program that posts and then spins shares the cores with the daemon. */
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "core.h"

#define WAITED_NS 15000 /* a gap between posts that shows the program to have been waiting */
#define MAX_NAP_NS 5000000

static int knob(const char *name, int def) { char *v = getenv(name); return v ? atoi(v) : def; }

static int64_t now(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000LL + t.tv_nsec;
}

void softib_note_core(struct softib_page *page)
{
	__atomic_store_n(&page->cpu, sched_getcpu() + 1, __ATOMIC_RELAXED);
}

void softib_share_core(struct softib_page *page, bool woke_daemon)
{
	static __thread int64_t last_post __attribute__((tls_model("initial-exec")));
	static int ky = -1, kn;
	if (ky < 0) { ky = knob("K_YIELD", 1); kn = knob("K_NAP", 500); }
	int64_t nap = LOAD(page->backlog) * (int64_t)kn;

	if (woke_daemon && ky)
		sched_yield();
	if (!nap)
		return;
	int64_t time = now();

	if (time - last_post > WAITED_NS) {
		struct timespec length = { .tv_nsec = nap < MAX_NAP_NS ? nap : MAX_NAP_NS };

		syscall(SYS_nanosleep, &length, NULL);
		time = now();
	}
	last_post = time;
}
