/* Reads an event, arms a CQ and posts a send once SIGUSR1 says that the daemon is stopped. */
#include <signal.h>

#include "rig.h"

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
	struct ibv_context *context = open_device();
	struct ibv_comp_channel *channel = MADE(ibv_create_comp_channel(context));
	struct ibv_qp *qp = open_flushing_qp(context, channel);
	struct ibv_cq *cq = qp->send_cq;
	sigset_t go;
	int received;

	arm_and_post(qp);
	await_readable(channel->fd);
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
