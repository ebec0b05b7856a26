/* memcpy SIZE COUNT: prints how many times a second one core copies SIZE bytes. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: memcpy SIZE COUNT");

	void *(*volatile copy)(void *, const void *, size_t) = memcpy;
	long size = atol(argv[1]), count = atol(argv[2]);
	void *from, *to;
	struct timespec start, end;

	if (posix_memalign(&from, 4096, size) || posix_memalign(&to, 4096, size))
		errx(1, "out of memory");
	copy(to, memset(from, 1, size), size);
	clock_gettime(CLOCK_MONOTONIC, &start);
	for (long i = 0; i < count; i++)
		copy(to, from, size);
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%f\n", count / (end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9));
	return 0;
}
