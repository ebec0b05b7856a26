/* What a program may do with memory that it has registered, or once had. */
#include <malloc.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../../verbs/testdata/cases/rig.h"

enum { SIZE = 64 * PAGE };

static struct side a, b;

static bool is_shared(const void *address)
{
	FILE *maps = MADE(fopen("/proc/self/maps", "r"));
	char line[512], rights[5];
	uintptr_t start, end;
	bool shared = false;

	while (fgets(line, sizeof(line), maps))
		if (sscanf(line, "%lx-%lx %4s", &start, &end, rights) == 3 && (uintptr_t)address - start < end - start)
			shared = rights[3] == 's';
	fclose(maps);
	return shared;
}

static struct ibv_mr *enroll(void *memory, size_t length)
{
	if (!a.context)
		open_pair(&a, &b, defaults);
	return MADE(ibv_reg_mr(a.pd, memory, length, FULL_ACCESS));
}

/* Registers filled memory, which must move and keep its contents. */
static struct ibv_mr *moved(uint8_t *memory, size_t length)
{
	fill(memory, length, 1);

	struct ibv_mr *mr = enroll(memory, length);

	CHECK(is_shared(memory + length / 2) && filled(memory, length, 1));
	return mr;
}

/* The program and the adapter must see the same bytes, both ways. It leaves them filled with seed 1. */
static void want_coherent(struct ibv_mr *mr)
{
	use_region(&a, &b, mr);
	fill(a.buffer, mr->length, 2);
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .length = mr->length);
	SUCCESS(&a);
	CHECK(filled(b.buffer, mr->length, 2));
	fill(b.buffer, mr->length, 1);
	POST(&b, .opcode = IBV_WR_RDMA_WRITE, .length = mr->length);
	SUCCESS(&b);
	CHECK(filled(a.buffer, mr->length, 1));
}

static void want_stale(struct ibv_mr *mr, size_t offset)
{
	use_region(&a, &b, mr);
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .offset = offset, .length = 8);
	COMPLETION(&a, IBV_WC_LOC_PROT_ERR);
	reconnect(&a, &b);
}

/* The child sees the bytes as they were at the fork, and neither sees the other's writes. */
static void want_private_in_child(uint8_t *memory, size_t length)
{
	int go[2], status;

	fill(memory, length, 3);
	OK(pipe(go));
	if (fork() == 0) {
		CHECK(read(go[0], &status, 1) == 1 && filled(memory, length, 3));
		fill(memory, length, 4);
		_exit(0);
	}
	fill(memory, length, 1);
	CHECK(write(go[1], "", 1) == 1 && wait(&status) > 0 && status == 0);
	CHECK(filled(memory, length, 1));
}

CASE(ragged_ends)
{
	uint8_t *memory = map_pages(SIZE);

	want_coherent(moved(memory + 100, SIZE - 200));
	CHECK(!is_shared(memory) && !is_shared(memory + SIZE - 1) && zeroed(memory, 100));
	want_coherent(enroll(memory + 1, 50));
}

CASE(overlapping_and_repeated)
{
	uint8_t *memory = map_pages(3 * SIZE);
	struct ibv_mr *mrs[] = {
		moved(memory, SIZE), moved(memory + 2 * SIZE, SIZE), enroll(memory, SIZE),
		enroll(memory + 5, 3 * SIZE - 10), enroll(memory + SIZE / 2, SIZE), enroll(memory + 9, 9),
	};

	for (size_t first = 0; first < LENGTH(mrs); first++) {
		for (size_t i = first; i < LENGTH(mrs); i++)
			want_coherent(mrs[i]);
		OK(ibv_dereg_mr(mrs[first]));
	}
	CHECK(!is_shared(memory) && !is_shared(memory + 2 * SIZE));
}

CASE(deregistration)
{
	uint8_t *memory = map_pages(SIZE);

	for (int i = 0; i < 3; i++) {
		struct ibv_mr *mr = moved(memory, SIZE);

		want_coherent(mr);
		OK(ibv_dereg_mr(mr));
		CHECK(!is_shared(memory) && filled(memory, SIZE, 1));
	}
	OK(syscall(SYS_madvise, memory, SIZE, MADV_DONTNEED));
	CHECK(zeroed(memory, SIZE));
}

CASE(child_of_fork)
{
	struct ibv_mr *mr = moved(MADE(malloc(SIZE / 4)), SIZE / 4);

	want_private_in_child(mr->addr, mr->length);
	want_coherent(mr);
}

