/* The QP state machine. */
#include "rig.h"

CASE(transitions_check_their_masks)
{
	struct ibv_qp_attr init = { .qp_state = IBV_QPS_INIT, .port_num = 1 };
	const int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	struct side s;

	open_side(&s, FIRST_DEVICE, defaults);
	CHECK_EQ(ibv_modify_qp(s.qp, &init, mask & ~IBV_QP_ACCESS_FLAGS), EINVAL);
	CHECK_EQ(ibv_modify_qp(s.qp, &init, mask | IBV_QP_SQ_PSN), EINVAL);
	CHECK_EQ(to_rts(&s), EINVAL);
	init.port_num = 9;
	CHECK_EQ(ibv_modify_qp(s.qp, &init, mask), EINVAL);
	CHECK_EQ(query_qp(&s).qp_state, IBV_QPS_RESET);
	OK(to_init(&s));
	CHECK_EQ(TRY_POST(&s, .opcode = IBV_WR_SEND), EINVAL);
}

CASE(error_state_flushes_in_order)
{
	struct side a, b;

	open_pair(&a, &b, defaults);
	POST(&a, .opcode = IBV_WR_SEND, .id = 1, .length = 8); /* waits for a receive */
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .id = 2, .length = 8, .unsignaled = true);
	OK(to_state(&a, IBV_QPS_ERR));
	POST(&a, .opcode = IBV_WR_SEND, .id = 3);
	for (int id = 1; id <= 3; id++)
		CHECK_EQ(COMPLETION(&a, IBV_WC_WR_FLUSH_ERR).wr_id, id);

	post_receive(&b, 4, 0, 8);
	OK(to_state(&b, IBV_QPS_ERR));
	CHECK_EQ(COMPLETION(&b, IBV_WC_WR_FLUSH_ERR).wr_id, 4);
	post_receive(&b, 5, 0, 8); /* rings no doorbell */
	CHECK_EQ(COMPLETION(&b, IBV_WC_WR_FLUSH_ERR).wr_id, 5);

	reconnect(&a, &b);
	exchange(&a, &b);
}

CASE(reset_discards_what_was_posted)
{
	struct side a, b;

	open_pair(&a, &b, defaults);
	post_receive(&a, 99, PAGE, 8);
	POST(&a, .opcode = IBV_WR_SEND, .id = 99, .length = 8);
	reconnect(&a, &b);
	exchange(&a, &b);
	exchange(&b, &a);
}

CASE(send_queue_drains)
{
	struct ibv_qp_attr drain = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };
	struct side a, b;

	open_pair(&a, &b, defaults);
	POST(&a, .opcode = IBV_WR_SEND, .id = 1, .length = 8); /* waits for a receive */
	OK(ibv_modify_qp(a.qp, &drain, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY));
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .id = 2, .length = 8);
	CHECK(query_qp(&a).sq_draining && no_event(&a));

	post_receive(&b, 0, 0, 8);
	CHECK(EVENT(&a, IBV_EVENT_SQ_DRAINED).element.qp == a.qp);
	CHECK_EQ(SUCCESS(&a).wr_id, 1);
	SUCCESS(&b);
	CHECK(!query_qp(&a).sq_draining && cq_is_empty(&a));
	exchange(&b, &a);

	OK(to_state(&a, IBV_QPS_RTS));
	CHECK_EQ(SUCCESS(&a).wr_id, 2);
}

CASE(send_queue_error_spares_the_receive_queue)
{
	const enum ibv_qp_type types[] = { IBV_QPT_UC, IBV_QPT_UD };
	struct options options = defaults;
	struct side a, b;

	for (size_t i = 0; i < LENGTH(types); i++) {
		options.type = types[i];
		open_pair(&a, &b, options);
		POST(&a, .opcode = IBV_WR_SEND, .length = 8, .lkey = 0xdead);
		POST(&a, .opcode = IBV_WR_SEND, .length = 8);
		COMPLETION(&a, IBV_WC_LOC_PROT_ERR);
		COMPLETION(&a, IBV_WC_WR_FLUSH_ERR);
		CHECK_EQ(query_qp(&a).qp_state, IBV_QPS_SQE);
		exchange(&b, &a);
		OK(to_state(&a, IBV_QPS_RTS));
		exchange(&a, &b);
	}
}

static void open_half_ready_pair(struct side *a, struct side *b)
{
	open_side(a, FIRST_DEVICE, defaults);
	open_side(b, LAST_DEVICE, defaults);
	connect_side(a, b->self);
	b->peer = a->self;
	OK(to_init(b));
	OK(to_rtr(b, path_to(b, b->peer)));
}

CASE(communication_established)
{
	struct side a, b;

	open_half_ready_pair(&a, &b);
	CHECK(no_event(&b));
	exchange(&a, &b);
	exchange(&a, &b);
	CHECK(EVENT(&b, IBV_EVENT_COMM_EST).element.qp == b.qp);
	CHECK(no_event(&b));
}

CASE(destroying_a_qp_withdraws_its_events)
{
	struct side a, b;

	open_half_ready_pair(&a, &b);
	exchange(&a, &b);
	CHECK(!no_event(&b));
	OK(ibv_destroy_qp(b.qp));
	replace_qp(&b);
	CHECK(no_event(&b));
}
