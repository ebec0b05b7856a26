/* Full queues, missing receives and missing peers. */
#include "rig.h"

CASE(unsignaled_sends_fill_the_queue)
{
	struct side a, b;
	uint32_t sent = 0;
	int error;

	open_pair(&a, &b, defaults);
	uint32_t depth = query_qp(&a).cap.max_send_wr;
	for (;; sent++) {
		CHECK(sent <= depth);
		fill(a.buffer, 8, sent);
		post_receive(&b, 0, 0, 8);
		if ((error = TRY_POST(&a, .opcode = IBV_WR_SEND, .length = 8, .unsignaled = true)))
			break;
		SUCCESS(&b);
		CHECK(filled(b.buffer, 8, sent));
	}
	CHECK_EQ(error, ENOMEM);
	CHECK_EQ(sent, depth);
	CHECK(cq_is_empty(&a));
}

CASE(a_completion_frees_the_slots_before_it)
{
	struct side a, b;

	open_pair(&a, &b, defaults);
	uint32_t depth = query_qp(&a).cap.max_send_wr;
	for (int round = 0; round < 100; round++) {
		for (uint32_t i = 1; i <= depth; i++)
			POST(&a, .opcode = IBV_WR_RDMA_WRITE, .id = i, .length = 8, .unsignaled = i < depth);
		CHECK_EQ(SUCCESS(&a).wr_id, depth);
	}
}

CASE(no_receive_and_few_retries)
{
	struct options options = defaults;
	struct side a, b;

	options.rnr_retry = 3;
	open_pair(&a, &b, options);
	POST(&a, .opcode = IBV_WR_SEND, .length = 8);
	COMPLETION(&a, IBV_WC_RNR_RETRY_EXC_ERR);
	CHECK_EQ(query_qp(&a).qp_state, IBV_QPS_ERR);
	CHECK_EQ(query_qp(&b).qp_state, IBV_QPS_RTS);
}

ROLE(no_receive_and_endless_retries)
{
	struct side a, b;

	open_pair(&a, &b, defaults);
	fill(a.buffer, 8, 1);
	POST(&a, .opcode = IBV_WR_SEND, .length = 8);
	tell_and_wait("sent");
	CHECK(cq_is_empty(&a));
	post_receive(&b, 0, 0, 8);
	SUCCESS(&a);
	SUCCESS(&b);
	CHECK(filled(b.buffer, 8, 1));
}

CASE(receive_is_visible_at_once)
{
	struct options options = defaults;
	struct side a, b;

	options.rnr_retry = 0;
	open_pair(&a, &b, options);
	for (int i = 0; i < 500; i++)
		exchange(&a, &b);
}

CASE(send_larger_than_receive)
{
	struct side a, b;

	open_pair(&a, &b, defaults);
	fill(a.buffer, 101, 1);
	post_receive(&b, 0, 0, 100);
	POST(&a, .opcode = IBV_WR_SEND, .length = 101);
	COMPLETION(&a, IBV_WC_REM_INV_REQ_ERR);
	COMPLETION(&b, IBV_WC_LOC_LEN_ERR);
	CHECK_EQ(query_qp(&a).qp_state, IBV_QPS_ERR);
	CHECK_EQ(query_qp(&b).qp_state, IBV_QPS_ERR);
	CHECK_EQ(b.buffer[100], 0);
}

CASE(peer_gone_takes_every_retry)
{
	const double formula = (1 + defaults.retry_count) * 4.096e-6 * (1 << defaults.timeout);
	struct side a, b;

	open_pair(&a, &b, defaults);
	close_side(&b);
	double start = seconds();
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .id = 1, .length = 8);
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .id = 2, .length = 8, .unsignaled = true);
	CHECK_EQ(COMPLETION(&a, IBV_WC_RETRY_EXC_ERR).wr_id, 1);
	CHECK(seconds() - start >= formula);
	CHECK_EQ(COMPLETION(&a, IBV_WC_WR_FLUSH_ERR).wr_id, 2);
}
