/* Installs UCX's memory hooks before main, as its registration cache does, and prints what they see. */
#include <stdio.h>
#include <stdlib.h>
#include <ucm/api/ucm.h>
#include <unistd.h>

static void print(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
	char line[64];

	(void)type, (void)arg;
	if (write(1, line, sprintf(line, "UCX saw %p go\n", event->vm_unmapped.address)) < 0)
		abort();
}

__attribute__((constructor)) static void install(void)
{
	if (ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED, 1000, print, NULL) != UCS_OK)
		abort();
}
