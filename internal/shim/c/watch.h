/* Telling the daemon of registered pages that leave the program. */
#ifndef SOFTIB_WATCH_H
#define SOFTIB_WATCH_H

#include <sys/mman.h>
#include <unistd.h>

#include "core.h"

#ifdef __x86_64__
#define LIBC_VERSION "GLIBC_2.2.5"
#else
#define LIBC_VERSION "GLIBC_2.17"
#endif

/*
 * Exports softib_NAME as libc's version of NAME and as nothing else, which hides it from dlsym.
 * The memory hooks of UCX, libfabric and Open MPI overwrite the function that dlsym finds. That
 * must be libc's, or they would miss the calls within libc, and we would miss them all.
 */
#define EXPORT_TO_LINKER(name) __asm__(".symver softib_" #name ", " #name "@" LIBC_VERSION)

/* Complains if calls of bound go straight to the kernel, as those of tcmalloc's mmap do. */
void softib_probe_mmap(__typeof__(&mmap) bound);

/* NULL without a session. */
extern const struct softib_watch *softib_watch __attribute__((visibility("hidden")));

void softib_start_watch(int fd);

/* Returns the serial of the latest registration, or 0 if none is left. */
static inline uint64_t softib_serial(void)
{
	const struct softib_watch *watch = LOAD(softib_watch);

	return watch && LOAD(watch->regions) ? LOAD(watch->serial) : 0;
}

/* False if no region touches the range. It makes no system call. */
bool softib_may_be_registered(uintptr_t start, size_t length);

/* Has the posted work done, if the range may be registered, and then returns softib_serial(). Else 0. */
uint64_t softib_before_loss(uintptr_t start, size_t length);

/* Makes the range stale in the regions up to serial. A later one is another thread's, over new pages. */
void softib_lose(uint64_t serial, uintptr_t start, size_t length, const char *by);

static inline uintptr_t softib_page_up(uintptr_t address)
{
	uintptr_t mask = getpagesize() - 1;

	return (address + mask) & ~mask;
}

#endif
