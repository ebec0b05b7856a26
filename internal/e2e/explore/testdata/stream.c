/*
 * stream writes|pings: a parent and its child exchange messages, and the parent says where the first failure was.
 * With writes, it keeps 16 in flight. With pings, each side answers the other's send. Neither goes by the clock, so what the
 * parent says does not depend on the machine's load.
 */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "planted.h"

#define DEPTH 16
#define ROUNDS 100000
#define PEER_FAILED (-1)

static char buffer[4096];
static struct ibv_mr *mr;
static struct ibv_qp *qp;
static int peer_socket;
static struct end {
	uint32_t qpn, rkey;
} peer;

static void connect_to_peer(void)
{
	struct ibv_context *context = open_first_device();
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_port_attr port;

	NEED(pd && ibv_query_port(context, 1, &port) == 0);
	struct ibv_qp_init_attr init = qp_init(IBV_QPT_RC, ibv_create_cq(context, DEPTH, NULL, NULL, 0), ibv_create_cq(context, DEPTH, NULL, NULL, 0));
	init.cap.max_send_wr = DEPTH;
	NEED(mr = ibv_reg_mr(pd, buffer, sizeof(buffer), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
	NEED(qp = ibv_create_qp(pd, &init));
	struct end own = { qp->qp_num, mr->rkey };
	NEED(write(peer_socket, &own, sizeof(own)) > 0 && read(peer_socket, &peer, sizeof(peer)) > 0);
	connect_rc(qp, peer.qpn, 8);
	for (int i = 0; i < SLOTS; i++)
		post_receive(qp, mr, (struct slot *)buffer);
	NEED(write(peer_socket, &own, sizeof(own)) > 0 && read(peer_socket, &peer, sizeof(peer)) > 0);
}

/* A send always completes. A receive never does once the child has said that it has failed. */
static int status_on(struct ibv_cq *cq)
{
	for (;;) {
		bool peer_failed = cq == qp->recv_cq && poll(&(struct pollfd){ .fd = peer_socket, .events = POLLIN }, 1, 0) == 1;
		struct ibv_wc wc;

		if (ibv_poll_cq(cq, 1, &wc) == 1)
			return wc.status;
		if (peer_failed)
			return PEER_FAILED;
		usleep(200);
	}
}

static void post_write(void)
{
	struct ibv_sge sge = { (uintptr_t)buffer, sizeof(buffer), mr->lkey };
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE, .sg_list = &sge, .num_sge = 1, .wr.rdma = { sge.addr, peer.rkey } }, *bad;

	NEED(ibv_post_send(qp, &wr, &bad) == 0);
}

static int send_one(void)
{
	post_send(qp, mr, (int *)(buffer + sizeof(struct slot)), (struct ibv_send_wr){ 0 });
	return status_on(qp->send_cq);
}

static int receive_one(void)
{
	int status = status_on(qp->recv_cq);

	post_receive(qp, mr, (struct slot *)buffer);
	return status;
}

int main(int argc, char **argv)
{
	int pair[2], status = 0, round = 0;

	NEED(argc == 2 && socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) == 0);
	bool pings = strcmp(argv[1], "pings") == 0;
	pid_t child = fork();
	peer_socket = pair[child == 0];
	if (child == 0)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	connect_to_peer();
	if (child == 0) {
		while (pings && receive_one() == 0 && send_one() == 0)
			;
		NEED(!pings || write(peer_socket, "!", 1) == 1);
		pause();
	}
	for (int i = 0; i < DEPTH && !pings; i++)
		post_write();
	for (; round < ROUNDS && status == 0; round++) {
		status = pings ? send_one() ?: receive_one() : status_on(qp->send_cq);
		if (!pings && status == 0)
			post_write();
	}
	printf("status %d at %d, from qp %#x to qp %#x with key %#x\n", status, round, qp->qp_num, peer.qpn, peer.rkey);
	kill(child, SIGKILL);
	wait(NULL);
	return status != 0;
}
