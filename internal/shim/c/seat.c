/*
 * Leaving a core to the daemon. A program that polls makes no system call, and the scheduler
 * lets it spin for milliseconds on the very core where the daemon waits with its completion.
 * But every provider takes a spin lock to poll, and there the thread can stand aside.
 */
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "core.h"

#define LOCKS_PER_LOOK 16
/* A thread keeps the daemon waiting this long, since it may have work of its own, and then sleeps for at most this long. */
#define OWN_TURN_NS 20000
#define ASIDE_NS 500000

static uint32_t *seat;

void softib_map_seat(int fd)
{
	/* Never unmapped: other threads may be looking. */
	void *mapping = (void *)syscall(SYS_mmap, NULL, sizeof(*seat), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0L);

	STORE(seat, mapping == MAP_FAILED ? NULL : mapping);
}

static uint32_t own_seat(void)
{
	return sched_getcpu() + 1;
}

bool softib_daemon_runs_elsewhere(void)
{
	const uint32_t *word = LOAD(seat);

	return word && (LOAD(*word) & ~SOFTIB_SEAT_AWAITED) != own_seat();
}

void softib_offer_seat(void)
{
	uint32_t *word = LOAD(seat), empty = 0;

	if (word)
		__atomic_compare_exchange_n(word, &empty, own_seat(), false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

static void stand_aside_if_in_the_way(uint32_t *word)
{
	static __thread int64_t in_the_way_since __attribute__((tls_model("initial-exec")));
	uint32_t taken = LOAD(*word);

	if ((taken & ~SOFTIB_SEAT_AWAITED) != own_seat()) {
		in_the_way_since = 0;
	} else if (!in_the_way_since) {
		in_the_way_since = softib_now();
	} else if (softib_now() - in_the_way_since > OWN_TURN_NS &&
		   __atomic_compare_exchange_n(word, &taken, taken | SOFTIB_SEAT_AWAITED, false, __ATOMIC_SEQ_CST,
					       __ATOMIC_RELAXED)) {
		int saved = errno;

		syscall(SYS_futex, word, FUTEX_WAIT, taken | SOFTIB_SEAT_AWAITED, &(struct timespec){ 0, ASIDE_NS }, NULL, 0);
		errno = saved;
		in_the_way_since = 0;
	}
}

EXPORT int pthread_spin_lock(pthread_spinlock_t *lock)
{
	static __thread unsigned locks __attribute__((tls_model("initial-exec")));
	uint32_t *word = LOAD(seat);

	if (word && ++locks % LOCKS_PER_LOOK == 0 && !(LOAD(*softib_daemon_alive()) & FUTEX_OWNER_DIED)) {
		softib_nap_if_waiting();
		stand_aside_if_in_the_way(word);
	}
	return REAL(pthread_spin_lock)(lock);
}
