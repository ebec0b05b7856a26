/* The ibv_wr_* and extended CQ calls, in which the rxe provider of rdma-core 44 has faults. */
#include "rig.h"

static struct ibv_qp_ex *begin(struct side *a, struct side *b, uint64_t send_ops)
{
	struct options options = defaults;

	options.send_ops = send_ops;
	open_pair(a, b, options);
	fill(a->buffer, 2 * PAGE, 1);
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(a->qp);
	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	return qp;
}

static struct ibv_qp_ex *begin_send(struct side *a, struct side *b)
{
	struct ibv_qp_ex *qp = begin(a, b, IBV_QP_EX_WITH_SEND);

	post_receive(b, 0, 0, 2 * PAGE);
	ibv_wr_send(qp);
	return qp;
}

/* The provider counts the first SGE's length for each of them. */
CASE(wr_set_sge_list)
{
	struct side a, b;
	struct ibv_qp_ex *qp = begin_send(&a, &b);

	ibv_wr_set_sge_list(qp, 3, (struct ibv_sge[]){ sge_at(&a, 0, 10), sge_at(&a, 10, 3000), sge_at(&a, 3010, 90) });
	OK(ibv_wr_complete(qp));
	SUCCESS(&a);
	CHECK_EQ(SUCCESS(&b).byte_len, 3100);
	CHECK(filled(b.buffer, 3100, 1));
}

/* The provider sets no inline flag. */
CASE(wr_set_inline_data)
{
	struct side a, b;
	struct ibv_qp_ex *qp = begin_send(&a, &b);

	ibv_wr_set_inline_data(qp, a.buffer, 50);
	memset(a.buffer, 0, 50);
	OK(ibv_wr_complete(qp));
	SUCCESS(&a);
	CHECK_EQ(SUCCESS(&b).byte_len, 50);
	CHECK(filled(b.buffer, 50, 1));
}

/* The provider posts a length of 0, so the data is beyond saving. */
ROLE(wr_set_inline_data_list)
{
	struct side a, b;
	struct ibv_qp_ex *qp = begin_send(&a, &b);

	ibv_wr_set_inline_data_list(qp, 2, (struct ibv_data_buf[]){ { a.buffer, 20 }, { a.buffer + 20, 30 } });
	OK(ibv_wr_complete(qp));
	SUCCESS(&a);
	uint32_t length = SUCCESS(&b).byte_len;
	CHECK(filled(b.buffer, length, 1));
	printf("received %u bytes\n", length);
	exchange(&a, &b);
}

CASE(atomic_write)
{
	const uint64_t value = 0x0102030405060708;
	struct side a, b;
	struct ibv_qp_ex *qp = begin(&a, &b, IBV_QP_EX_WITH_ATOMIC_WRITE);

	ibv_wr_atomic_write(qp, a.peer.rkey, a.peer.buffer + 8, &value);
	ibv_wr_atomic_write(qp, a.peer.rkey, a.peer.buffer + 20, &value);
	OK(ibv_wr_complete(qp));
	CHECK_EQ(SUCCESS(&a).opcode, IBV_WC_ATOMIC_WRITE);
	COMPLETION(&a, IBV_WC_REM_INV_REQ_ERR);
	CHECK(zeroed(b.buffer, 8) && !memcmp(b.buffer + 8, &value, 8) && zeroed(b.buffer + 16, 16));
}

#ifdef HAVE_FLUSH
CASE(flush)
{
	struct side a, b;
	struct ibv_qp_ex *qp = begin(&a, &b, IBV_QP_EX_WITH_FLUSH | IBV_QP_EX_WITH_RDMA_WRITE);
	struct ibv_mr *mr = MADE(ibv_reg_mr(b.pd, b.buffer, PAGE, FULL_ACCESS | IBV_ACCESS_FLUSH_GLOBAL));
	struct ibv_qp_attr attr = { .qp_access_flags = REMOTE_ACCESS | IBV_ACCESS_FLUSH_GLOBAL };

	OK(ibv_modify_qp(b.qp, &attr, IBV_QP_ACCESS_FLAGS));
	ibv_wr_rdma_write(qp, mr->rkey, a.peer.buffer);
	ibv_wr_set_sge(qp, a.mr->lkey, a.self.buffer, PAGE);
	ibv_wr_flush(qp, mr->rkey, a.peer.buffer, PAGE, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE);
	ibv_wr_flush(qp, mr->rkey, a.peer.buffer, 0, IBV_FLUSH_GLOBAL, IBV_FLUSH_MR);
	ibv_wr_flush(qp, b.mr->rkey, a.peer.buffer, PAGE, IBV_FLUSH_GLOBAL, IBV_FLUSH_RANGE); /* lacks the right */
	OK(ibv_wr_complete(qp));
	SUCCESS(&a);
	CHECK_EQ(SUCCESS(&a).opcode, IBV_WC_FLUSH);
	CHECK(filled(b.buffer, PAGE, 1));
	CHECK_EQ(SUCCESS(&a).opcode, IBV_WC_FLUSH);
	COMPLETION(&a, IBV_WC_REM_ACCESS_ERR);
}
#endif

static struct ibv_cq_ex *open_pair_with_extended_cq(struct side *a, struct side *b)
{
	struct ibv_cq_init_attr_ex init = { .cqe = 16, .wc_flags = IBV_WC_EX_WITH_BYTE_LEN | IBV_WC_EX_WITH_IMM };

	open_pair(a, b, defaults);
	struct ibv_cq_ex *cq = MADE(ibv_create_cq_ex(b->context, &init));
	b->cq = ibv_cq_ex_to_cq(cq);
	replace_qp(b);
	reconnect(a, b);
	return cq;
}

/* Sends a message numbered id, and starts a poll that finds it first. */
static void send_and_start_poll(struct side *a, struct side *b, struct ibv_cq_ex *cq, uint32_t id)
{
	post_receive(b, id, 0, PAGE);
	POST(a, .opcode = IBV_WR_SEND_WITH_IMM, .length = id, .immediate = id);
	SUCCESS(a);
	query_qp(b);
	OK(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }));
	CHECK_EQ(cq->status, IBV_WC_SUCCESS);
	CHECK_EQ(cq->wr_id, id);
	CHECK_EQ(ibv_wc_read_opcode(cq), IBV_WC_RECV);
	CHECK_EQ(ibv_wc_read_byte_len(cq), id);
	CHECK_EQ(ibv_wc_read_imm_data(cq), id);
}

CASE(extended_cq)
{
	struct side a, b;
	struct ibv_cq_ex *cq = open_pair_with_extended_cq(&a, &b);

	for (uint32_t id = 1; id < 100; id++) {
		send_and_start_poll(&a, &b, cq, id);
		ibv_end_poll(cq);
		CHECK_EQ(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }), ENOENT);
	}
}

/* The loop of ibv_create_cq_ex(3), after which the provider's consumer index is past the producer's. */
CASE(end_poll_after_empty_next_poll)
{
	struct side a, b;
	struct ibv_cq_ex *cq = open_pair_with_extended_cq(&a, &b);

	for (uint32_t id = 1; id < 100; id++) {
		send_and_start_poll(&a, &b, cq, id);
		CHECK_EQ(ibv_next_poll(cq), ENOENT);
		ibv_end_poll(cq);
	}
	CHECK(no_event(&b));
}
