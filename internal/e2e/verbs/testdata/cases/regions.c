/* Memory regions: rights, bounds, keys, and the memory behind them. */
#include <sys/wait.h>

#include "rig.h"

CASE(registering_unusable_memory)
{
	struct side s;
	uint8_t *pages = map_pages(3 * PAGE);

	open_side(&s, FIRST_DEVICE, defaults);
	OK(mprotect(pages, PAGE, PROT_READ));
	REFUSED(ibv_reg_mr(s.pd, pages, PAGE, IBV_ACCESS_LOCAL_WRITE), EFAULT);
	OK(ibv_dereg_mr(MADE(ibv_reg_mr(s.pd, pages, PAGE, IBV_ACCESS_REMOTE_READ))));
	OK(munmap(pages + PAGE, PAGE));
	REFUSED(ibv_reg_mr(s.pd, pages + PAGE, PAGE, 0), EFAULT);
	REFUSED(ibv_reg_mr(s.pd, pages, 3 * PAGE, 0), EFAULT);
	REFUSED(ibv_reg_mr(s.pd, s.buffer, PAGE, IBV_ACCESS_REMOTE_WRITE), EINVAL);
}

CASE(region_with_its_own_iova)
{
	const uint64_t iova = 0x7000000;
	struct side a, b;

	open_pair(&a, &b, defaults);
	struct ibv_mr *mr = MADE(ibv_reg_mr_iova(b.pd, b.buffer + PAGE, PAGE, iova, FULL_ACCESS));
	fill(a.buffer, 100, 1);
	a.peer.buffer = iova;
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .length = 100, .remote_offset = 50, .rkey = mr->rkey);
	SUCCESS(&a);
	CHECK(filled(b.buffer + PAGE + 50, 100, 1));
}

static void want_remote_access_error(struct side *a, struct side *b, struct request r)
{
	fill(a->buffer, PAGE, 1);
	OK(post(a, r));
	COMPLETION(a, IBV_WC_REM_ACCESS_ERR);
	CHECK(EVENT(b, IBV_EVENT_QP_ACCESS_ERR).element.qp == b->qp);
	CHECK(filled(a->buffer, PAGE, 1) && zeroed(b->buffer, 2 * PAGE));
	reconnect(a, b);
}

CASE(remote_rights)
{
	const struct { enum ibv_wr_opcode opcode; int right; } needs[] = {
		{ IBV_WR_RDMA_WRITE, IBV_ACCESS_REMOTE_WRITE },
		{ IBV_WR_RDMA_READ, IBV_ACCESS_REMOTE_READ },
		{ IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_ACCESS_REMOTE_ATOMIC },
	};
	struct side a, b;

	open_pair(&a, &b, defaults);
	for (size_t i = 0; i < LENGTH(needs); i++) {
		struct ibv_mr *mr = MADE(ibv_reg_mr(b.pd, b.buffer, PAGE, FULL_ACCESS & ~needs[i].right));

		want_remote_access_error(&a, &b,
			(struct request){ .opcode = needs[i].opcode, .length = 8, .compare_add = 1, .rkey = mr->rkey });
	}
}

CASE(remote_bounds_and_domain)
{
	struct side a, b;

	open_pair(&a, &b, defaults);
	struct ibv_mr *page = MADE(ibv_reg_mr(b.pd, b.buffer, PAGE, FULL_ACCESS));
	struct ibv_mr *foreign = MADE(ibv_reg_mr(MADE(ibv_alloc_pd(b.context)), b.buffer, PAGE, FULL_ACCESS));
	struct request write = { .opcode = IBV_WR_RDMA_WRITE, .length = PAGE, .remote_offset = 1, .rkey = page->rkey };

	want_remote_access_error(&a, &b, write);
	write.remote_offset = 0;
	write.rkey = foreign->rkey;
	want_remote_access_error(&a, &b, write);
}

CASE(keys_go_stale)
{
	struct side a, b;

	open_pair(&a, &b, defaults);
	uint32_t stale = b.mr->rkey;
	OK(ibv_dereg_mr(b.mr));
	use_region(&b, &a, MADE(ibv_reg_mr(b.pd, b.buffer, PAGE, FULL_ACCESS)));
	want_remote_access_error(&a, &b, (struct request){ .opcode = IBV_WR_RDMA_WRITE, .length = 8, .rkey = stale });

	POST(&b, .opcode = IBV_WR_RDMA_WRITE, .length = 8, .lkey = stale);
	COMPLETION(&b, IBV_WC_LOC_PROT_ERR);
}

CASE(source_unmapped_while_registered)
{
	struct side a, b;

	open_pair(&a, &b, defaults);
	post_receive(&b, 0, 0, 2 * PAGE);
	OK(munmap(a.buffer + PAGE, PAGE));
	POST(&a, .opcode = IBV_WR_SEND, .length = 2 * PAGE);
	COMPLETION(&a, IBV_WC_LOC_PROT_ERR);
	CHECK(cq_is_empty(&b));
	CHECK_EQ(query_qp(&b).qp_state, IBV_QPS_RTS);
}

CASE(on_demand_region_follows_the_mapping)
{
	struct side a, b;

	open_pair(&a, &b, defaults);
	CHECK(query_device(&a).odp_caps.general_caps & IBV_ODP_SUPPORT);
	OK(munmap(a.buffer + PAGE, PAGE));
	use_region(&a, &b, MADE(ibv_reg_mr(a.pd, a.buffer, 2 * PAGE, FULL_ACCESS | IBV_ACCESS_ON_DEMAND)));
	for (int i = 0; i < 2; i++) {
		CHECK(mmap(a.buffer, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == a.buffer);
		exchange(&a, &b);
		exchange(&b, &a);
	}
}

CASE(implicit_region_covers_all_memory)
{
	uint8_t on_stack[1000];
	struct side a, b;

	open_pair(&a, &b, defaults);
	CHECK(query_device(&a).odp_caps.general_caps & IBV_ODP_SUPPORT_IMPLICIT);
	a.mr = MADE(ibv_reg_mr(a.pd, NULL, SIZE_MAX, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND));
	a.buffer = map_pages(PAGE);
	exchange(&a, &b);
	a.buffer = on_stack;
	exchange(&b, &a);

	a.buffer = NULL;
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .offset = PAGE, .length = 8);
	COMPLETION(&a, IBV_WC_LOC_PROT_ERR);
}

static void fork_and_go_on(void)
{
	struct side a, b;
	int status;

	open_pair(&a, &b, defaults);
	CHECK_EQ(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
	exchange(&a, &b);
	pid_t child = fork();
	CHECK(child >= 0);
	if (child == 0)
		open_pair(&a, &b, defaults);
	/* Both processes at once, the parent on pages that the fork made copy-on-write. */
	for (int i = 0; i < 50; i++)
		exchange(&a, &b);
	if (child == 0)
		exit(0);
	CHECK_EQ(waitpid(child, &status, 0), child);
	OK(status);
	exchange(&b, &a);
	CHECK_EQ(WEXITSTATUS(system("exit 7")), 7);
	exchange(&a, &b);
}

CASE(fork_with_memory_registered)
{
	fork_and_go_on();
}

CASE(fork_after_fork_init)
{
	OK(ibv_fork_init());
	fork_and_go_on();
}
