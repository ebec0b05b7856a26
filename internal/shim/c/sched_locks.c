/*
 * A provider makes no system call to poll or, on a Mellanox card, to post. But it takes a spin lock for both, and
 * there the shim can share the core and announce the post. The program's own locks go straight on to libc.
 */
#include <link.h>
#include <pthread.h>
#include <sched.h>

#include "sched_policy.h"

#define MAX_PROVIDERS 8

struct code {
	uintptr_t start, length;
};

static struct code providers[MAX_PROVIDERS];
static unsigned provider_count;

/* The first that the thread took of the provider's locks that it holds. */
static __thread pthread_spinlock_t *outermost __attribute__((tls_model("initial-exec")));

static bool is_in_provider(const void *address)
{
	for (unsigned i = LOAD(provider_count); i > 0; i--)
		if ((uintptr_t)address - providers[i - 1].start < providers[i - 1].length)
			return true;
	return false;
}

/* Widens a range of no length to the segment that it lies in. */
static int find_segment(struct dl_phdr_info *library, size_t size, void *range)
{
	struct code *code = range;

	(void)size;
	for (const ElfW(Phdr) *header = library->dlpi_phdr; header < library->dlpi_phdr + library->dlpi_phnum; header++) {
		struct code segment = { library->dlpi_addr + header->p_vaddr, header->p_memsz };

		if (header->p_type == PT_LOAD && code->start - segment.start < segment.length) {
			*code = segment;
			return 1;
		}
	}
	return 0;
}

void softib_sched_note_provider(const void *address)
{
	struct code code = { (uintptr_t)address, 0 };
	sigset_t saved;

	if (!LOAD(softib_daemon_cpu) || is_in_provider(address) || !dl_iterate_phdr(find_segment, &code))
		return;
	softib_lock(&saved);
	if (provider_count < MAX_PROVIDERS && !is_in_provider(address)) {
		providers[provider_count] = code;
		STORE(provider_count, provider_count + 1);
	}
	softib_unlock(&saved);
}

static __attribute__((noinline)) int lock_for_provider(pthread_spinlock_t *lock)
{
	if (!outermost) {
		softib_take_turns();
		if (LOAD(softib_files_with_uars))
			outermost = lock;
	}
	return REAL(pthread_spin_lock)(lock);
}

EXPORT int pthread_spin_lock(pthread_spinlock_t *lock)
{
	if (is_in_provider(__builtin_return_address(0)))
		return lock_for_provider(lock);
	return REAL(pthread_spin_lock)(lock);
}

/* Announcing may yield or sleep, so it waits for the last lock. */
static __attribute__((noinline)) int unlock_outermost(pthread_spinlock_t *lock)
{
	int result = REAL(pthread_spin_unlock)(lock);

	outermost = NULL;
	softib_announce_doorbells();
	return result;
}

EXPORT int pthread_spin_unlock(pthread_spinlock_t *lock)
{
	if (lock == outermost)
		return unlock_outermost(lock);
	return REAL(pthread_spin_unlock)(lock);
}

/* UCX writes its own requests and takes no lock, but the MPI library above it may yield while it waits. */
EXPORT int sched_yield(void)
{
	softib_announce_doorbells();
	return REAL(sched_yield)();
}
