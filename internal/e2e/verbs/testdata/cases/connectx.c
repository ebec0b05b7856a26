/* What a ConnectX has and Soft-RoCE lacks. */
#include <fcntl.h>

#include "rig.h"

ROLE(blueflame_is_mapped_and_sends)
{
	FILE *maps = MADE(fopen("/proc/self/maps", "r"));
	struct side a, b;
	char line[512];
	size_t written_only = 0, start, end;

	open_pair(&a, &b, defaults);
	while (fgets(line, sizeof(line), maps))
		if (strstr(line, " -w-s ") && sscanf(line, "%zx-%zx", &start, &end) == 2)
			written_only += end - start;
	CHECK_EQ(written_only, 2 * 2 * getpagesize()); /* each context's UAR page and BlueFlame page */

	/* A lone inline send is copied to the two halves of a register in turn, and rings no doorbell. */
	for (unsigned round = 1; round <= 4; round++) {
		post_receive(&b, 0, 0, PAGE);
		fill(a.buffer, 40, round);
		POST(&a, .opcode = IBV_WR_SEND, .length = 40, .flags = IBV_SEND_INLINE);
		SUCCESS(&a);
		SUCCESS(&b);
		CHECK(filled(b.buffer, 40, round));
	}
}

static long hw_counter(const struct side *s, const char *directory, const char *name)
{
	char path[512];
	long value;

	usleep(30000); /* Linux answers from a copy for 10 ms, rounded up to its ticks: see update_hw_stats */
	snprintf(path, sizeof(path), "%s/%shw_counters/%s", s->context->device->ibdev_path, directory, name);
	FILE *file = MADE(fopen(path, "r"));

	CHECK_EQ(fscanf(file, "%ld", &value), 1);
	fclose(file);
	return value;
}

ROLE(odd_sges_fail_and_are_counted)
{
	struct side a, b;

	open_pair(&a, &b, defaults);
	long too_long = hw_counter(&a, "ports/1/", "sq_num_lle"), unfit = hw_counter(&a, "", "sq_num_lqpoe");
	struct ibv_sge empty = sge_at(&a, 0, 0);
	struct ibv_send_wr *bad, read = { .opcode = IBV_WR_RDMA_READ, .send_flags = IBV_SEND_SIGNALED, .sg_list = &empty };

	OK(ibv_post_send(a.qp, &read, &bad));
	SUCCESS(&a);
	read.num_sge = 1;
	OK(ibv_post_send(a.qp, &read, &bad));
	COMPLETION(&a, IBV_WC_LOC_QP_OP_ERR);
	reconnect(&a, &b);
	POST(&a, .opcode = IBV_WR_ATOMIC_CMP_AND_SWP, .length = 9, .swap = 1);
	COMPLETION(&a, IBV_WC_LOC_LEN_ERR);
	CHECK(zeroed(b.buffer, 8));
	CHECK_EQ(hw_counter(&a, "ports/1/", "sq_num_lle"), too_long + 1);
	CHECK_EQ(hw_counter(&a, "", "sq_num_lqpoe"), unfit + 1);
}

ROLE(errors_have_vendor_codes)
{
	struct side a, b;

	open_pair(&a, &b, defaults);
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .length = 8, .rkey = 0xdead);
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .length = 8);
	CHECK_EQ(COMPLETION(&a, IBV_WC_REM_ACCESS_ERR).vendor_err, 0x88);
	CHECK_EQ(COMPLETION(&a, IBV_WC_WR_FLUSH_ERR).vendor_err, 0xf9);
	reconnect(&a, &b);
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .length = 8, .lkey = 0xdead);
	CHECK_EQ(COMPLETION(&a, IBV_WC_LOC_PROT_ERR).vendor_err, 0x52);
	reconnect(&a, &b);
	POST(&a, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .remote_offset = 1, .length = 8);
	CHECK_EQ(COMPLETION(&a, IBV_WC_REM_INV_REQ_ERR).vendor_err, 0x8a);
}

ROLE(own_multicast_can_be_blocked)
{
	const struct address group = { .gid.raw = { 0xff, 0x12, [15] = 1 }, .lid = 0xc001, .qpn = 0xffffff };
	struct options options = defaults;
	struct side sides[2];

	options.type = IBV_QPT_UD;
	for (int blocks = 0; blocks < 2; blocks++) {
		struct side *s = &sides[blocks];

		open_side(s, FIRST_DEVICE, options);
		struct ibv_qp_init_attr_ex init = qp_init_attr(s);
		init.comp_mask |= IBV_QP_INIT_ATTR_CREATE_FLAGS;
		init.create_flags = blocks ? IBV_QP_CREATE_BLOCK_SELF_MCAST_LB : 0;
		s->qp = MADE(ibv_create_qp_ex(s->context, &init));
		connect_side(s, group);
		struct ibv_ah_attr path = { .port_num = 1, .dlid = group.lid, .is_global = 1, .grh.dgid = group.gid };
		s->ah = MADE(ibv_create_ah(s->pd, &path));
		OK(ibv_attach_mcast(s->qp, &group.gid, group.lid));
		post_receive(s, 0, 0, PAGE);
		post_receive(s, 0, 0, PAGE);
	}
	struct side *plain = &sides[0], *blocking = &sides[1];
	POST(blocking, .opcode = IBV_WR_SEND, .length = 1, .unsignaled = true);
	CHECK_EQ(SUCCESS(plain).byte_len, GRH_SIZE + 1);
	POST(plain, .opcode = IBV_WR_SEND, .length = 2, .unsignaled = true);
	CHECK_EQ(SUCCESS(plain).byte_len, GRH_SIZE + 2);
	CHECK_EQ(SUCCESS(blocking).byte_len, GRH_SIZE + 2);
}

