/* Registered pages leave the program by each way there is, and new ones take their addresses. */
#include <malloc.h>
#include <pthread.h>
#include <sys/shm.h>
#include <sys/wait.h>

#include "../../verbs/testdata/cases/rig.h"

enum { LARGE = 4 << 20, BLOCK = 100 << 10 };

static struct side a, b;

static void open_both(void)
{
	open_pair(&a, &b, defaults);
}

static void enroll(void *memory, size_t length)
{
	fill(memory, length, 1);
	use_region(&a, &b, MADE(ibv_reg_mr(a.pd, memory, length, FULL_ACCESS)));
}

static void map_at(void *address, size_t length, int how)
{
	CHECK(mmap(address, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | how, -1, 0) == address);
}

static uint8_t *page_of(void *address)
{
	return (uint8_t *)((uintptr_t)address & -(uintptr_t)PAGE);
}

static void want_fresh(size_t offset, uint32_t length)
{
	memset(b.buffer, 0, length);
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .offset = offset, .length = length);
	SUCCESS(&a);
	CHECK(!zeroed(b.buffer, length) && !memcmp(b.buffer, a.buffer + offset, length));
}

/* New bytes lie at the offset. They must not leave, and the peer must not read or change them. */
static void want_stale(size_t offset)
{
	fill(a.buffer + offset, 8, 2);
	memset(b.buffer, 0, 8);
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .offset = offset, .length = 8);
	COMPLETION(&a, IBV_WC_LOC_PROT_ERR);

	const enum ibv_wr_opcode remote[] = { IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE, IBV_WR_ATOMIC_FETCH_AND_ADD };

	for (size_t i = 0; i < LENGTH(remote); i++) {
		reconnect(&a, &b);
		POST(&b, .opcode = remote[i], .remote_offset = offset, .length = 8, .compare_add = 1);
		COMPLETION(&b, IBV_WC_REM_ACCESS_ERR);
	}
	CHECK(zeroed(b.buffer, 8) && filled(a.buffer + offset, 8, 2));
	reconnect(&a, &b);
}

/* The middle one of three pages has gone. */
static void want_middle_stale(void)
{
	want_fresh(0, PAGE);
	want_fresh(2 * PAGE, PAGE);
	want_stale(PAGE);
	enroll(a.buffer, 3 * PAGE);
	want_fresh(0, 3 * PAGE);
}

static uint8_t *enroll_three_pages(void)
{
	open_both();
	enroll(map_pages(3 * PAGE), 3 * PAGE);
	return a.buffer + PAGE;
}

CASE(by_munmap)
{
	uint8_t *middle = enroll_three_pages();

	OK(munmap(middle, PAGE));
	map_at(middle, PAGE, MAP_FIXED_NOREPLACE);
	want_middle_stale();
}

CASE(by_mapping_over)
{
	map_at(enroll_three_pages(), PAGE, MAP_FIXED);
	want_middle_stale();
}

CASE(by_dontneed)
{
	OK(madvise(enroll_three_pages(), PAGE, MADV_DONTNEED));
	want_middle_stale();
}

CASE(by_moving_away)
{
	uint8_t *middle = enroll_three_pages();

	CHECK(mremap(middle, PAGE, 2 * PAGE, MREMAP_MAYMOVE) != MAP_FAILED);
	map_at(middle, PAGE, MAP_FIXED_NOREPLACE);
	want_middle_stale();
}

CASE(by_moving_onto)
{
	uint8_t *middle = enroll_three_pages();

	CHECK(mremap(map_pages(PAGE), PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, middle) == middle);
	want_middle_stale();
}

CASE(by_shrinking)
{
	enroll_three_pages();
	CHECK(mremap(a.buffer, 3 * PAGE, PAGE, 0) == a.buffer);
	CHECK(mremap(a.buffer, PAGE, 3 * PAGE, 0) == a.buffer);
	want_fresh(0, PAGE);
	want_stale(PAGE);
}

static void *attach_segment(void *address, int flags)
{
	int id = shmget(IPC_PRIVATE, PAGE, 0600);
	void *segment = shmat(id, address, flags);

	CHECK(segment != (void *)-1);
	OK(shmctl(id, IPC_RMID, NULL));
	return segment;
}

