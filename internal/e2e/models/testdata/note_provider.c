/*
 * Preloaded, this appends "NODE PROGRAM LIBRARY" to the file $PROVIDER_NOTES for each device that a program opens.
 * libibverbs maps every provider, so the one that serves is found by where the context's poll_cq lies.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void note_mapping_of(uintptr_t address)
{
	FILE *maps = fopen("/proc/self/maps", "r"), *notes = fopen(getenv("PROVIDER_NOTES"), "a");
	char line[4096];
	uintptr_t start, end;

	if (!maps || !notes)
		abort();
	while (fgets(line, sizeof(line), maps))
		if (sscanf(line, "%" SCNxPTR "-%" SCNxPTR, &start, &end) == 2 && start <= address && address < end)
			fprintf(notes, "%s %s %s", getenv("SOFTIB_NODE"), program_invocation_short_name, strrchr(line, '/') + 1);
	fclose(maps);
	fclose(notes);
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
	struct ibv_context *(*next)(struct ibv_device *) = dlvsym(RTLD_NEXT, "ibv_open_device", "IBVERBS_1.1");
	struct ibv_context *context = next(device);

	if (context)
		note_mapping_of((uintptr_t)context->ops.poll_cq);
	return context;
}
