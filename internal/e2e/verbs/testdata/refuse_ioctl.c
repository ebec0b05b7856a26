/* A preloaded library that answers as a kernel without the uverbs ioctl does, so libibverbs uses write. */
#include <dlfcn.h>
#include <errno.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdio.h>

int ioctl(int fd, unsigned long request, void *argument)
{
	static int refused;

	if (request != RDMA_VERBS_IOCTL) {
		int (*next)(int, unsigned long, void *) = dlsym(RTLD_NEXT, "ioctl");

		return next(fd, request, argument);
	}
	if (!__atomic_exchange_n(&refused, 1, __ATOMIC_RELAXED))
		fputs("refusing the uverbs ioctl\n", stderr);
	errno = ENOTTY;
	return -1;
}