CASE(by_shmdt)
{
	open_both();
	enroll(attach_segment(NULL, 0), PAGE);
	OK(shmdt(a.buffer));
	attach_segment(a.buffer, 0);
	want_stale(0);
}

CASE(by_shmat)
{
	attach_segment(enroll_three_pages(), SHM_REMAP);
	want_middle_stale();
}

CASE(by_free)
{
	open_both();
	enroll(MADE(malloc(LARGE)), LARGE);
	free(a.mr->addr);
	map_at(page_of(a.buffer), LARGE, MAP_FIXED_NOREPLACE);
	want_stale(0);
}

CASE(by_realloc)
{
	open_both();
	enroll(MADE(malloc(LARGE)), LARGE);
	CHECK(realloc(a.mr->addr, LARGE / 4) == a.buffer);
	map_at(page_of(a.buffer + LARGE / 2), PAGE, MAP_FIXED_NOREPLACE);
	want_fresh(0, PAGE);
	want_stale(LARGE / 2);
}

static void *trim_the_top(void *unused)
{
	void *volatile blocks[16];

	/* Room for the library's record of the region, which would otherwise hold the top. */
	void *volatile room = MADE(malloc(PAGE)), *volatile fence = MADE(malloc(PAGE));

	for (size_t i = 0; i < LENGTH(blocks); i++)
		blocks[i] = MADE(malloc(BLOCK));
	free(room);
	enroll(blocks[LENGTH(blocks) - 1], BLOCK);
	for (size_t i = 0; i < LENGTH(blocks); i++)
		free(blocks[i]);
	for (size_t i = 0; i < LENGTH(blocks); i++)
		blocks[i] = MADE(malloc(BLOCK));
	CHECK(blocks[LENGTH(blocks) - 1] == a.buffer);
	want_stale(0);
	free(fence);
	return unused;
}

CASE(by_trimming)
{
	open_both();
	trim_the_top(NULL);
}

CASE(by_trimming_in_a_thread)
{
	pthread_t thread;

	open_both();
	OK(pthread_create(&thread, NULL, trim_the_top, NULL));
	OK(pthread_join(thread, NULL));
}

CASE(by_malloc_trim)
{
	open_both();
	enroll(MADE(malloc(BLOCK)), BLOCK);

	void *volatile above = MADE(malloc(BLOCK));

	free(a.mr->addr);
	CHECK(malloc_trim(0));
	want_stale(BLOCK / 2);
	free(above);
}

CASE(by_sbrk)
{
	open_both();
	enroll(sbrk(3 * PAGE), 3 * PAGE);
	sbrk(-3 * PAGE);
	sbrk(3 * PAGE);
	want_stale(PAGE);
}

CASE(posted_work_is_done_first)
{
	open_both();
	for (int round = 0; round < 20; round++) {
		bool mapped = round % 2;

		enroll(mapped ? map_pages(LARGE) : MADE(malloc(LARGE << 4)), LARGE);
		memset(b.buffer, 0, b.options.buffer_size);
		POST(&a, .opcode = IBV_WR_RDMA_WRITE, .length = b.options.buffer_size);
		if (mapped)
			OK(munmap(a.buffer, LARGE));
		else
			free(a.mr->addr);
		SUCCESS(&a);
		CHECK(filled(b.buffer, b.options.buffer_size, 1));
		OK(ibv_dereg_mr(a.mr));
	}
}

CASE(what_keeps_the_pages_spoils_nothing)
{
	uint8_t *middle = enroll_three_pages();
	int status;

	CHECK(munmap(middle + 1, PAGE) < 0);
	CHECK(mmap(middle, PAGE, PROT_READ, MAP_PRIVATE | MAP_FIXED, -1, 0) == MAP_FAILED);
	CHECK(mremap(middle, PAGE, 2 * PAGE, 0) == MAP_FAILED);
	OK(madvise(middle, PAGE, MADV_WILLNEED));
	if (fork() == 0)
		_exit(munmap(middle, PAGE));
	CHECK(wait(&status) > 0 && status == 0);
	want_fresh(0, 3 * PAGE);

	enroll(attach_segment(NULL, 0), PAGE);
	OK(madvise(a.buffer, PAGE, MADV_DONTNEED));
	want_fresh(0, PAGE);

	enroll(MADE(malloc(BLOCK)), BLOCK);
	malloc_trim(0);
	want_fresh(0, BLOCK);
}
