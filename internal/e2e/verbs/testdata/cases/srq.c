/* Shared receive queues. */
#include "rig.h"

static void open_srq_pair(struct side *a, struct side *b, uint64_t receives)
{
	struct options options = defaults;

	options.srq_size = 8;
	open_pair(a, b, options);
	for (uint64_t id = 0; id < receives; id++)
		post_receive(b, id, id * 8, 8);
}

static void consume(struct side *a, struct side *b, uint64_t id)
{
	fill(a->buffer, 8, id);
	POST(a, .opcode = IBV_WR_SEND, .length = 8);
	SUCCESS(a);
	struct ibv_wc wc = SUCCESS(b);
	CHECK_EQ(wc.wr_id, id);
	CHECK_EQ(wc.qp_num, b->qp->qp_num);
	CHECK(filled(b->buffer + id * 8, 8, id));
}

static struct ibv_srq_attr query_srq(struct side *s)
{
	struct ibv_srq_attr attr;

	OK(ibv_query_srq(s->srq, &attr));
	return attr;
}

CASE(srq_limit_fires_once)
{
	struct side a, b;

	open_srq_pair(&a, &b, 6);
	OK(ibv_modify_srq(b.srq, &(struct ibv_srq_attr){ .srq_limit = 4 }, IBV_SRQ_LIMIT));
	consume(&a, &b, 0);
	consume(&a, &b, 1);
	CHECK(no_event(&b));
	CHECK_EQ(query_srq(&b).srq_limit, 4);
	consume(&a, &b, 2);
	CHECK(EVENT(&b, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq == b.srq);
	CHECK_EQ(query_srq(&b).srq_limit, 0);
	consume(&a, &b, 3);
	CHECK(no_event(&b));
}

CASE(resizing_an_srq_keeps_its_receives)
{
	struct side a, b;

	open_srq_pair(&a, &b, 8);
	CHECK(query_device(&b).orig_attr.device_cap_flags & IBV_DEVICE_SRQ_RESIZE);
	consume(&a, &b, 0);
	CHECK_EQ(ibv_modify_srq(b.srq, &(struct ibv_srq_attr){ .max_wr = 2 }, IBV_SRQ_MAX_WR), EINVAL);
	OK(ibv_modify_srq(b.srq, &(struct ibv_srq_attr){ .max_wr = 100 }, IBV_SRQ_MAX_WR));
	CHECK(query_srq(&b).max_wr >= 100);
	for (uint64_t id = 8; id <= 100; id++)
		post_receive(&b, id, id * 8, 8);
	for (uint64_t id = 1; id <= 100; id++)
		consume(&a, &b, id);
}

CASE(last_wqe_leaves_the_srq_to_other_qps)
{
	struct side a, b;

	open_srq_pair(&a, &b, 2);
	consume(&a, &b, 0);
	OK(to_state(&b, IBV_QPS_ERR));
	CHECK(EVENT(&b, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == b.qp);
	CHECK(cq_is_empty(&b));
	CHECK_EQ(ibv_destroy_srq(b.srq), EBUSY);

	replace_qp(&b);
	reconnect(&a, &b);
	consume(&a, &b, 1);
}
