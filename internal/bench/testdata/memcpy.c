/* Prints how many times a second one core copies 64 KiB. */
#include <stdio.h>
#include <string.h>
#include <time.h>

static _Alignas(4096) char from[65536], to[65536];

int main(void)
{
	enum { COUNT = 200000 };
	void *(*volatile copy)(void *, const void *, size_t) = memcpy;
	struct timespec start, end;

	memset(from, 1, sizeof(from));
	clock_gettime(CLOCK_MONOTONIC, &start);
	for (int i = 0; i < COUNT; i++)
		copy(to, from, sizeof(to));
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("%f\n", COUNT / (end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9));
	return 0;
}
