/* Automatic path migration from port 1 to port 2, between two adapters on InfiniBand. */
#include "rig.h"

static void load_alternate_path(struct side *s, struct side *peer)
{
	struct ibv_port_attr port;

	OK(ibv_query_port(peer->context, 2, &port));
	struct ibv_qp_attr attr = {
		.alt_ah_attr = { .dlid = port.lid, .port_num = 2 },
		.alt_port_num = 2,
		.alt_timeout = s->options.timeout,
		.path_mig_state = IBV_MIG_REARM,
	};
	OK(ibv_modify_qp(s->qp, &attr, IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE));
}

static void arm(struct side *a, struct side *b)
{
	load_alternate_path(a, b);
	load_alternate_path(b, a);
	exchange(a, b);
	exchange(b, a);
	CHECK_EQ(query_qp(a).path_mig_state, IBV_MIG_ARMED);
	CHECK_EQ(query_qp(b).path_mig_state, IBV_MIG_ARMED);
}

static void migrate(struct side *s)
{
	OK(ibv_modify_qp(s->qp, &(struct ibv_qp_attr){ .path_mig_state = IBV_MIG_MIGRATED }, IBV_QP_PATH_MIG_STATE));
}

static void want_on_second_port(struct side *s)
{
	struct ibv_qp_attr attr = query_qp(s);

	CHECK_EQ(attr.path_mig_state, IBV_MIG_MIGRATED);
	CHECK_EQ(attr.port_num, 2);
}

ROLE(migrate_on_request)
{
	struct side a, b;

	open_pair(&a, &b, defaults);
	CHECK(query_device(&a).orig_attr.device_cap_flags & IBV_DEVICE_AUTO_PATH_MIG);
	arm(&a, &b);
	migrate(&a);
	exchange(&a, &b);
	CHECK(EVENT(&b, IBV_EVENT_PATH_MIG).element.qp == b.qp);
	want_on_second_port(&a);
	want_on_second_port(&b);
	exchange(&b, &a);
}

ROLE(migrate_when_retries_run_out)
{
	struct options options = defaults;
	struct side a, b;

	options.timeout = 10;
	open_pair(&a, &b, options);
	arm(&a, &b);
	tell_and_wait("armed");
	EVENT(&a, IBV_EVENT_PORT_ERR);
	exchange(&a, &b);
	EVENT(&a, IBV_EVENT_PATH_MIG);
	EVENT(&b, IBV_EVENT_PATH_MIG);
	want_on_second_port(&a);
	want_on_second_port(&b);
	exchange(&b, &a);
}

/* b expects a's second port to be its first. */
ROLE(migrate_to_a_path_that_the_peer_does_not_expect)
{
	struct side a, b;

	open_pair(&a, &b, defaults);
	load_alternate_path(&a, &b);
	load_alternate_path(&b, &b);
	exchange(&a, &b);
	exchange(&b, &a);
	migrate(&a);
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .length = 8);
	CHECK(EVENT(&b, IBV_EVENT_PATH_MIG_ERR).element.qp == b.qp);
	CHECK_EQ(query_qp(&b).port_num, 1);
}