CASE(unmapping)
{
	uint8_t *memory = map_pages(SIZE);
	struct ibv_mr *old = moved(memory, SIZE);

	OK(munmap(memory, SIZE));
	CHECK(mmap(memory, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == memory);
	want_stale(old, 0);

	struct ibv_mr *mr = moved(memory, SIZE);

	OK(ibv_dereg_mr(old));
	want_coherent(mr);

	/* Even behind the shim's back, a new region must not get the old pages. */
	CHECK(syscall(SYS_mmap, memory, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0L) != -1);
	want_coherent(enroll(memory, SIZE));
}

static uint8_t *grown(uint8_t *memory)
{
	memory = mremap(memory, SIZE, 4 * SIZE, MREMAP_MAYMOVE);
	CHECK(memory != MAP_FAILED && zeroed(memory + SIZE, 3 * SIZE));
	return memory;
}

CASE(remapping)
{
	uint8_t *memory = map_pages(SIZE);

	moved(memory, SIZE);
	moved(map_pages(SIZE), SIZE); /* next in the file */
	CHECK(filled(grown(memory), SIZE, 1));

	memory = map_pages(SIZE);
	OK(ibv_dereg_mr(moved(memory + 1, SIZE - 2)));
	CHECK(filled(grown(memory) + 1, SIZE - 2, 1));

	/* It grows in place, so the region stays good. */
	struct ibv_mr *mr = moved(memory = map_pages(2 * SIZE), SIZE);

	OK(munmap(memory + SIZE, SIZE));
	CHECK(mremap(memory, SIZE, 2 * SIZE, 0) == memory);
	want_coherent(mr);
}

CASE(discarding)
{
	uint8_t *memory = map_pages(SIZE);
	struct ibv_mr *mr = moved(memory, SIZE);

	OK(madvise(memory, SIZE, MADV_FREE));
	want_coherent(mr);
	OK(madvise(memory + PAGE, PAGE, MADV_DONTNEED));
	CHECK(filled(memory, PAGE, 1) && zeroed(memory + PAGE, PAGE));
	want_stale(mr, PAGE);
}

CASE(allocator_reuse)
{
	OK(ibv_dereg_mr(enroll(map_pages(PAGE), PAGE)));
	for (size_t size = 3 * PAGE; size < 1 << 20; size *= 2) {
		struct ibv_mr *mr = moved(MADE(malloc(size)), size);
		uint8_t *larger = MADE(realloc(mr->addr, 3 * size));

		CHECK(filled(larger, size, 1));
		free(larger);

		uint8_t *volatile again = MADE(calloc(1, size));

		CHECK(zeroed(again, size));

		struct ibv_mr *next = enroll(again, size);

		want_coherent(next);
		OK(ibv_dereg_mr(mr));
		want_coherent(next);
		OK(ibv_dereg_mr(next));
		free(again);
	}
}

static void *register_own_stack(void *unused)
{
	uint8_t memory[SIZE];
	struct ibv_mr *mr = enroll(memset(memory, 0, SIZE), SIZE);

	CHECK(!is_shared(memory + SIZE / 2));
	want_coherent(mr);
	OK(ibv_dereg_mr(mr));
	return unused;
}

CASE(stacks)
{
	pthread_t thread;

	register_own_stack(NULL);
	OK(pthread_create(&thread, NULL, register_own_stack, NULL));
	OK(pthread_join(thread, NULL));
}

static void want_uncommitted(uint8_t *memory, size_t length)
{
	static unsigned char resident[1 << 20];
	size_t count = 0;

	OK(mincore(memory, length, resident));
	for (size_t i = 0; i < length / PAGE; i++)
		count += resident[i] & 1;
	CHECK(count <= 1024 && memory[length / 2] == 7); /* a huge page or two */
}

CASE(huge_and_untouched)
{
	const size_t length = 4UL << 30;
	uint8_t *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	int status;

	CHECK(memory != MAP_FAILED);
	memory[length / 2] = 7;

	struct ibv_mr *mr = enroll(memory, length);

	CHECK(is_shared(memory));
	want_uncommitted(memory, length);
	if (fork() == 0) {
		want_uncommitted(memory, length);
		_exit(0);
	}
	CHECK(wait(&status) > 0 && status == 0);
	OK(ibv_dereg_mr(mr));
	want_uncommitted(memory, length);
}

static bool stop;
static uint64_t rounds;

/* Counts in every page, in one of them through the kernel, and checks that no count is lost. */
static void *keep_counting(void *memory)
{
	volatile uint64_t *words = memory;
	int ends[2];

	OK(pipe(ends));
	for (uint64_t n = 1; !__atomic_load_n(&stop, __ATOMIC_RELAXED); __atomic_store_n(&rounds, n++, __ATOMIC_RELAXED)) {
		CHECK(words[0] == n - 1 && write(ends[1], &n, 8) == 8 && read(ends[0], memory, 8) == 8);
		for (size_t i = PAGE / 8; i < SIZE / 8; i += PAGE / 8)
			CHECK(++words[i] == n);
	}
	return NULL;
}

CASE(other_threads_writing)
{
	uint8_t *memory = map_pages(SIZE);
	struct ibv_mr *mr = enroll(memory, SIZE);
	pthread_t thread;
	int moves = 0;

	CHECK(is_shared(memory));
	OK(pthread_create(&thread, NULL, keep_counting, memory));
	for (int i = 0; i < 30; i++) {
		for (uint64_t seen = __atomic_load_n(&rounds, __ATOMIC_RELAXED); seen == __atomic_load_n(&rounds, __ATOMIC_RELAXED);)
			usleep(100);
		OK(ibv_dereg_mr(mr));
		CHECK(!is_shared(memory));
		mr = enroll(memory, SIZE);
		moves += is_shared(memory);
	}
	__atomic_store_n(&stop, true, __ATOMIC_RELAXED);
	OK(pthread_join(thread, NULL));
	CHECK_EQ(moves, syscall(SYS_userfaultfd, 0) >= 0 ? 30 : 0);
	want_coherent(mr);
	OK(ibv_dereg_mr(mr));

	/* However the pages came back, they act as private ones. */
	want_private_in_child(memory, SIZE);
	OK(madvise(memory + PAGE, PAGE, MADV_DONTNEED));
	CHECK(zeroed(memory + PAGE, PAGE) && filled(grown(memory), PAGE, 1));
}
