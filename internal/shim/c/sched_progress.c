/*
 * On mlx5, UCX takes the provider's place: it writes requests and reads completions itself, with no lock and no system call.
 * But whoever waits for it calls ucp_worker_progress. So there the shim does what it does at a provider's locks.
 */
#include <string.h>

#include "loading.h"
#include "sched_policy.h"

#define PROGRESS "ucp_worker_progress"

static unsigned (*progress)(void *worker);

static unsigned progress_in_turn(void *worker)
{
	softib_announce_doorbells();
	softib_take_turns();
	return LOAD(progress)(worker);
}

static void *progress_wrapper(const char *name)
{
	return strcmp(name, PROGRESS) == 0 ? progress_in_turn : NULL;
}

static bool is_what_wrapper_calls(const char *name, void *function)
{
	(void)name;
	return function == LOAD(progress);
}

static void rebind_progress(const struct link_map *library, void *unused)
{
	(void)unused;
	softib_rebind_some(library, (void *)library, progress_wrapper, is_what_wrapper_calls);
}

void softib_sched_note_uars(void)
{
	int saved = errno;

	/* With a second copy of UCX, or a profiler's wrapper, the shim could not know which one a caller means. */
	void *only = softib_only_definition(PROGRESS);

	if (only) {
		STORE(progress, only);
		softib_each_library(NULL, rebind_progress, NULL);
		dlerror(); /* the program must not find our failures there */
	}
	errno = saved;
}
