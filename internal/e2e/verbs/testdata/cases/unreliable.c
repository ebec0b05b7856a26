/* UC, UD and multicast. */
#include "rig.h"

static struct options of_type(enum ibv_qp_type type)
{
	struct options options = defaults;

	options.type = type;
	return options;
}

CASE(uc_moves_data)
{
	struct side a, b;

	open_pair(&a, &b, of_type(IBV_QPT_UC));
	exchange(&a, &b);
	fill(a.buffer, 50000, 1);
	post_receive(&b, 0, 0, 0);
	POST(&a, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .length = 50000, .immediate = 5);
	SUCCESS(&a);
	CHECK_EQ(SUCCESS(&b).imm_data, 5);
	CHECK(filled(b.buffer, 50000, 1));
}

CASE(uc_loses_messages_in_silence)
{
	struct side a, b;

	open_pair(&a, &b, of_type(IBV_QPT_UC));
	fill(a.buffer, 5000, 1);
	POST(&a, .opcode = IBV_WR_SEND, .length = 5000);
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .length = 5000, .rkey = 0xdead);
	SUCCESS(&a);
	SUCCESS(&a);
	CHECK(cq_is_empty(&b) && zeroed(b.buffer, 5000));
	exchange(&a, &b);
}

CASE(ud_receiver_can_reply)
{
	struct side a, b;

	open_pair(&a, &b, of_type(IBV_QPT_UD));
	for (int global = a.roce; global <= 1; global++) {
		struct ibv_ah_attr path = path_to(&a, a.peer);

		path.is_global = global;
		a.ah = MADE(ibv_create_ah(a.pd, &path));
		fill(a.buffer, 100, global);
		post_receive(&b, 0, 0, GRH_SIZE + 100);
		POST(&a, .opcode = IBV_WR_SEND, .length = 100);
		SUCCESS(&a);
		struct ibv_wc wc = SUCCESS(&b);
		struct ibv_grh *grh = (struct ibv_grh *)b.buffer;
		CHECK_EQ(wc.byte_len, GRH_SIZE + 100);
		CHECK_EQ(wc.src_qp, a.qp->qp_num);
		CHECK_EQ(!!(wc.wc_flags & IBV_WC_GRH), global);
		CHECK(filled(b.buffer + GRH_SIZE, 100, global));
		if (!a.roce)
			CHECK_EQ(wc.slid, a.self.lid);
		if (!a.roce && global)
			CHECK(!memcmp(&grh->sgid, &a.self.gid, 16) && !memcmp(&grh->dgid, &b.self.gid, 16));

		b.ah = MADE(ibv_create_ah_from_wc(b.pd, &wc, grh, 1));
		exchange(&b, &a);
	}
}

CASE(ud_checks_the_qkey)
{
	struct side a, b;

	open_pair(&a, &b, of_type(IBV_QPT_UD));
	uint32_t before = query_port(&b).qkey_viol_cntr;
	post_receive(&b, 0, 0, GRH_SIZE);
	POST(&a, .opcode = IBV_WR_SEND, .qkey = QKEY + 1);
	SUCCESS(&a);
	CHECK(cq_is_empty(&b));
	CHECK_EQ(query_port(&b).qkey_viol_cntr, before + 1);

	/* The high bit stands for the sender's own Q_Key. */
	POST(&a, .opcode = IBV_WR_SEND, .qkey = 0x80000000);
	SUCCESS(&b);
}

static void reconnect_with_pkeys(struct side *a, uint16_t a_pkey, struct side *b, uint16_t b_pkey)
{
	a->options.pkey_index = ibv_get_pkey_index(a->context, 1, htobe16(a_pkey));
	b->options.pkey_index = ibv_get_pkey_index(b->context, 1, htobe16(b_pkey));
	reconnect(a, b);
}

/* Needs the partitions of two-adapters.yaml. */
ROLE(two_limited_members_cannot_talk)
{
	struct side a, b;

	open_pair(&a, &b, of_type(IBV_QPT_UD));
	reconnect_with_pkeys(&a, 0x8020, &b, 0x0020);
	exchange(&a, &b);
	exchange(&b, &a);

	reconnect_with_pkeys(&a, 0x0010, &b, 0x0010);
	post_receive(&b, 0, 0, GRH_SIZE);
	POST(&a, .opcode = IBV_WR_SEND);
	SUCCESS(&a);
	CHECK(cq_is_empty(&b));
	CHECK_EQ(query_port(&b).bad_pkey_cntr, 1);
}

CASE(ud_message_is_one_packet)
{
	struct side a, b;

	open_pair(&a, &b, of_type(IBV_QPT_UD));
	uint32_t mtu = 128 << query_port(&a).active_mtu;
	post_receive(&b, 0, 0, 2 * PAGE);
	post_receive(&b, 0, 0, 2 * PAGE);
	POST(&a, .opcode = IBV_WR_SEND, .length = mtu);
	POST(&a, .opcode = IBV_WR_SEND, .length = mtu + 1);
	SUCCESS(&a);
	COMPLETION(&a, IBV_WC_LOC_LEN_ERR);
	CHECK_EQ(SUCCESS(&b).byte_len, GRH_SIZE + mtu);
	CHECK(cq_is_empty(&b));
}

static struct address group(const struct side *s, uint16_t number)
{
	const union ibv_gid ib = { .raw = { 0xff, 0x12, 0x40, 0x1b, 0xff, 0xff } };
	const union ibv_gid ipv4 = { .raw = { [10] = 0xff, 0xff, 239, 1 } };
	struct address address = { .gid = s->roce ? ipv4 : ib, .lid = s->roce ? 0 : 0xc0f0, .qpn = 0xffffff };

