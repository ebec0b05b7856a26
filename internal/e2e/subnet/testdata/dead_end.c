/*
 * The two ends of a WRITE that cannot succeed.
 *
 *   dead_end target init|err   makes a QP, prints its LID and number, and waits for end of input
 *   dead_end write LID QPN     writes to that QP, and prints the completion's status
 */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) \
	do { \
		if (!(condition)) { \
			perror(#condition); \
			exit(1); \
		} \
	} while (0)

static void connect_to(struct ibv_qp *qp, int lid, int qpn)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_RTR,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = qpn,
		.ah_attr = {.dlid = lid, .port_num = 1},
		.timeout = 10,
		.retry_cnt = 2,
	};
	CHECK(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
		IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	CHECK(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
		IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC));
}

static void write_once(struct ibv_qp *qp)
{
	struct ibv_send_wr wr = {.opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED}, *bad;
	struct ibv_wc wc;
	int found;

	CHECK(!ibv_post_send(qp, &wr, &bad));
	while ((found = ibv_poll_cq(qp->send_cq, 1, &wc)) == 0)
		;
	CHECK(found == 1);
	printf("status %d\n", wc.status);
}

int main(int argc, char **argv)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	CHECK(argc >= 3 && devices && devices[0]);
	struct ibv_context *context = ibv_open_device(devices[0]);
	CHECK(context);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 2, NULL, NULL, 0);
	CHECK(pd && cq);
	struct ibv_qp_init_attr init = {.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1, 0}, .qp_type = IBV_QPT_RC};
	struct ibv_qp *qp = ibv_create_qp(pd, &init);
	CHECK(qp);
	struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE};
	CHECK(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));

	if (strcmp(argv[1], "write") == 0) {
		CHECK(argc == 4);
		connect_to(qp, atoi(argv[2]), atoi(argv[3]));
		write_once(qp);
		return 0;
	}

	attr.qp_state = IBV_QPS_ERR;
	CHECK(strcmp(argv[2], "err") != 0 || !ibv_modify_qp(qp, &attr, IBV_QP_STATE));
	struct ibv_port_attr port;
	CHECK(!ibv_query_port(context, 1, &port));
	printf("lid %d qpn %d\n", port.lid, qp->qp_num);
	fflush(stdout);
	while (getchar() != EOF)
		;
	return 0;
}
