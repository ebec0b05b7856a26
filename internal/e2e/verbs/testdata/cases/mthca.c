/* What is peculiar to InfiniHost's rings, which the provider and the adapter must lay out alike without a word. */
#include "rig.h"

enum { MOST_SGES = 27, PIECE = 16 };

/* Sends all that a request can gather, or hold inline, into all that a receive can scatter to. */
static void send_fullest(struct side *a, struct side *b, uint64_t id, bool inline_data)
{
	const struct ibv_qp_cap cap = query_qp(a).cap;
	const uint32_t header = a->options.type == IBV_QPT_UD ? GRH_SIZE : 0;
	const int receive_sges = b->srq ? 1 : query_qp(b).cap.max_recv_sge;
	const uint32_t length = inline_data ? cap.max_inline_data : cap.max_send_sge * PIECE;
	struct ibv_sge gather[MOST_SGES], scatter[MOST_SGES];
	struct ibv_send_wr *bad, wr = {
		.wr_id = id,
		.opcode = IBV_WR_SEND,
		.sg_list = gather,
		.num_sge = inline_data ? 1 : cap.max_send_sge,
		.send_flags = IBV_SEND_SIGNALED | (inline_data ? IBV_SEND_INLINE : 0),
		.wr.ud = { a->ah, a->peer.qpn, QKEY },
	};

	for (int i = 0; i < wr.num_sge; i++)
		gather[i] = sge_at(a, i * PIECE, inline_data ? length : PIECE);
	for (int i = 0; i < receive_sges; i++)
		scatter[i] = sge_at(b, i * 2, i < receive_sges - 1 ? 2 : PAGE);
	fill(a->buffer, length, id);
	post_receive_list(b, id, scatter, receive_sges);
	OK(ibv_post_send(a->qp, &wr, &bad));
	CHECK_EQ(SUCCESS(a).wr_id, id);
	struct ibv_wc received = SUCCESS(b);
	CHECK_EQ(received.wr_id, id);
	CHECK_EQ(received.byte_len, header + length);
	CHECK(filled(b->buffer + header, length, id));
}

ROLE(rings_of_every_shape_go_round)
{
	const enum ibv_qp_type types[] = { IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD };
	const struct ibv_qp_cap caps[] = { /* sends, receives, the SGEs of each, inline */
		{ 1, 1, 1, 1, 0 }, { 2, 1, 2, 3, 28 }, { 3, 2, 3, 4, 29 }, { 1, 3, MOST_SGES, 1, 0 }, { 4, 5, 1, MOST_SGES, 428 },
	};

	for (size_t i = 0; i < 2 * LENGTH(types) * LENGTH(caps); i++) {
		struct options options = defaults;
		struct side a, b;

		options.srq_size = i % 2 * 3;
		options.type = types[i / 2 % LENGTH(types)];
		options.cap = caps[i / 2 / LENGTH(types)];
		options.cq_size = 1;
		open_pair(&a, &b, options);
		for (uint64_t id = 1; id <= 10; id++)
			send_fullest(&a, &b, id, id % 2);
		close_side(&a);
		close_side(&b);
	}
}

ROLE(request_size_is_limited)
{
	struct side s;

	open_side(&s, FIRST_DEVICE, defaults);
	struct ibv_qp_init_attr_ex init = qp_init_attr(&s);
	init.cap.max_inline_data = 460;
	OK(ibv_destroy_qp(MADE(ibv_create_qp_ex(s.context, &init))));
	init.qp_type = IBV_QPT_UD;
	init.cap.max_inline_data = 429;
	REFUSED(ibv_create_qp_ex(s.context, &init), EINVAL);
}

/* Doorbell records count in 16 bits, and a doorbell stands for no more than 255 requests. */
ROLE(long_lists_pass_the_counters_wrap)
{
	enum { LIST = 1000, ROUNDS = 66 };
	static struct ibv_send_wr list[LIST];
	struct options options = defaults;
	struct ibv_send_wr *bad;
	struct side a, b;

	options.cq_size = options.cap.max_send_wr = options.cap.max_recv_wr = LIST;
	open_pair(&a, &b, options);
	for (int first = 0; first < ROUNDS * LIST; first += LIST) {
		for (int i = 0; i < LIST; i++) {
			post_receive(&b, first + i, 0, 0);
			list[i] = (struct ibv_send_wr){ .next = &list[i + 1], .opcode = IBV_WR_SEND_WITH_IMM, .imm_data = first + i };
		}
		list[LIST - 1].next = NULL;
		list[LIST - 1].send_flags = IBV_SEND_SIGNALED;
		OK(ibv_post_send(a.qp, list, &bad));
		for (int i = first; i < first + LIST; i++) {
			struct ibv_wc wc = SUCCESS(&b);

			CHECK_EQ(wc.wr_id, i);
			CHECK_EQ(wc.imm_data, i);
		}
		SUCCESS(&a);
	}
}

/* The provider links the request after a refused one from the wrong entry, while the right one has a link of the lap before. */
ROLE(sending_goes_on_after_a_refusal)
{
	struct options options = defaults;
	struct side a, b;

	options.cap.max_send_wr = 4;
	open_pair(&a, &b, options);
	struct ibv_sge sge = sge_at(&a, 0, 8);
	struct ibv_send_wr *bad, second = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED };
	struct ibv_send_wr first = { .next = &second, .opcode = IBV_WR_SEND, .sg_list = &sge, .num_sge = 1 };
	for (int listed = 0; listed < 2; listed++) {
		for (int i = 0; i < 5; i++) {
			POST(&a, .opcode = IBV_WR_RDMA_WRITE, .length = 8);
			SUCCESS(&a);
		}
		CHECK(TRY_POST(&a, .opcode = IBV_WR_SEND, .length = PAGE, .flags = IBV_SEND_INLINE));
		post_receive(&b, 0, 0, 8);
		if (listed) {
			post_receive(&b, 0, 0, 8);
			OK(ibv_post_send(a.qp, &first, &bad));
		} else {
			POST(&a, .opcode = IBV_WR_SEND, .length = 8);
		}
		CHECK_EQ(SUCCESS(&a).opcode, IBV_WC_SEND);
		CHECK_EQ(SUCCESS(&b).byte_len, 8);
	}
}
