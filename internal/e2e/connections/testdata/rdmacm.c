// Checks of librdmacm's contract that its example programs leave out. Both ends
// of each connection are in this one process.
//
// usage: rdmacm CHECK OWN-ADDRESS
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CHECK(condition)                                                                      \
	do {                                                                                  \
		if (!(condition)) {                                                           \
			fprintf(stderr, "line %d: %s (errno %d)\n", __LINE__, #condition, errno); \
			exit(1);                                                              \
		}                                                                             \
	} while (0)
#define FAILS(call, error) CHECK((call) == -1 && errno == (error))

enum { TIMEOUT_MS = 60000, REQ_PRIVATE = 56, REP_PRIVATE = 196, REJ_PRIVATE = 148 };
enum { NO_LISTENER = 8, CONSUMER_REJECT = 28 };

static const char *own;
static struct rdma_event_channel *servers, *clients;
static unsigned char pattern[255];

static struct sockaddr *address(const char *host, const char *port)
{
	struct addrinfo *found;
	CHECK(!getaddrinfo(host, port, &(struct addrinfo){.ai_flags = AI_NUMERICHOST}, &found));
	return found->ai_addr;
}

// expect takes the next event and returns a copy, whose private data lasts until the next call.
static struct rdma_cm_event expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type)
{
	static unsigned char private[256];
	struct rdma_cm_event *event, copy;
	for (;;) {
		CHECK(!rdma_get_cm_event(channel, &event));
		if (event->event != RDMA_CM_EVENT_TIMEWAIT_EXIT || type == event->event)
			break;
		rdma_ack_cm_event(event);
	}
	if (event->event != type) {
		fprintf(stderr, "got %s (%d), want %s\n", rdma_event_str(event->event), event->status, rdma_event_str(type));
		exit(1);
	}
	copy = *event;
	if (copy.param.conn.private_data_len)
		copy.param.conn.private_data = memcpy(private, copy.param.conn.private_data, copy.param.conn.private_data_len);
	rdma_ack_cm_event(event);
	return copy;
}

static int readable(struct rdma_event_channel *channel, int timeout)
{
	return poll(&(struct pollfd){.fd = channel->fd, .events = POLLIN}, 1, timeout);
}

static struct rdma_cm_id *new_id(struct rdma_event_channel *channel)
{
	struct rdma_cm_id *id;
	CHECK(!rdma_create_id(channel, &id, NULL, RDMA_PS_TCP));
	return id;
}

static void set_int(struct rdma_cm_id *id, int option, int value)
{
	CHECK(!rdma_set_option(id, RDMA_OPTION_ID, option, &value, sizeof value));
}

static struct rdma_cm_id *listener(struct sockaddr *at, int backlog)
{
	struct rdma_cm_id *id = new_id(servers);
	CHECK(!rdma_bind_addr(id, at));
	CHECK(!rdma_listen(id, backlog));
	return id;
}

static void add_qp(struct rdma_cm_id *id)
{
	struct ibv_qp_init_attr attr = {.qp_type = IBV_QPT_RC, .cap = {4, 4, 1, 1, 0}, .sq_sig_all = 1};
	CHECK(!rdma_create_qp(id, NULL, &attr));
}

static struct rdma_cm_id *routed(struct sockaddr *to)
{
	struct rdma_cm_id *id = new_id(clients);
	CHECK(!rdma_resolve_addr(id, NULL, to, TIMEOUT_MS));
	expect(clients, RDMA_CM_EVENT_ADDR_RESOLVED);
	CHECK(!rdma_resolve_route(id, TIMEOUT_MS));
	expect(clients, RDMA_CM_EVENT_ROUTE_RESOLVED);
	add_qp(id);
	return id;
}

static struct rdma_cm_id *calling(struct sockaddr *to)
{
	struct rdma_cm_id *id = routed(to);
	CHECK(!rdma_connect(id, NULL));
	return id;
}

