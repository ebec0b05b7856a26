/*
 * A Mellanox provider rings a doorbell with a plain store to a UAR, which wakes nobody. The daemon finds it on a timer,
 * unless the shim finds it first and announces it as it does any other post.
 */
#include <endian.h>
#include <sys/mman.h>

#include "sched_policy.h"

struct softib_file *softib_files_with_uars;

bool softib_sched_map_uars(struct softib_file *file, int fd)
{
	const struct softib_page *page = LOAD(file->page);
	void *window = NULL;
	sigset_t saved;

	if (!page || !LOAD(page->uars.count) || !LOAD(softib_daemon_cpu))
		return false;
	softib_lock(&saved);
	if (!file->uars && file->page) {
		/* The program may unmap its own view at any time. */
		window = softib_map_shared_part(file->uar_range, SOFTIB_UAR_WINDOW, PROT_READ | PROT_WRITE, fd, page->uars.window);
		if (window && !file->uar_range) {
			file->uar_range = window;
			file->next_with_uars = softib_files_with_uars;
			STORE(softib_files_with_uars, file);
		}
		STORE(file->uars, window);
	}
	softib_unlock(&saved);
	return window;
}

/* On each of these cards, the second word of a doorbell starts with the queue pair's number. */
static uint32_t bell_of(uint64_t doorbell)
{
	return ((uint32_t)be64toh(doorbell) >> 8) % SOFTIB_BELLS;
}

static void announce(struct softib_file *file, struct softib_page *page, char *window)
{
	uint32_t count = LOAD(page->uars.count);

	for (uint32_t i = 0; i < count && i < SOFTIB_UAR_WORDS; i++) {
		uint64_t *word = (uint64_t *)(window + page->uars.offsets[i] % SOFTIB_UAR_WINDOW);
		uint64_t doorbell = LOAD(*word);

		if (!doorbell)
			continue;
		/* It may be another thread's, whose next command must find it in one place or the other. */
		STORE(page->uars.taken[i], doorbell);
		doorbell = __atomic_exchange_n(word, 0, __ATOMIC_SEQ_CST);
		if (!doorbell)
			continue;
		STORE(page->uars.taken[i], doorbell);
		if (!softib_daemon_died(file))
			softib_sched_post(file, page, bell_of(doorbell));
	}
}

void softib_announce_doorbells(void)
{
	for (struct softib_file *file = LOAD(softib_files_with_uars); file; file = file->next_with_uars) {
		struct softib_page *page = LOAD(file->page);
		char *window = LOAD(file->uars);

		if (page && window)
			announce(file, page, window);
	}
}
