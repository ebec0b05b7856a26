/* Moving a thread to another core. Its affinity stays as it was, so the kernel is free to move it again. */
#include <sched.h>
#include <string.h>

#include "sched_policy.h"

/* Does nothing if the thread may run on none of those cores. */
static void move_within(const cpu_set_t *wanted)
{
	cpu_set_t allowed, both;
	int saved = errno;

	if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) {
		CPU_AND(&both, &allowed, wanted);
		if (CPU_COUNT(&both) && sched_setaffinity(0, sizeof(both), &both) == 0)
			sched_setaffinity(0, sizeof(allowed), &allowed);
	}
	errno = saved;
}

void softib_move_to_cpu(unsigned cpu)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(cpu, &one);
	move_within(&one);
}

void softib_move_off_cpu(unsigned cpu)
{
	cpu_set_t others;

	memset(&others, 0xff, sizeof(others));
	CPU_CLR(cpu, &others);
	move_within(&others);
}