static void send_pattern(struct rdma_cm_id *from, struct rdma_cm_id *to)
{
	unsigned char received[sizeof pattern] = {0};
	struct ibv_mr *source = rdma_reg_msgs(from, pattern, sizeof pattern), *sink = rdma_reg_msgs(to, received, sizeof received);
	struct ibv_wc wc;
	CHECK(!rdma_post_recv(to, NULL, received, sizeof received, sink));
	CHECK(!rdma_post_send(from, NULL, pattern, sizeof pattern, source, 0));
	CHECK(rdma_get_recv_comp(to, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
	CHECK(rdma_get_send_comp(from, &wc) == 1 && wc.status == IBV_WC_SUCCESS);
	CHECK(!memcmp(received, pattern, sizeof pattern));
	CHECK(!rdma_dereg_mr(source) && !rdma_dereg_mr(sink));
}

// complete accepts the next request, which must be for the listener, and sends data over the connection.
static struct rdma_cm_id *complete(struct rdma_cm_id *listen_id)
{
	struct rdma_cm_event request = expect(listen_id->channel, RDMA_CM_EVENT_CONNECT_REQUEST);
	CHECK(request.listen_id == listen_id);
	add_qp(request.id);
	CHECK(!rdma_accept(request.id, NULL));
	struct rdma_cm_id *client = expect(clients, RDMA_CM_EVENT_ESTABLISHED).id;
	expect(listen_id->channel, RDMA_CM_EVENT_ESTABLISHED);
	send_pattern(client, request.id);
	return request.id;
}

static struct ibv_qp_attr attributes(struct rdma_cm_id *id)
{
	struct ibv_qp_attr attr;
	struct ibv_qp_init_attr init;
	int mask = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC;
	CHECK(!ibv_query_qp(id->qp, &attr, mask, &init));
	return attr;
}

static void parameters(void)
{
	listener(address(own, "7000"), 1);
	struct rdma_cm_id *client = routed(address(own, "7000"));
	uint8_t ack_timeout = 21;
	CHECK(!rdma_set_option(client, RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &ack_timeout, 1));
	struct rdma_conn_param call = {.private_data = pattern, .private_data_len = REQ_PRIVATE + 1,
				       .responder_resources = 2, .initiator_depth = 4, .retry_count = 5, .rnr_retry_count = 6};
	FAILS(rdma_connect(client, &call), EINVAL);
	call.private_data_len--;
	CHECK(!rdma_connect(client, &call));

	struct rdma_cm_event e = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST);
	struct rdma_cm_id *server = e.id;
	CHECK(e.param.conn.private_data_len == REQ_PRIVATE && !memcmp(e.param.conn.private_data, pattern, REQ_PRIVATE));
	CHECK(e.param.conn.responder_resources == 4 && e.param.conn.initiator_depth == 2);
	CHECK(e.param.conn.qp_num == client->qp->qp_num);
	CHECK(!memcmp(rdma_get_peer_addr(server), rdma_get_local_addr(client), sizeof(struct sockaddr_in)));
	CHECK(!memcmp(rdma_get_local_addr(server), address(own, "7000"), sizeof(struct sockaddr_in)));
	add_qp(server);
	struct rdma_conn_param answer = {.private_data = pattern, .private_data_len = REP_PRIVATE,
					 .responder_resources = 4, .initiator_depth = 1, .rnr_retry_count = 3};
	CHECK(!rdma_accept(server, &answer));
	e = expect(clients, RDMA_CM_EVENT_ESTABLISHED);
	CHECK(e.param.conn.private_data_len == REP_PRIVATE && !memcmp(e.param.conn.private_data, pattern, REP_PRIVATE));
	expect(servers, RDMA_CM_EVENT_ESTABLISHED);

	struct ibv_qp_attr c = attributes(client), s = attributes(server);
	CHECK(c.timeout == 21 && c.retry_cnt == 5 && c.rnr_retry == 3 && c.max_rd_atomic == 4 && c.max_dest_rd_atomic == 1);
	CHECK(s.timeout != 0 && s.retry_cnt == 5 && s.rnr_retry == 6 && s.max_rd_atomic == 1 && s.max_dest_rd_atomic == 4);
	send_pattern(client, server);
	send_pattern(server, client);

	CHECK(!rdma_disconnect(client));
	expect(servers, RDMA_CM_EVENT_DISCONNECTED);
	CHECK(!rdma_disconnect(server));
	expect(clients, RDMA_CM_EVENT_DISCONNECTED);
	CHECK(!rdma_disconnect(client));
}

static void rejects(void)
{
	calling(address(own, "7000"));
	CHECK(expect(clients, RDMA_CM_EVENT_REJECTED).status == NO_LISTENER);

	struct rdma_cm_id *listen_id = listener(address(own, "7000"), 4);
	calling(address(own, "7000"));
	struct rdma_cm_id *server = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	FAILS(rdma_reject(server, pattern, REJ_PRIVATE + 1), EINVAL);
	CHECK(!rdma_reject(server, pattern, REJ_PRIVATE));
	struct rdma_cm_event e = expect(clients, RDMA_CM_EVENT_REJECTED);
	CHECK(e.status == CONSUMER_REJECT && !memcmp(e.param.conn.private_data, pattern, REJ_PRIVATE));

	calling(address(own, "7000"));
	complete(listen_id);

	// A request that was never read goes with its listener.
	calling(address(own, "7000"));
	CHECK(readable(servers, TIMEOUT_MS) == 1);
	CHECK(!rdma_destroy_id(listen_id));
	CHECK(readable(servers, 0) == 0);
	CHECK(expect(clients, RDMA_CM_EVENT_REJECTED).status == CONSUMER_REJECT);
}

static void backlog_zero(void)
{
	enum { WAITING = 100 };
	struct rdma_cm_id *listen_id = listener(address("0.0.0.0", "7000"), 0), *waiting[WAITING];
	for (int i = 0; i < WAITING; i++)
		calling(address(own, "7000"));
	// A refusal comes after all the requests before it have been queued.
	calling(address(own, "7001"));
	expect(clients, RDMA_CM_EVENT_REJECTED);
	for (int i = 0; i < WAITING; i++) {
		CHECK(readable(servers, 0) == 1);
		waiting[i] = expect(servers, RDMA_CM_EVENT_CONNECT_REQUEST).id;
	}
	for (int i = 0; i < WAITING; i++) {
		CHECK(!rdma_reject(waiting[i], NULL, 0));
		expect(clients, RDMA_CM_EVENT_REJECTED);
	}
	calling(address(own, "7000"));
	complete(listen_id);
}

static void both_wildcards(void)
{
	struct rdma_cm_id *v4 = listener(address("0.0.0.0", "7000"), 0), *v6 = new_id(servers);
	FAILS(rdma_bind_addr(v6, address("::", "7000")), EADDRNOTAVAIL);
	set_int(v6, RDMA_OPTION_ID_AFONLY, 1);
	CHECK(!rdma_bind_addr(v6, address("::", "7000")));
	CHECK(!rdma_listen(v6, 0));
	calling(address(own, "7000"));
	CHECK(rdma_get_peer_addr(complete(v4))->sa_family == AF_INET);
	calling(address("::1", "7000"));
	CHECK(rdma_get_peer_addr(complete(v6))->sa_family == AF_INET6);

	// Without AFONLY, IPv6's wildcard takes IPv4 too.
	struct rdma_cm_id *both = listener(address("::", "7001"), 0);
	calling(address(own, "7001"));
	complete(both);
}

static void migration(void)
{
	struct rdma_event_channel *other = rdma_create_event_channel();
	struct rdma_cm_id *listen_id = listener(address(own, "7000"), 4);
	calling(address(own, "7000"));
	CHECK(readable(servers, TIMEOUT_MS) == 1);
	CHECK(!rdma_migrate_id(listen_id, other));
	CHECK(readable(servers, 0) == 0 && readable(other, 0) == 1);
	struct rdma_cm_event *event;
	CHECK(!fcntl(servers->fd, F_SETFL, O_NONBLOCK));
	FAILS(rdma_get_cm_event(servers, &event), EAGAIN);

	// As on Linux, the request that came before is lost, and the next one is not.
	CHECK(!fcntl(other->fd, F_SETFL, O_NONBLOCK));
	FAILS(rdma_get_cm_event(other, &event), EAGAIN);
	CHECK(!fcntl(other->fd, F_SETFL, 0)); // the next request takes a moment to arrive
	calling(address(own, "7000"));
	complete(listen_id);
}

static void wrong_addresses(void)
{
	struct rdma_cm_id *id = new_id(clients);
	FAILS(rdma_bind_addr(id, address("127.77.200.1", "7000")), EADDRNOTAVAIL);
	CHECK(!rdma_resolve_addr(id, NULL, address("127.77.200.1", "7000"), 50));
	CHECK(expect(clients, RDMA_CM_EVENT_ADDR_ERROR).status == -ETIMEDOUT);

	struct rdma_cm_id *listen_id = listener(address(own, "7000"), 1);
	FAILS(rdma_bind_addr(new_id(servers), address(own, "7000")), EADDRINUSE);
	calling(address(own, "7000"));
	complete(listen_id);
}

#ifdef NEW_RDMA_CORE
static void own_events(void)
{
	struct rdma_cm_id *id = new_id(clients);
	CHECK(!rdma_write_cm_event(id, RDMA_CM_EVENT_USER, -7, 0x1122334455667788));
	struct rdma_cm_event *event;
	CHECK(!rdma_get_cm_event(clients, &event));
	CHECK(event->event == RDMA_CM_EVENT_USER && event->status == -7 && event->param.arg == 0x1122334455667788);
	rdma_ack_cm_event(event);

	struct rdma_cm_id *listen_id = listener(address(own, "7000"), 1);
	struct rdma_addrinfo *found;
	CHECK(!rdma_resolve_addrinfo(id, own, "7000", NULL));
	expect(clients, RDMA_CM_EVENT_ADDRINFO_RESOLVED);
	CHECK(!rdma_query_addrinfo(id, &found));
	calling(found->ai_dst_addr);
	complete(listen_id);

	struct rdma_addrinfo ask_administrator = {.ai_flags = RAI_SA};
	struct ibv_port_attr port;
	CHECK(!rdma_bind_addr(id, address(own, "0")) && !ibv_query_port(id->verbs, id->port_num, &port));
	int result = rdma_resolve_addrinfo(id, NULL, "unregistered", &ask_administrator);
	if (port.link_layer == IBV_LINK_LAYER_INFINIBAND)
		CHECK(!result && expect(clients, RDMA_CM_EVENT_ADDRINFO_ERROR).status == -ENOENT);
	else
		CHECK(result);
}
#endif

static const struct {
	const char *name;
	void (*run)(void);
} checks[] = {
	{"parameters", parameters},
	{"rejects", rejects},
	{"backlog-zero", backlog_zero},
	{"both-wildcards", both_wildcards},
	{"migration", migration},
	{"wrong-addresses", wrong_addresses},
#ifdef NEW_RDMA_CORE
	{"own-events", own_events},
#endif
};

int main(int argc, char **argv)
{
	CHECK(argc == 3);
	own = argv[2];
	for (size_t i = 0; i < sizeof pattern; i++)
		pattern[i] = 7 * i + 1;
	CHECK((servers = rdma_create_event_channel()) && (clients = rdma_create_event_channel()));
	for (size_t i = 0; i < sizeof checks / sizeof *checks; i++)
		if (!strcmp(argv[1], checks[i].name)) {
			checks[i].run();
			return 0;
		}
	fprintf(stderr, "there is no check %s\n", argv[1]);
	return 2;
}