static struct ibv_xrcd *open_domain(struct side *s, int fd)
{
	struct ibv_xrcd_init_attr init = { .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, .fd = fd, .oflags = O_CREAT };

	return MADE(ibv_open_xrcd(s->context, &init));
}

static struct ibv_qp *open_receiver(struct side *s, struct ibv_xrcd *domain, uint32_t number)
{
	struct ibv_qp_open_attr attr = {
		.comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
		.qp_num = number,
		.xrcd = domain,
		.qp_type = IBV_QPT_XRC_RECV,
	};

	return ibv_open_qp(s->context, &attr);
}

/* Sends to the side's SRQ, which is in an XRC domain, and returns the sender's status. */
static int send_to_srq(struct side *from, struct side *to, unsigned seed)
{
	struct ibv_sge sge = sge_at(from, 0, 3000);
	struct ibv_send_wr *bad, wr = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED, .sg_list = &sge, .num_sge = 1 };

	OK(ibv_get_srq_num(to->srq, &wr.qp_type.xrc.remote_srqn));
	post_receive(to, 0, 0, PAGE);
	fill(from->buffer, sge.length, seed);
	OK(ibv_post_send(from->qp, &wr, &bad));
	int status = next_completion(from).status;
	if (status == IBV_WC_SUCCESS) {
		SUCCESS(to);
		CHECK(filled(to->buffer, sge.length, seed));
	}
	return status;
}

ROLE(xrc_receiver_outlives_its_creator)
{
	struct side sender, creator, heir;
	int fd = memfd_create("domain", 0);

	open_side(&sender, FIRST_DEVICE, defaults);
	open_side(&creator, LAST_DEVICE, defaults);
	open_side(&heir, LAST_DEVICE, defaults);
	CHECK(query_device(&heir).orig_attr.device_cap_flags & IBV_DEVICE_XRC);
	struct ibv_xrcd *first = open_domain(&creator, fd), *second = open_domain(&heir, fd), *foreign = open_domain(&heir, -1);

	struct ibv_qp_init_attr_ex init = { .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = first };
	creator.qp = MADE(ibv_create_qp_ex(creator.context, &init));
	uint32_t number = creator.self.qpn = creator.qp->qp_num;
	init = qp_init_attr(&sender);
	init.qp_type = IBV_QPT_XRC_SEND;
	init.cap.max_recv_wr = 0;
	sender.qp = MADE(ibv_create_qp_ex(sender.context, &init));
	sender.self.qpn = sender.qp->qp_num;
	sender.options.timeout = 8;
	connect_side(&sender, creator.self);
	creator.peer = sender.self;
	OK(to_init(&creator));
	OK(to_rtr(&creator, path_to(&creator, creator.peer)));

	REFUSED(open_receiver(&heir, foreign, number), EINVAL);
	REFUSED(open_receiver(&heir, second, heir.qp->qp_num), EINVAL);
	heir.qp = MADE(open_receiver(&heir, second, number));
	struct ibv_srq_init_attr_ex queue = {
		.attr = { .max_wr = 8, .max_sge = 1 },
		.comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ | IBV_SRQ_INIT_ATTR_PD,
		.srq_type = IBV_SRQT_XRC,
		.xrcd = second,
		.cq = heir.cq,
		.pd = heir.pd,
	};
	heir.srq = MADE(ibv_create_srq_ex(heir.context, &queue));

	OK(send_to_srq(&sender, &heir, 1));
	CHECK(EVENT(&creator, IBV_EVENT_COMM_EST).element.qp == creator.qp);
	CHECK(no_event(&heir)); /* Linux tells only the creator */
	CHECK_EQ(ibv_close_xrcd(first), EBUSY);

	struct ibv_qp *again = MADE(open_receiver(&heir, second, number));
	OK(ibv_close_device(creator.context));
	OK(send_to_srq(&sender, &heir, 2));
	CHECK_EQ(query_qp(&heir).qp_state, IBV_QPS_RTR);
	if (query_device(&heir).orig_attr.vendor_part_id == 4123)
		return; /* mlx5_destroy_qp frees a doorbell record that an opened QP does not have, and crashes */
	OK(ibv_destroy_qp(heir.qp));
	OK(send_to_srq(&sender, &heir, 3));
	OK(ibv_destroy_qp(again));
	REFUSED(open_receiver(&heir, second, number), EINVAL);
	CHECK_EQ(send_to_srq(&sender, &heir, 4), IBV_WC_RETRY_EXC_ERR);
}
