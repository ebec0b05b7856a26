/* Checks umad and issm against what Linux's user_mad.c does, with MADs to the port's own LID. */
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define CHECK(condition)                                                                       \
	do {                                                                                   \
		if (!(condition)) {                                                            \
			printf("line %d: %s (errno %d)\n", __LINE__, #condition, errno);       \
			exit(1);                                                               \
		}                                                                              \
	} while (0)
#define FAILS(call, error) CHECK((call) < 0 && errno == (error))

#define ENABLE_PKEY _IO(0x1b, 3)
#define REGISTER_AGENT _IOC(_IOC_READ | _IOC_WRITE, 0x1b, 1, 28)
#define REGISTER_AGENT2 _IOC(_IOC_READ | _IOC_WRITE, 0x1b, 4, 40)
#define CLASS 0x35
#define OUI 0x123456
#define HEADERS 40
#define LONG_MESSAGE (3 << 20)
#define PATIENCE 60000

static int lid;
static struct ib_user_mad *umad;
static uint8_t *mad;

static int open_agent(uint32_t *id, uint64_t methods, uint32_t flags)
{
	struct umad_reg_attr attr = {
		.mgmt_class = CLASS, .mgmt_class_version = 1, .flags = flags, .method_mask = { methods }, .oui = OUI, .rmpp_version = 1,
	};
	int fd = umad_open_port(NULL, 0);

	CHECK(fd >= 0 && umad_register2(fd, &attr, id) == 0);
	return fd;
}

static void prepare(uint8_t method, uint64_t tid)
{
	memset(umad, 0, umad_size() + 256);
	*(struct umad_hdr *)mad = (struct umad_hdr){
		.base_version = 1, .mgmt_class = CLASS, .class_version = 1, .method = method, .tid = htobe64(tid),
	};
	memcpy(mad + 37, "\x12\x34\x56", 3);
	umad_set_addr(umad, lid, 1, 0, UMAD_QKEY);
}

static int receive(int fd, int room)
{
	CHECK(umad_recv(fd, umad, &room, PATIENCE) >= 0);
	return room;
}

static uint64_t tid(void)
{
	return be64toh(((struct umad_hdr *)mad)->tid);
}

static void check_registration(void)
{
	struct umad_reg_attr attr = { .mgmt_class = CLASS, .mgmt_class_version = 1, .oui = OUI, .method_mask = { 2 } };
	uint32_t id, unknown_flags[10] = { [3] = 6 };
	int fd = open_agent(&id, 2, 0);

	FAILS(ioctl(fd, ENABLE_PKEY), EINVAL);
	CHECK(umad_register2(fd, &attr, &id) == EINVAL);
	attr.method_mask[0] = 0;
	FAILS(ioctl(fd, REGISTER_AGENT2, unknown_flags), EINVAL);
	CHECK(unknown_flags[3] == UMAD_USER_RMPP);
	for (uint32_t want = 1; want < 32; want++)
		CHECK(umad_register2(fd, &attr, &id) == 0 && id == want);
	CHECK(umad_register2(fd, &attr, &id) == ENOMEM);
	CHECK(umad_unregister(fd, 7) == 0);
	FAILS(umad_unregister(fd, 7), EINVAL);
	prepare(UMAD_METHOD_GET, 1);
	FAILS(umad_send(fd, 7, umad, 256, 0, 0), EIO);
	FAILS(umad_send(fd, 32, umad, 256, 0, 0), EINVAL);
	FAILS(umad_send(fd, 0, umad, 35, 0, 0), EINVAL);
	FAILS(umad_send(fd, 0, umad, 257, 0, 0), EINVAL);
	close(fd);
}

static void check_exchange_and_timeout(void)
{
	uint32_t server_id, client_id;
	int server = open_agent(&server_id, 2, 0), client = open_agent(&client_id, 0, 0), epoll = epoll_create1(0);
	struct epoll_event event = { .events = EPOLLIN };
	struct pollfd ready = { .fd = server, .events = POLLIN | POLLOUT };

	CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, server, &event) == 0);
	CHECK(poll(&ready, 1, 0) == 1 && ready.revents == POLLOUT);
	FAILS(read(server, umad, 1000), EAGAIN);

	prepare(UMAD_METHOD_GET, 0xffffffff00000042);
	CHECK(umad_send(client, client_id, umad, 100, PATIENCE, 0) == 0);
	FAILS(umad_send(client, client_id, umad, 100, PATIENCE, 0), EINVAL);
	CHECK(epoll_wait(epoll, &event, 1, PATIENCE) == 1);
	FAILS(read(server, umad, umad_size() + 255), EINVAL);
	CHECK(receive(server, 256) == 256 && umad->length == umad_size() + 256);
	CHECK(be16toh(umad->addr.lid) == lid && be32toh(umad->addr.qpn) == 1);
	CHECK((uint32_t)tid() == 0x42 && tid() >> 32 != 0xffffffff);
	CHECK(epoll_wait(epoll, &event, 1, 0) == 0);
	mad[3] = UMAD_METHOD_GET_RESP;
	CHECK(umad_send(server, server_id, umad, 256, 0, 0) == 0);
	CHECK(receive(client, 256) == 256 && umad_status(umad) == 0 && mad[3] == UMAD_METHOD_GET_RESP);

	prepare(UMAD_METHOD_GET, 0x43);
	CHECK(umad_send(client, client_id, umad, 256, 10, 2) == 0);
	CHECK(receive(client, 256) == 24 && umad_status(umad) == ETIMEDOUT && (uint32_t)tid() == 0x43);
	CHECK(be16toh(umad->addr.lid) == lid && mad[3] == UMAD_METHOD_GET);
	for (int try = 0; try < 3; try++)
		CHECK(receive(server, 256) == 256 && (uint32_t)tid() == 0x43);
	FAILS(read(server, umad, 1000), EAGAIN);

	prepare(UMAD_METHOD_SET, 0x44);
	CHECK(umad_send(client, client_id, umad, 256, PATIENCE, 0) == 0);
	CHECK(receive(client, 256) == 256 && be16toh(((struct umad_hdr *)mad)->status) == 0x000c);

	/* More than the shared rings hold, and all in order. */
	for (int i = 0; i < 1000; i++) {
		prepare(UMAD_METHOD_GET, i);
		CHECK(umad_send(client, client_id, umad, 256, 0, 0) == 0);
	}
	for (uint32_t i = 0; i < 1000; i++)
		CHECK(receive(server, 256) == 256 && (uint32_t)tid() == i);
	close(epoll);
	close(server);
	close(client);
}

