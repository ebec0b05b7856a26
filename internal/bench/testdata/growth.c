/* Makes many objects of one kind, prints what each cost, and keeps them until it is killed. */
#include <err.h>
#include <infiniband/verbs.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "../../e2e/harness/testdata/loopback.h"

#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)
#define MUST(call) ({ __auto_type result = (call); if (!result) err(1, #call); result; })

enum { DEPTH = 64, SIZE = 65536 };

static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_port_attr port;
static char buffer[2 * SIZE];

static double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

static void open_device(void)
{
	struct ibv_context *context = MUST(ibv_open_device(MUST(ibv_get_device_list(NULL))[0]));

	MUST(!ibv_query_port(context, 1, &port));
	pd = MUST(ibv_alloc_pd(context));
	cq = MUST(ibv_create_cq(context, DEPTH, NULL, NULL, 0));
}

/* Returns a QP that is connected to itself. */
static struct ibv_qp *connected_qp(unsigned depth)
{
	struct ibv_qp_init_attr init = { .send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC, .cap = { depth, 1, 1, 1, 0 } };
	struct ibv_qp *qp = MUST(ibv_create_qp(pd, &init));

	MUST(connect_to_self(qp, &port));
	return qp;
}

/* Returns the millions of 8-byte writes a second that a new QP reaches, with so many in flight. */
static double write_rate(int count, int in_flight)
{
	struct ibv_qp *qp = connected_qp(DEPTH);
	struct ibv_mr *mr = MUST(ibv_reg_mr(pd, buffer, sizeof(buffer), ACCESS));
	struct ibv_sge sge = { (uintptr_t)buffer, 8, mr->lkey };
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)buffer + SIZE, mr->rkey },
	};
	struct ibv_wc done[DEPTH];
	double start = seconds();

	for (int posted = 0, completed = 0; completed < count;) {
		for (; posted < count && posted - completed < in_flight; posted++)
			MUST(!ibv_post_send(qp, &wr, &bad));
		for (int n = ibv_poll_cq(cq, DEPTH, done); n > 0; completed++)
			MUST(done[--n].status == IBV_WC_SUCCESS);
	}
	return count / (seconds() - start) / 1e6;
}

static void measure_writes(const char *where)
{
	printf("%s %f\n", where, write_rate(1000000, DEPTH));
	printf("single %s %f\n", where, 1 / write_rate(50000, 1));
}

static void one_qp(void)
{
	connected_qp(1);
}

static void one_region(void)
{
	MUST(ibv_reg_mr(pd, buffer, SIZE, ACCESS));
}

static void one_program(void)
{
	int ready[2];
	char byte = 0;

	MUST(!pipe(ready));
	if (fork() == 0) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		open_device();
		one_qp();
		MUST(write(ready[1], &byte, 1) == 1);
		pause();
	}
	close(ready[1]);
	MUST(read(ready[0], &byte, 1) == 1);
	close(ready[0]);
}

static void one_untouched(void)
{
	const size_t length = 16UL << 30;
	void *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	MUST(ibv_reg_mr(pd, memory, length, ACCESS));
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: growth qps|regions|programs|untouched COUNT");
	void (*make)(void) = !strcmp(argv[1], "qps") ? one_qp : !strcmp(argv[1], "regions") ? one_region :
			     !strcmp(argv[1], "programs") ? one_program : one_untouched;
	long count = atol(argv[2]);

	if (make != one_program)
		open_device();
	if (make == one_qp)
		measure_writes("alone");
	double start = seconds();

	for (long i = 0; i < count; i++)
		make();
	printf("each %f\n", (seconds() - start) * 1e6 / count);
	if (make == one_qp)
		measure_writes("among");
	printf("holding %d\n", getpid());
	fflush(stdout);
	pause();
}
