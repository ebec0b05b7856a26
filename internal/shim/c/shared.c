/*
 * The memory that the daemon shares with the whole process. It is mapped by a direct system call, which no memory
 * hook sees, because the lock is held. It is never unmapped, because other threads may be reading it.
 */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "core.h"

const uint32_t *softib_liveness_futex;
const struct softib_watch *softib_watch;
struct softib_calls *softib_calls;

void *softib_map_shared_part(void *address, size_t length, int protection, int fd, off_t offset)
{
	void *mapping = (void *)syscall(SYS_mmap, address, length, protection, MAP_SHARED | (address ? MAP_FIXED : 0), fd, offset);

	return mapping == MAP_FAILED ? NULL : mapping;
}

void *softib_map_shared(void *address, size_t length, int protection, int fd)
{
	return softib_map_shared_part(address, length, protection, fd, 0);
}

/* The files of an earlier daemon keep that daemon's futex. */
bool softib_map_liveness_futex(int fd)
{
	const uint32_t *futex = softib_map_shared(NULL, sizeof(*futex), PROT_READ, fd);

	if (futex)
		STORE(softib_liveness_futex, futex);
	return futex;
}

void softib_map_watch(int fd)
{
	STORE(softib_watch, softib_map_shared(NULL, sizeof(*softib_watch), PROT_READ, fd));
}

void softib_map_calls(int fd)
{
	STORE(softib_calls, softib_map_shared(softib_calls, sizeof(*softib_calls), PROT_READ | PROT_WRITE, fd));
}
