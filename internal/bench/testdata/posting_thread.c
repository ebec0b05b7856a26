/*
 * The least that a ping-pong could take if the posting thread did the request itself, with no transport.
 *
 *   posting_thread address   each side writes to the other with process_vm_writev
 *   posting_thread shared    each side stores to a page that both map
 *
 * Prints half a round trip, in microseconds.
 */
#include <err.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 100000, PAGE = 4096 };

static bool shared;

static void put(pid_t peer, volatile int *place, int value)
{
	struct iovec from = { &value, sizeof(value) }, to = { (void *)place, sizeof(value) };

	if (shared)
		*place = value;
	else if (process_vm_writev(peer, &from, 1, &to, 1, 0) != sizeof(value))
		err(1, "process_vm_writev");
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: posting_thread address|shared");
	shared = !strcmp(argv[1], "shared");

	char *pages = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_ANONYMOUS | (shared ? MAP_SHARED : MAP_PRIVATE), -1, 0);
	volatile int *ping = (int *)pages, *pong = (int *)(pages + PAGE);
	struct timespec start, end;

	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);

	pid_t parent = getpid(), child = fork();

	if (pages == MAP_FAILED || child < 0)
		err(1, "starting a child");
	if (child == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		for (int round = 1; round <= ROUNDS; round++) {
			while (*ping != round)
				;
			put(parent, pong, round);
		}
		return 0;
	}
	clock_gettime(CLOCK_MONOTONIC, &start);
	for (int round = 1; round <= ROUNDS; round++) {
		put(child, ping, round);
		while (*pong != round)
			;
	}
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%f\n", ((end.tv_sec - start.tv_sec) * 1e6 + (end.tv_nsec - start.tv_nsec) / 1e3) / ROUNDS / 2);
	return 0;
}
