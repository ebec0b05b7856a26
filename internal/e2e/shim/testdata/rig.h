/* What the test programs here share. Most run the scenario that their argument names, and then print "passed". */
#include <dirent.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(condition) \
	((condition) ? (void)0 : (fprintf(stderr, "%s:%d: %s (%m)\n", __FILE__, __LINE__, #condition), _exit(1)))
#define MADE(call) ({ __auto_type made_ = (call); CHECK(made_ && #call); made_; })
#define FAILS(call, error) CHECK((call) == -1 && errno == (error))
#define LENGTH(array) (sizeof(array) / sizeof((array)[0]))

enum { HALF = 4096, PATIENCE_MS = 60000 };

struct scenario {
	const char *name;
	void (*run)(void);
};

#define SCENARIO(name) { #name, name }

static inline int pass(void)
{
	return puts("passed") < 0;
}

static inline int run_scenario(const struct scenario *scenarios, size_t count, const char *name)
{
	setlinebuf(stdout);
	for (size_t i = 0; name && i < count; i++)
		if (strcmp(scenarios[i].name, name) == 0) {
			scenarios[i].run();
			return pass();
		}
	fprintf(stderr, "there is no scenario %s\n", name ?: "named");
	return 2;
}

static inline struct ibv_context *open_device(void)
{
	struct ibv_device **devices = MADE(ibv_get_device_list(NULL));
	struct ibv_context *context = MADE(ibv_open_device(MADE(devices[0])));

	ibv_free_device_list(devices);
	return context;
}

/* A queue pair that is its own peer, and a region of two halves. */
struct loop {
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	char *bytes;
};

static inline void connect_loop(struct ibv_qp *qp)
{
	struct ibv_port_attr port;

	CHECK(ibv_query_port(qp->context, 1, &port) == 0);

	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT, .port_num = 1, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE, .path_mtu = IBV_MTU_1024,
		.dest_qp_num = qp->qp_num, .timeout = 14, .retry_cnt = 7,
		.ah_attr = { .dlid = port.lid, .port_num = 1, .is_global = !port.lid, .grh.hop_limit = 1 },
	};

	CHECK(ibv_query_gid(qp->context, 1, 0, &attr.ah_attr.grh.dgid) == 0);
	CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
	attr.qp_state = IBV_QPS_RTR;
	CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
				       IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER) == 0);
	attr.qp_state = IBV_QPS_RTS;
	CHECK(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				       IBV_QP_MAX_QP_RD_ATOMIC) == 0);
}

static inline struct loop open_loop_on(struct ibv_comp_channel *channel)
{
	struct ibv_context *context = channel->context;
	struct loop l = { .pd = MADE(ibv_alloc_pd(context)), .channel = channel };

	l.cq = MADE(ibv_create_cq(context, 16, NULL, l.channel, 0));

	struct ibv_qp_init_attr init = { .send_cq = l.cq, .recv_cq = l.cq, .qp_type = IBV_QPT_RC, .cap = { 8, 8, 1, 1, 0 } };

	l.qp = MADE(ibv_create_qp(l.pd, &init));
	l.bytes = mmap(NULL, 2 * HALF, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	l.mr = MADE(ibv_reg_mr(l.pd, l.bytes, 2 * HALF, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
	connect_loop(l.qp);
	return l;
}

static inline struct loop open_loop(struct ibv_context *context)
{
	return open_loop_on(MADE(ibv_create_comp_channel(context)));
}

static inline void close_loop(struct loop *l)
{
	CHECK(ibv_destroy_qp(l->qp) == 0 && ibv_destroy_cq(l->cq) == 0 && ibv_destroy_comp_channel(l->channel) == 0);
	CHECK(ibv_dereg_mr(l->mr) == 0 && ibv_dealloc_pd(l->pd) == 0 && munmap(l->bytes, 2 * HALF) == 0);
}

/* Returns a queue pair in ERR, which completes each request at once and needs no peer. The channel may be NULL. */
static inline struct ibv_qp *open_flushing_qp(struct ibv_context *context, struct ibv_comp_channel *channel)
{
	struct ibv_cq *cq = MADE(ibv_create_cq(context, 4, NULL, channel, 0));
	struct ibv_qp_init_attr init = { .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap = { 4, 4, 1, 1, 0 } };
	struct ibv_qp *qp = MADE(ibv_create_qp(MADE(ibv_alloc_pd(context)), &init));

	CHECK(ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_INIT, .port_num = 1 },
			    IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS) == 0);
	CHECK(ibv_modify_qp(qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR }, IBV_QP_STATE) == 0);
	return qp;
}

/* Posts a WRITE of the first half to the second. */
static inline int post_write(struct loop *l)
{
	struct ibv_sge sge = { (uintptr_t)l->bytes, HALF, l->mr->lkey };
	struct ibv_send_wr *bad, request = {
		.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)l->bytes + HALF, l->mr->rkey },
	};

	return ibv_post_send(l->qp, &request, &bad);
}

static inline void await_completion(struct loop *l)
{
	struct ibv_wc completion;
	int count;

	while ((count = ibv_poll_cq(l->cq, 1, &completion)) == 0)
		usleep(50);
	CHECK(count == 1 && completion.status == IBV_WC_SUCCESS);
}

static inline void check_transfer(struct loop *l)
{
	memset(l->bytes, l->bytes[0] + 1, HALF);
	CHECK(post_write(l) == 0);
	await_completion(l);
	CHECK(memcmp(l->bytes, l->bytes + HALF, HALF) == 0);
}

static inline void check_context(struct ibv_context *context)
{
	struct loop l = open_loop(context);

	check_transfer(&l);
	close_loop(&l);
}

/* Causes one completion event, and leaves it unread. */
static inline void cause_cq_event(struct loop *l)
{
	CHECK(ibv_req_notify_cq(l->cq, 0) == 0 && post_write(l) == 0);
	await_completion(l);
}

static inline void read_cq_event(struct loop *l)
{
	struct ibv_cq *cq;
	void *context;

	CHECK(ibv_get_cq_event(l->channel, &cq, &context) == 0);
	ibv_ack_cq_events(cq, 1);
}

/* Returns what poll reports when it is asked for all. */
static inline short readiness(int fd)
{
	struct pollfd all = { .fd = fd, .events = POLLIN | POLLOUT };

	CHECK(poll(&all, 1, 0) >= 0);
	return all.revents;
}

static inline void await_readable(int fd)
{
	CHECK(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, PATIENCE_MS) == 1);
}

static inline void await_success(pid_t child)
{
	int status;

	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static inline int count_descriptors(void)
{
	DIR *directory = MADE(opendir("/proc/thread-self/fd"));
	int count = 0;

	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}
