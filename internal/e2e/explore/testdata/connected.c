/* connected [HOST]: a client sends a server one message over rdma_cm, and gets one back. See planted.h. */
#include <rdma/rdma_cma.h>

#include "planted.h"

static struct rdma_event_channel *channel;
static struct slot slots[SLOTS];
static struct ibv_mr *mr;

/* Returns the id that the event is about. */
static struct rdma_cm_id *expect(enum rdma_cm_event_type type, bool waits_for_ever)
{
	for (;;) {
		struct rdma_cm_event *event;

		NEED(poll(&(struct pollfd){ .fd = channel->fd, .events = POLLIN }, 1, waits_for_ever ? -1 : PATIENCE_MS) == 1);
		NEED(rdma_get_cm_event(channel, &event) == 0);
		struct rdma_cm_event copy = *event;
		rdma_ack_cm_event(event);
		if (copy.event == type)
			return copy.id;
		NEED(waits_for_ever && copy.event == RDMA_CM_EVENT_UNREACHABLE);
	}
}

static void prepare(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr init = qp_init(IBV_QPT_RC, NULL, NULL);
	uint8_t timeout = 12;

	NEED(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, sizeof(timeout)) == 0);
	NEED(rdma_create_qp(id, NULL, &init) == 0);
	mr = ibv_reg_mr(id->pd, slots, sizeof(slots), IBV_ACCESS_LOCAL_WRITE);
	NEED(mr);
	post_receive(id->qp, mr, &slots[0]);
}

static void send_one(struct rdma_cm_id *id)
{
	struct ibv_wc wc;

	post_send(id->qp, mr, &slots[1].number, (struct ibv_send_wr){ 0 });
	await_success(id->send_cq, &wc);
}

static void receive_one(struct rdma_cm_id *id, bool waits_for_ever)
{
	struct ibv_wc wc;

	while (!next_completion(id->recv_cq, &wc))
		NEED(waits_for_ever);
	NEED(wc.status == IBV_WC_SUCCESS);
}

int main(int argc, char **argv)
{
	struct rdma_conn_param parameters = { .retry_count = 7, .rnr_retry_count = 7 };
	struct rdma_addrinfo hints = { .ai_flags = argc == 1 ? RAI_PASSIVE : 0, .ai_port_space = RDMA_PS_TCP }, *address;
	struct rdma_cm_id *id;

	channel = rdma_create_event_channel();
	NEED(channel && rdma_create_id(channel, &id, NULL, RDMA_PS_TCP) == 0);
	NEED(rdma_getaddrinfo(argv[1], "7471", &hints, &address) == 0);
	if (argc == 1) {
		NEED(rdma_bind_addr(id, address->ai_src_addr) == 0 && rdma_listen(id, 1) == 0);
		id = expect(RDMA_CM_EVENT_CONNECT_REQUEST, true); /* the client may be slow to start, and the script ends if it fails */
		prepare(id);
		NEED(rdma_accept(id, &parameters) == 0);
		expect(RDMA_CM_EVENT_ESTABLISHED, false);
		receive_one(id, false);
		send_one(id);
		return 0;
	}
	NEED(rdma_resolve_addr(id, NULL, address->ai_dst_addr, 1000) == 0);
	expect(RDMA_CM_EVENT_ADDR_RESOLVED, false);
	NEED(rdma_resolve_route(id, 1000) == 0);
	expect(RDMA_CM_EVENT_ROUTE_RESOLVED, false);
	prepare(id);
	NEED(rdma_connect(id, &parameters) == 0);
	expect(RDMA_CM_EVENT_ESTABLISHED, has_bug("unhandled-event"));
	send_one(id);
	receive_one(id, has_bug("dead-peer"));
	return 0;
}
