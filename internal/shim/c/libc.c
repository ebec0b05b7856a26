/* Finding the functions that the shim hides. */
#include <dlfcn.h>

#include "shim.h"

extern struct softib_symbol __start_softib_symbols[] __attribute__((visibility("hidden")));
extern struct softib_symbol __stop_softib_symbols[] __attribute__((visibility("hidden")));

void *softib_resolve(struct softib_symbol *symbol)
{
	int saved = errno;
	void *address = dlsym(RTLD_NEXT, symbol->name);

	if (!address)
		dlerror(); /* the program must not find our failure there */
	__atomic_store_n(&symbol->address, address, __ATOMIC_RELAXED);
	errno = saved;
	return address;
}

__attribute__((constructor)) static void resolve_all(void)
{
	for (struct softib_symbol *symbol = __start_softib_symbols; symbol < __stop_softib_symbols; symbol++)
		softib_resolve(symbol);
}
