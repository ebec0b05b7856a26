/* Programs with bugs that a lenient adapter hides. Each ends well, as far as it can tell. */
#include <sched.h>
#include <sys/resource.h>

#include "../../verbs/testdata/cases/rig.h"

enum { MIB = 1 << 20 };

static struct side a, b;

/* The peer has no receive yet, so however slow we are, the request is not done. */
CASE(buffer_changed)
{
	open_pair(&a, &b, defaults);
	POST(&a, .opcode = IBV_WR_SEND, .id = 7, .length = 5000);
	a.buffer[4999]++;
	post_receive(&b, 0, 0, 5000);
	SUCCESS(&a);
}

CASE(buffer_unmapped)
{
	open_pair(&a, &b, defaults);
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .id = 7, .length = 100);
	OK(munmap(a.buffer, PAGE));
}

CASE(receive_buffer_unmapped)
{
	open_pair(&a, &b, defaults);
	post_receive(&b, 0, 0, 100);
	OK(munmap(b.buffer, PAGE));
	POST(&a, .opcode = IBV_WR_SEND, .length = 100);
	CHECK(next_completion(&b).status != IBV_WC_SUCCESS);
}

static void open_small(int sends, int receives, int completions)
{
	struct options options = defaults;

	options.cap.max_send_wr = sends;
	options.cap.max_recv_wr = receives;
	options.cq_size = completions;
	open_pair(&a, &b, options);
}

CASE(send_queue_overrun)
{
	open_small(4, 4, 64);
	for (int i = 0; i < 5; i++)
		POST(&a, .opcode = IBV_WR_RDMA_WRITE, .length = 8, .unsignaled = i < 4);
	SUCCESS(&a);
}

CASE(receive_queue_overrun)
{
	open_small(4, 4, 64);
	for (int i = 0; i < 5; i++)
		post_receive(&b, 0, 0, 8);
	POST(&a, .opcode = IBV_WR_SEND, .length = 8);
	SUCCESS(&a);
}

CASE(cq_overrun)
{
	open_small(16, 4, 4);
	for (int i = 0; i < 5; i++)
		POST(&a, .opcode = IBV_WR_RDMA_WRITE, .length = 8);
	query_qp(&a);
}

CASE(qp_destroyed)
{
	open_pair(&a, &b, defaults);
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .id = 7, .length = 8);
	OK(ibv_destroy_qp(a.qp));
}

CASE(region_deregistered)
{
	open_pair(&a, &b, defaults);
	POST(&a, .opcode = IBV_WR_RDMA_READ, .id = 7, .length = 8);
	OK(ibv_dereg_mr(a.mr));
}

/* All that comes close to a bug and is allowed. */
ROLE(blameless)
{
	open_small(4, 4, 4);
	for (int round = 0; round < 20; round++) {
		for (int i = 0; i < 4; i++)
			POST(&a, .opcode = IBV_WR_RDMA_WRITE, .length = 8);
		for (int i = 0; i < 4; i++)
			SUCCESS(&a);
		POST(&a, .opcode = IBV_WR_RDMA_WRITE, .length = 8, .flags = IBV_SEND_INLINE);
		a.buffer[0]++;
		SUCCESS(&a);
		exchange(&a, &b);
	}
	post_receive(&a, 0, 0, 8);
	POST(&a, .opcode = IBV_WR_SEND, .length = 8);
	OK(to_state(&a, IBV_QPS_ERR));
	close_side(&a);
	close_side(&b);
}

/* A quick adapter reads before the program gets to it, and completes as the data lands. */
ROLE(lateness)
{
	bool read_late = false, completed_late = false;
	struct ibv_wc wc;

	open_pair(&a, &b, defaults);

	volatile uint8_t *source = a.buffer, *target = b.buffer;

	for (int round = 0; round < 2000 && !(read_late && completed_late); round++) {
		*source = 1;
		*target = 0;
		POST(&a, .opcode = IBV_WR_RDMA_WRITE, .length = 1);
		for (double until = seconds() + 100e-6; seconds() < until;)
			sched_yield();
		*source = 2;
		while (!*target)
			sched_yield();
		read_late |= *target == 2;
		for (double until = seconds() + 100e-6; seconds() < until;)
			sched_yield();
		if (ibv_poll_cq(a.cq, 1, &wc) == 0) {
			completed_late = true;
			SUCCESS(&a);
		}
	}
	CHECK(read_late && completed_late);
}

static void limit_memlock(rlim_t bytes)
{
	struct rlimit limit;

	OK(getrlimit(RLIMIT_MEMLOCK, &limit));
	limit.rlim_cur = bytes < limit.rlim_max ? bytes : limit.rlim_max;
	OK(setrlimit(RLIMIT_MEMLOCK, &limit));
}

static struct ibv_mr *try_region(void *memory, size_t length, int access)
{
	struct ibv_mr *mr = ibv_reg_mr(a.pd, memory, length, access);

	printf("%zu bytes: %s\n", length, mr ? "registered" : strerror(errno));
	return mr;
}

static void open_with_one_page(void)
{
	struct options options = defaults;

	options.buffer_size = PAGE;
	open_side(&a, FIRST_DEVICE, options);
}

ROLE(one_large_region)
{
	limit_memlock(8 * MIB);
	open_with_one_page();
	try_region(map_pages(16 * MIB), 16 * MIB, 0);
	try_region(map_pages(32 * MIB), 32 * MIB, IBV_ACCESS_ON_DEMAND);
}

/* The same pages count again for each region, and a region's last byte may cost a page. */
ROLE(many_regions)
{
	uint8_t *memory = map_pages(2 * PAGE);
	struct ibv_mr *first;

	limit_memlock(8 * PAGE);
	open_with_one_page();
	first = try_region(memory, 2 * PAGE, 0);
	try_region(memory, 2 * PAGE, 0);
	try_region(memory + 1, PAGE, 0);
	try_region(memory + PAGE - 1, 2, 0);
	OK(ibv_dereg_mr(first));
	try_region(memory + PAGE - 1, 3, 0);
}

/* A region's old pages do not count against its new ones, and count again if those are refused. */
ROLE(reregistered)
{
	uint8_t *memory = map_pages(8 * PAGE);
	struct ibv_mr *mr;

	limit_memlock(8 * PAGE);
	open_with_one_page();
	mr = try_region(memory, 6 * PAGE, 0);
	OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, memory, 7 * PAGE, 0));
	CHECK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, memory, 8 * PAGE, 0) != 0);
	try_region(memory, 1, 0);
}
