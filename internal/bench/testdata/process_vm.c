/*
 * The kernel's own limit on moving bytes between two processes from a third.
 *
 *   process_vm read SIZE COUNT   process_vm_readv alone
 *   process_vm copy SIZE COUNT   process_vm_readv from one child, process_vm_writev to another
 *
 * Prints rounds per second.
 */
#include <err.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

/* Starts a child that has its own pages behind the buffer, and ends with its parent. */
static pid_t start_holder(struct iovec buffer)
{
	int ready[2];
	char byte = 0;

	if (pipe(ready))
		err(1, "pipe");
	pid_t pid = fork();
	if (pid == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		memset(buffer.iov_base, 1, buffer.iov_len);
		if (write(ready[1], &byte, 1) == 1)
			pause();
		_exit(1);
	}
	if (pid < 0 || read(ready[0], &byte, 1) != 1)
		err(1, "starting a child");
	return pid;
}

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: process_vm read|copy SIZE COUNT");
	bool copy = !strcmp(argv[1], "copy");
	ssize_t size = atol(argv[2]);
	long count = atol(argv[3]);
	struct iovec buffer = { .iov_len = size };

	if (posix_memalign(&buffer.iov_base, sysconf(_SC_PAGESIZE), size))
		errx(1, "out of memory");
	pid_t source = start_holder(buffer), destination = start_holder(buffer);

	double start = seconds();
	for (long i = 0; i < count; i++) {
		if (process_vm_readv(source, &buffer, 1, &buffer, 1, 0) != size)
			err(1, "process_vm_readv");
		if (copy && process_vm_writev(destination, &buffer, 1, &buffer, 1, 0) != size)
			err(1, "process_vm_writev");
	}
	printf("%f\n", count / (seconds() - start));
	return 0;
}