static void check_rmpp(void)
{
	uint32_t server_id, client_id;
	int server = open_agent(&server_id, 2, 0), client = open_agent(&client_id, 0, 0), length = 256;

	prepare(UMAD_METHOD_GET, 1);
	mad[26] = UMAD_RMPP_FLAG_ACTIVE;
	for (int i = HEADERS; i < LONG_MESSAGE; i++)
		mad[i] = i % 251;
	CHECK(umad_send(client, client_id, umad, LONG_MESSAGE, 0, 3) == 0);
	memset(umad, 0, umad_size() + LONG_MESSAGE);
	FAILS(umad_recv(server, umad, &length, PATIENCE), ENOSPC);
	CHECK(length == LONG_MESSAGE && mad[255] == 255 % 251 && mad[256] == 0);
	CHECK(receive(server, length) == LONG_MESSAGE);
	for (int i = HEADERS; i < LONG_MESSAGE; i++)
		CHECK(mad[i] == i % 251);
	close(server);

	/* A program that does RMPP itself gets the first segment as it is. */
	server = open_agent(&server_id, 2, UMAD_USER_RMPP);
	prepare(UMAD_METHOD_GET, 2);
	mad[26] = UMAD_RMPP_FLAG_ACTIVE;
	CHECK(umad_send(client, client_id, umad, 1000, 0, 0) == 0);
	CHECK(receive(server, 1000) == 256 && (mad[26] & 7) == 3 && mad[31] == 1);
	close(server);
	close(client);
}

/* Without ENABLE_PKEY the header has 56 bytes, and without O_NONBLOCK a read waits. */
static void check_old_header(void)
{
	uint8_t request[28] = { [20] = 1 }, buffer[56 + 256];
	int fd = open("/dev/infiniband/umad0", O_RDWR);

	CHECK(fd >= 0 && ioctl(fd, REGISTER_AGENT, request) == 0);
	prepare(UMAD_METHOD_GET, 5);
	umad->timeout_ms = PATIENCE;
	memcpy(buffer, umad, 56);
	memcpy(buffer + 56, mad, 256);
	CHECK(write(fd, buffer, sizeof(buffer)) == sizeof(buffer));
	CHECK(read(fd, umad, 1000) == sizeof(buffer) && ((uint8_t *)umad)[56 + 3] == UMAD_METHOD_GET_RESP);
	close(fd);
}

static int is_sm(void)
{
	umad_port_t port;

	CHECK(umad_get_port(NULL, 0, &port) == 0);
	lid = port.base_lid;
	umad_release_port(&port);
	return be32toh(port.capmask) >> 1 & 1;
}

static void check_issm(void)
{
	char path[256];
	int fd;

	CHECK(umad_get_issm_path(NULL, 0, path, sizeof(path)) == 0);
	CHECK((fd = open(path, O_RDWR | O_NONBLOCK)) >= 0 && is_sm());
	FAILS(open(path, O_RDWR | O_NONBLOCK), EAGAIN);
	close(fd);
	CHECK(!is_sm());
}

int main(void)
{
	CHECK(umad_init() == 0 && !is_sm());
	close(umad_open_port(NULL, 0)); /* libibumad learns the header's size here */
	umad = calloc(1, umad_size() + LONG_MESSAGE);
	mad = umad_get_mad(umad);
	check_registration();
	check_exchange_and_timeout();
	check_rmpp();
	check_old_header();
	check_issm();
	puts("all checks passed");
	return 0;
}
