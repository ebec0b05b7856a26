/*
 * For each row of figures perftest spins for 0.2 s, fitting the cycle counter to gettimeofday, and
 * it fails if it is preempted between two readings. A clock with equal steps ends each spin at once
 * and leaves the fit undefined, so perftest takes the frequency in /proc/cpuinfo.
 */
#include <sys/time.h>

enum { STEP_MICROSECONDS = 4096 }; /* longer than any spin */

int gettimeofday(struct timeval *restrict now, void *restrict zone)
{
	static long microseconds;

	(void)zone;
	microseconds += STEP_MICROSECONDS;
	*now = (struct timeval){ .tv_sec = microseconds / 1000000, .tv_usec = microseconds % 1000000 };
	return 0;
}
