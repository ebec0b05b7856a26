/*
 * A provider makes no system call to poll or, on a Mellanox card, to post. But it takes a spin lock for both, and there the
 * shim can share the core and announce the post. Only the provider's references lead here, so a program's own locks cost nothing.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "loading.h"
#include "sched_policy.h"

#define KNOWN_CALLERS 16

/* The first that the thread took of the provider's locks that it holds. */
static __thread pthread_spinlock_t *outermost __attribute__((tls_model("initial-exec")));

static int lock_for_provider(pthread_spinlock_t *lock)
{
	if (!outermost) {
		softib_take_turns();
		if (LOAD(softib_files_with_uars))
			outermost = lock;
	}
	return REAL(pthread_spin_lock)(lock);
}

/* Announcing may yield or sleep, so it waits for the last lock. */
static int unlock_for_provider(pthread_spinlock_t *lock)
{
	int result = REAL(pthread_spin_unlock)(lock);

	if (lock == outermost) {
		outermost = NULL;
		softib_announce_doorbells();
	}
	return result;
}

static void *lock_wrapper(const char *name)
{
	return strcmp(name, "pthread_spin_lock") == 0 ? lock_for_provider : NULL;
}

static void *unlock_wrapper(const char *name)
{
	return strcmp(name, "pthread_spin_unlock") == 0 ? unlock_for_provider : NULL;
}

/* A sanitizer that is linked into the program comes before what the wrappers call, and must go on seeing the locks. */
static bool is_what_wrappers_call(const char *name, void *function)
{
	(void)name;
	return function == REAL(pthread_spin_lock) || function == REAL(pthread_spin_unlock);
}

/* Finding a library is slow, and a provider maps each of its queues from one of a few places. */
static bool is_new_caller(void *address)
{
	static void *callers[KNOWN_CALLERS];

	for (unsigned i = 0; i < KNOWN_CALLERS; i++) {
		void *known = NULL;

		if (__atomic_compare_exchange_n(&callers[i], &known, address, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
			return true;
		if (known == address)
			break;
	}
	return false;
}

void softib_sched_note_provider(void *address)
{
	int saved = errno;
	const struct link_map *library = LOAD(softib_daemon_cpu) && is_new_caller(address) ? softib_library_at(address) : NULL;

	if (library) {
		/* Another thread may be in the provider, and must not lock through the shim and unlock past it. */
		softib_rebind_some(library, RTLD_DEFAULT, unlock_wrapper, is_what_wrappers_call);
		softib_rebind_some(library, RTLD_DEFAULT, lock_wrapper, is_what_wrappers_call);
	}
	errno = saved;
}

/* A program that posts with no lock may yield while it waits. */
EXPORT int sched_yield(void)
{
	softib_announce_doorbells();
	return REAL(sched_yield)();
}
