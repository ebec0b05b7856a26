/*
 * mmap has two entries. UCX watches a program's memory by overwriting the code of the mmap that
 * dlsym finds, with a jump to its own, which goes straight to the kernel. So dlsym finds one entry,
 * while programs bind to the other by libc's symbol version, and their rings never reach the first.
 */
#include <dlfcn.h>
#include <sys/mman.h>

#include "sched_policy.h"
#include "watch.h"

enum { PROBE_FD = -7700 };

static bool probe_arrived;

bool softib_maps_our_file(int flags, int fd)
{
	if (fd == PROBE_FD)
		STORE(probe_arrived, true);
	return !(flags & MAP_ANONYMOUS) && softib_file(fd);
}

EXPORT void *softib_mmap_by_name(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	if (softib_maps_our_file(flags, fd)) {
		softib_sched_note_provider(__builtin_return_address(0));
		return softib_mmap(address, length, protection, flags, fd, offset);
	}
	return REAL(mmap)(address, length, protection, flags, fd, offset);
}
__asm__(".symver softib_mmap_by_name, mmap@@SOFTIB");

EXPORT void *softib_mmap_by_version(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	/* Never inlined, since whoever has patched it wants to see the call. */
	__typeof__(&mmap) volatile by_name = softib_mmap_by_name;

	if (softib_maps_our_file(flags, fd)) {
		softib_sched_note_provider(__builtin_return_address(0));
		return softib_mmap(address, length, protection, flags, fd, offset);
	}
	return softib_watch_mmap(by_name, address, length, protection, flags, fd, offset);
}
__asm__(".symver softib_mmap_by_version, mmap@" LIBC_VERSION);
EXPORT_ALIAS(mmap64, softib_mmap_by_version);

void softib_probe_mmap(__typeof__(&mmap) bound)
{
	Dl_info library;

	if (bound == softib_mmap_by_version)
		return;
	bound(NULL, 0, PROT_READ, MAP_SHARED, PROBE_FD, 0);
	if (!LOAD(probe_arrived) && dladdr(bound, &library))
		softib_complain("%s has its own mmap, which hides softib's, so no queue can be made: put it last in LD_PRELOAD, "
				"as in softib run -- sh -c 'LD_PRELOAD=$LD_PRELOAD:LIBRARY exec CMD'", library.dli_fname);
}
