/* Parts for a program that meets faults. Each prints "ready" where the test must act, and "passed" at its end. */
#include <errno.h>
#include <infiniband/umad.h>
#include <infiniband/verbs.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../harness/testdata/loopback.h"

#define CHECK(condition) ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s: %m\n", __LINE__, #condition), exit(1)))

static char buffer[64];
static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_comp_channel *channel;
static struct ibv_cq *cq;
static struct ibv_qp *qp;

static int count_devices(void)
{
	int count = 0;
	struct ibv_device **list = ibv_get_device_list(&count);

	if (list)
		ibv_free_device_list(list);
	return count;
}

static struct ibv_context *open_device(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);

	CHECK(list && list[0]);
	return ibv_open_device(list[0]);
}

/* Makes a queue pair that is connected to itself. */
static void set_up(void)
{
	struct ibv_port_attr port;

	CHECK(context = open_device());
	CHECK(pd = ibv_alloc_pd(context));
	CHECK(channel = ibv_create_comp_channel(context));
	CHECK(cq = ibv_create_cq(context, 8, NULL, channel, 0));
	CHECK(qp = ibv_create_qp(pd, (&(struct ibv_qp_init_attr){ .send_cq = cq, .recv_cq = cq, .cap = { 4, 4, 1, 1, 0 },
								  .qp_type = IBV_QPT_RC, .sq_sig_all = 1 })));
	CHECK(!ibv_query_port(context, 1, &port) && connect_to_self(qp, &port));
}

static int post_write(void)
{
	struct ibv_send_wr wr = { .opcode = IBV_WR_RDMA_WRITE }, *bad;

	return ibv_post_send(qp, &wr, &bad);
}

static enum ibv_wc_status next_status(void)
{
	struct ibv_wc wc;

	while (ibv_poll_cq(cq, 1, &wc) == 0)
		usleep(1000);
	return wc.status;
}

static void wait_for_test(void)
{
	puts("ready");
	getchar();
}

static void registrations(void)
{
	set_up();
	for (int i = 0; i < 4; i++)
		puts(ibv_reg_mr(pd, buffer, sizeof(buffer), 0) ? "registered" : strerror(errno));
}

static void writes(void)
{
	set_up();
	for (int i = 0; i < 3; i++) {
		CHECK(!post_write());
		printf("status %d\n", next_status());
	}
}

static void late(void)
{
	struct ibv_wc wc;

	set_up();
	CHECK(!post_write());
	CHECK(ibv_alloc_pd(context)); /* a command comes after the doorbells before it */
	CHECK(ibv_poll_cq(cq, 1, &wc) == 0);
	wait_for_test();
	CHECK(next_status() == IBV_WC_SUCCESS);
}

static void spurious(void)
{
	struct ibv_wc wc;
	void *unused;

	set_up();
	CHECK(!ibv_req_notify_cq(cq, 0));
	wait_for_test();
	CHECK(!ibv_get_cq_event(channel, &cq, &unused));
	CHECK(ibv_poll_cq(cq, 1, &wc) == 0);
}

static void reopen(void)
{
	CHECK(!open_device() && errno == EBUSY);
	CHECK(open_device());
}

static void verbs_removal(void)
{
	struct ibv_async_event event;
	struct ibv_wc wc;
	void *unused;

	set_up();
	puts("ready");
	do {
		CHECK(!ibv_get_async_event(context, &event));
		ibv_ack_async_event(&event);
	} while (event.event_type != IBV_EVENT_DEVICE_FATAL);
	CHECK(ibv_get_async_event(context, &event) && errno == EIO);
	CHECK(ibv_get_cq_event(channel, &cq, &unused) && errno == EIO);
	CHECK(!ibv_alloc_pd(context) && errno == EIO);
	int doorbell_error = strcmp(getenv("MODEL"), "soft") ? 0 : EIO; /* a store to a register cannot fail */
	CHECK(post_write() == doorbell_error);
	CHECK(ibv_req_notify_cq(cq, 0) == doorbell_error);
	CHECK(ibv_poll_cq(cq, 1, &wc) == 0);
	CHECK(ibv_destroy_qp(qp) == EIO);
	CHECK(!ibv_close_device(context));
	CHECK(count_devices() == 0);
	puts("removed");
	getchar();
	writes();
}

static void cm_removal(void)
{
	struct rdma_event_channel *events = rdma_create_event_channel();
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;
	struct addrinfo *own;

	CHECK(events && !rdma_create_id(events, &id, NULL, RDMA_PS_TCP));
	CHECK(!getaddrinfo(getenv("ADDRESS"), "7471", NULL, &own));
	CHECK(!rdma_bind_addr(id, own->ai_addr) && !rdma_listen(id, 1));
	puts("ready");
	CHECK(!rdma_get_cm_event(events, &event) && event->event == RDMA_CM_EVENT_DEVICE_REMOVAL);
	CHECK(!rdma_ack_cm_event(event) && !rdma_destroy_id(id));
}

static void umad_removal(void)
{
	int port = umad_open_port(NULL, 0), length = 256;
	void *mad = umad_alloc(1, umad_size() + length);
	int agent = umad_register(port, 1, 1, 0, NULL);

	CHECK(port >= 0 && agent >= 0);
	puts("ready");
	CHECK(umad_recv(port, mad, &length, -1) == -EIO);
	CHECK(umad_send(port, agent, mad, 256, 0, 0) == -EIO);
	CHECK(umad_register(port, 1, 1, 0, NULL) < 0 && errno == EPIPE);
	CHECK(!umad_close_port(port) && umad_open_port(NULL, 0) < 0);
}

int main(int argc, char **argv)
{
#define PART(name) { #name, name }
	static const struct {
		const char *name;
		void (*play)(void);
	} parts[] = { PART(registrations), PART(writes),	PART(late),	  PART(spurious),
		      PART(reopen),	   PART(verbs_removal), PART(cm_removal), PART(umad_removal) };

	setlinebuf(stdout);
	for (size_t i = 0; argc == 2 && i < sizeof(parts) / sizeof(parts[0]); i++) {
		if (!strcmp(argv[1], parts[i].name)) {
			parts[i].play();
			puts("passed");
			return 0;
		}
	}
	return 2;
}
