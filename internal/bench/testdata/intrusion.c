/* Prints what a program's own allocations and spin locks cost, with memory registered if there is a device. */
#include <err.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define MUST(call) ({ __auto_type result = (call); if (!result) err(1, #call); result; })

enum { ROUNDS = 2000000, THREADS = 2, BLOCK = 60000, BLOCKS = 1400 };

static struct ibv_pd *pd;
static pthread_spinlock_t lock;
static long counter;

static double nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

/* The blocks overflow the thread's first heap. glibc may unmap the second at any free, which is the hardest case to watch. */
static void *allocate(void *unused)
{
	void *volatile block = NULL;

	for (int i = 0; i < BLOCKS; i++)
		block = MUST(malloc(BLOCK));
	if (pd)
		MUST(ibv_reg_mr(pd, block, BLOCK, IBV_ACCESS_LOCAL_WRITE));

	double start = nanoseconds();

	for (int i = 0; i < ROUNDS; i++) {
		block = malloc(2000);
		free(block);
	}
	printf("malloc %f\n", (nanoseconds() - start) / ROUNDS);
	return unused;
}

static void *contend(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		pthread_spin_lock(&lock);
		counter++;
		pthread_spin_unlock(&lock);
	}
	return unused;
}

static void run_threads(void *(*work)(void *), int count)
{
	pthread_t threads[THREADS];

	for (int i = 0; i < count; i++)
		MUST(!pthread_create(&threads[i], NULL, work, NULL));
	for (int i = 0; i < count; i++)
		MUST(!pthread_join(threads[i], NULL));
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: intrusion device|none");
	if (argv[1][0] == 'd') {
		struct ibv_context *context = MUST(ibv_open_device(MUST(ibv_get_device_list(NULL))[0]));

		pd = MUST(ibv_alloc_pd(context));
		MUST(ibv_create_cq(context, 1, NULL, NULL, 0));
	}
	run_threads(allocate, 1);
	pthread_spin_init(&lock, PTHREAD_PROCESS_PRIVATE);

	double start = nanoseconds();

	run_threads(contend, THREADS);
	printf("lock %f\n", (nanoseconds() - start) / counter);
	return 0;
}