	address.gid.raw[14] = number >> 8;
	address.gid.raw[15] = number;
	return address;
}

static int attach(struct side *s, struct address group)
{
	return ibv_attach_mcast(s->qp, &group.gid, group.lid);
}

static int detach(struct side *s, struct address group)
{
	return ibv_detach_mcast(s->qp, &group.gid, group.lid);
}

/* All on one adapter, whose own members need no route from a subnet manager. */
CASE(multicast_gives_each_member_one_copy)
{
	struct side sender, member[3];

	open_side(&sender, FIRST_DEVICE, of_type(IBV_QPT_UD));
	struct address g = group(&sender, 1);
	struct ibv_ah_attr path = path_to(&sender, g);
	connect_side(&sender, sender.self);
	path.is_global = 1;
	sender.ah = MADE(ibv_create_ah(sender.pd, &path));
	sender.peer = g;
	for (int i = 0; i < 3; i++) {
		open_side(&member[i], FIRST_DEVICE, of_type(IBV_QPT_UD));
		connect_side(&member[i], sender.self);
		post_receive(&member[i], 0, 0, PAGE);
		post_receive(&member[i], 0, 0, PAGE);
		OK(attach(&member[i], g));
		OK(attach(&member[i], g));
	}
	OK(detach(&member[2], g));
	CHECK_EQ(detach(&member[2], g), EINVAL);
	CHECK_EQ(ibv_destroy_qp(member[0].qp), EBUSY);

	fill(sender.buffer, 100, 1);
	POST(&sender, .opcode = IBV_WR_SEND, .length = 100);
	SUCCESS(&sender);
	for (int i = 0; i < 2; i++) {
		CHECK(SUCCESS(&member[i]).wc_flags & IBV_WC_GRH);
		CHECK(filled(member[i].buffer + GRH_SIZE, 100, 1));
	}
	for (int i = 0; i < 3; i++)
		CHECK(cq_is_empty(&member[i]));
}

/* Twice: an emptied group must have all its room again. */
CASE(multicast_group_fills)
{
	struct side s;

	open_side(&s, FIRST_DEVICE, of_type(IBV_QPT_UD));
	int limit = query_device(&s).orig_attr.max_mcast_qp_attach;
	struct address g = group(&s, 2);
	struct ibv_qp *members[limit];
	for (int round = 0; round < 2; round++) {
		for (int i = 0; i < limit; i++) {
			OK(attach(&s, g));
			members[i] = s.qp;
			replace_qp(&s);
		}
		CHECK_EQ(attach(&s, g), ENOMEM);
		for (int i = 0; i < limit; i++)
			OK(ibv_detach_mcast(members[i], &g.gid, g.lid));
	}
}

/* Twice, with different groups: emptied entries must be free again. */
CASE(multicast_table_fills)
{
	struct side s;

	open_side(&s, FIRST_DEVICE, of_type(IBV_QPT_UD));
	int limit = query_device(&s).orig_attr.max_mcast_grp;
	for (int first = 0; first <= 0x8000; first += 0x8000) {
		int count = 0, error;

		while (!(error = attach(&s, group(&s, first + count))))
			CHECK(++count <= limit);
		CHECK_EQ(error, ENOMEM);
		CHECK(count >= limit / 2);
		while (count--)
			OK(detach(&s, group(&s, first + count)));
	}
}

/* Once the overflow area is full, only a group that hashes to an empty slot gets in. So this tries twice as many as fit. */
ROLE(multicast_table_holds_exactly_its_limit)
{
	static bool joined[0x8000];
	struct side s;

	open_side(&s, FIRST_DEVICE, of_type(IBV_QPT_UD));
	int limit = query_device(&s).orig_attr.max_mcast_grp;
	CHECK(2 * limit <= (int)LENGTH(joined));
	for (int first = 0; first <= 0x8000; first += 0x8000) {
		int count = 0;

		for (int i = 0; i < 2 * limit; i++) {
			int error = attach(&s, group(&s, first + i));

			CHECK(!error || error == ENOMEM);
			count += joined[i] = !error;
		}
		CHECK_EQ(count, limit);
		for (int i = 0; i < 2 * limit; i++)
			CHECK_EQ(detach(&s, group(&s, first + i)), joined[i] ? 0 : EINVAL);
	}
}

/* Needs an adapter with IBV_DEVICE_UD_IP_CSUM, on InfiniBand. */
ROLE(checksums_are_offloaded)
{
	static const uint8_t frame[] = {
		0x08, 0, 0, 0, /* IPoIB */
		0x45, 0, 0, 30, 0, 0, 0, 0, 64, 17, 0, 0, 192, 0, 2, 1, 192, 0, 2, 2, /* IPv4, with no checksum */
		0, 1, 0, 2, 0, 10, 0, 0, 'h', 'i', /* UDP, the same */
	};
	struct side a, b;

	open_pair(&a, &b, of_type(IBV_QPT_UD));
	memcpy(a.buffer, frame, sizeof(frame));
	for (int offload = 0; offload < 2; offload++) {
		post_receive(&b, 0, 0, GRH_SIZE + sizeof(frame));
		POST(&a, .opcode = IBV_WR_SEND, .length = sizeof(frame), .flags = offload ? IBV_SEND_IP_CSUM : 0);
		SUCCESS(&a);
		CHECK_EQ(!!(SUCCESS(&b).wc_flags & IBV_WC_IP_CSUM_OK), offload);
		CHECK_EQ(b.buffer[GRH_SIZE + 14] << 8 | b.buffer[GRH_SIZE + 15], offload ? 0xf6cb : 0);
	}
}
