/*
 * On Ethernet, a hardware provider has libibverbs ask the kernel's routing for an address
 * handle's MAC address. The kernel knows nothing of softib's interfaces, and the daemon
 * finds the neighbour by its GID, so for softib's devices the answer is made here.
 */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "core.h"
#include "verbs_context.h"

enum { MAC_LENGTH = 6, NO_VLAN = 0xffff };

EXPORT int ibv_resolve_eth_l2_from_gid(struct ibv_context *context, void *address, uint8_t *mac, uint16_t *vlan)
{
	if (softib_file(context->cmd_fd)) {
		memset(mac, 0, MAC_LENGTH);
		if (vlan)
			*vlan = NO_VLAN;
		return 0;
	}

	/* Not RTLD_NEXT, which misses a library that the program opened itself. */
	void *library = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
	if (!library)
		return -ENOSYS;
	__typeof__(&ibv_resolve_eth_l2_from_gid) real = dlsym(library, __func__);
	int result = real ? real(context, address, mac, vlan) : -ENOSYS;
	dlclose(library);
	return result;
}
