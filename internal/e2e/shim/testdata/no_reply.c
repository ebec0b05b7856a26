/* Reads an event, arms a CQ and posts a send once SIGUSR1 says that the daemon is stopped. */
#include <infiniband/verbs.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) \
	((condition) ? (void)0 : (fprintf(stderr, "line %d: %s (%m)\n", __LINE__, #condition), exit(1)))

/* A queue pair in ERR completes each request at once, and needs no peer. */
static void arm_and_post(struct ibv_qp *qp)
{
	struct ibv_send_wr request = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED }, *bad;

	CHECK(ibv_req_notify_cq(qp->send_cq, 0) == 0 && ibv_post_send(qp, &request, &bad) == 0);
}

static void read_event(struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq;
	struct ibv_wc completion;
	void *context;

	CHECK(ibv_get_cq_event(channel, &cq, &context) == 0 && ibv_poll_cq(cq, 1, &completion) == 1);
	ibv_ack_cq_events(cq, 1);
}

int main(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;

	CHECK(context);

	struct ibv_comp_channel *channel = ibv_create_comp_channel(context);
	struct ibv_cq *cq = ibv_create_cq(context, 4, NULL, channel, 0);
	struct ibv_qp_init_attr init = { .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap = { 4, 4, 1, 1, 0 } };
	struct ibv_qp *qp = ibv_create_qp(ibv_alloc_pd(context), &init);
	sigset_t go;
	int received;

	CHECK(qp && ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_INIT, .port_num = 1 },
				  IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
	CHECK(ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE) == 0);
	arm_and_post(qp);
	CHECK(poll(&(struct pollfd){ .fd = channel->fd, .events = POLLIN }, 1, -1) == 1);
	sigemptyset(&go);
	sigaddset(&go, SIGUSR1);
	sigprocmask(SIG_BLOCK, &go, NULL);
	setlinebuf(stdout);
	puts("an event is waiting");
	sigwait(&go, &received);

	read_event(channel);
	arm_and_post(qp);
	puts("read, armed and posted");
	read_event(channel);
	puts("got the second event");
	CHECK(ibv_destroy_qp(qp) == 0 && ibv_destroy_cq(cq) == 0);
	return 0;
}
