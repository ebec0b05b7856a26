/* A library whose constructor runs before the shim's, and uses the heap while dlerror has a text pending. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

__attribute__((constructor)) static void probe(void)
{
	void *volatile block = malloc(1);

	dlsym(RTLD_DEFAULT, "absent");
	block = realloc(block, 1000);
	free(block);
	dprintf(1, "%s\n", dlerror() ?: "the error was lost");
}
