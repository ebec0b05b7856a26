/*
 * What the programs with planted bugs share. The variable BUG names the one bug that a program has. Without it the
 * program is its own mended twin: it checks every call and completion, and waits for no answer longer than PATIENCE_MS.
 */
#include <infiniband/verbs.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define PATIENCE_MS 3000
#define SLOTS 8

static inline bool has_bug(const char *name)
{
	return strcmp(getenv("BUG") ?: "", name) == 0;
}

static inline void give_up(const char *what)
{
	fprintf(stderr, "%s failed\n", what);
	exit(1);
}

#define NEED(condition) ((condition) ? (void)0 : give_up(#condition))

static inline long now_ms(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000 + t.tv_nsec / 1000000;
}

/* Returns false if no completion comes in time. It looks once more after that, since the process may have had no core. */
static inline bool next_completion(struct ibv_cq *cq, struct ibv_wc *wc)
{
	for (long start = now_ms();;) {
		long waited = now_ms() - start;

		if (ibv_poll_cq(cq, 1, wc) == 1)
			return true;
		if (waited >= PATIENCE_MS)
			return false;
		usleep(waited < 20 ? 100 : 10000);
	}
}

static inline void await_success(struct ibv_cq *cq, struct ibv_wc *wc)
{
	NEED(next_completion(cq, wc));
	NEED(wc->status == IBV_WC_SUCCESS);
}

struct slot {
	char header[40];
	int number;
};

static inline struct ibv_qp_init_attr qp_init(enum ibv_qp_type type, struct ibv_cq *sends, struct ibv_cq *receives)
{
	return (struct ibv_qp_init_attr){
		.qp_type = type, .send_cq = sends, .recv_cq = receives, .sq_sig_all = 1,
		.cap = { .max_send_wr = SLOTS, .max_recv_wr = SLOTS, .max_send_sge = 1, .max_recv_sge = 1 },
	};
}

static inline void post_receive(struct ibv_qp *qp, struct ibv_mr *mr, struct slot *slot)
{
	struct ibv_sge sge = { (uintptr_t)slot, sizeof(*slot), mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = (uintptr_t)slot, .sg_list = &sge, .num_sge = 1 }, *bad;

	NEED(ibv_post_recv(qp, &wr, &bad) == 0);
}

/* The request may have its destination filled in. */
static inline void post_send(struct ibv_qp *qp, struct ibv_mr *mr, int *number, struct ibv_send_wr wr)
{
	struct ibv_sge sge = { (uintptr_t)number, sizeof(*number), mr->lkey };
	struct ibv_send_wr *bad;

	wr.opcode = IBV_WR_SEND;
	wr.sg_list = &sge;
	wr.num_sge = 1;
	NEED(ibv_post_send(qp, &wr, &bad) == 0);
}

static inline struct ibv_context *open_first_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	NEED(devices && devices[0]);
	struct ibv_context *context = ibv_open_device(devices[0]);
	NEED(context);
	return context;
}

/* The peer is on the same port. */
static inline void connect_rc(struct ibv_qp *qp, uint32_t peer, uint8_t timeout)
{
	struct ibv_port_attr port;

	NEED(ibv_query_port(qp->context, 1, &port) == 0);
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.path_mtu = IBV_MTU_1024, .dest_qp_num = peer, .min_rnr_timer = 1,
		.ah_attr = { .dlid = port.lid, .port_num = 1 }, .timeout = timeout, .retry_cnt = 7, .rnr_retry = 7,
	};
	NEED(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
	attr.qp_state = IBV_QPS_RTR;
	NEED(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
					      IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);
	attr.qp_state = IBV_QPS_RTS;
	NEED(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
					      IBV_QP_MAX_QP_RD_ATOMIC) == 0);
}
