/*
 * Programs that are late with something. DELAY in the environment says how: "asleep" and "computing" are
 * the program's own doing, and "held-up" is a wait for a core. Each prints what came of it.
 */
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

#include "../../verbs/testdata/cases/rig.h"

enum { MIB = 1 << 20, RECEIVES = 8, MESSAGES = 64, HOGS = 3, PORT = 7000 };

/* Far beyond what any case allows a program of its own time. */
#define DELAY_SECONDS 0.05

static struct side a, b;
static sem_t ready, go;
static cpu_set_t crowded_core;

static bool delay_is(const char *how)
{
	return !strcmp(getenv("DELAY") ?: "", how);
}

static double thread_seconds(void)
{
	struct timespec t;

	OK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t));
	return t.tv_sec + t.tv_nsec / 1e9;
}

/* Other processes fill one core until this one ends. */
static void crowd_a_core(void)
{
	pid_t parent = getpid();

	CPU_SET(sched_getcpu(), &crowded_core);
	for (int i = 0; i < HOGS && delay_is("held-up"); i++) {
		pid_t hog = fork();

		CHECK(hog >= 0);
		if (hog > 0) { /* on a busy machine the child may not run before the race */
			OK(sched_setaffinity(hog, sizeof(crowded_core), &crowded_core));
			continue;
		}
		OK(prctl(PR_SET_PDEATHSIG, SIGKILL));
		while (getppid() == parent)
			;
		_exit(0);
	}
}

static void be_late(double delay)
{
	if (delay_is("asleep")) {
		usleep(delay * 1e6);
	} else if (delay_is("computing")) {
		for (double end = thread_seconds() + delay; thread_seconds() < end;)
			;
	} else {
		for (double end = seconds() + delay; seconds() < end;)
			sched_yield();
	}
}

static void *run_second_thread(void *late_part)
{
	if (delay_is("held-up"))
		OK(sched_setaffinity(0, sizeof(crowded_core), &crowded_core));
	sem_post(&ready);
	sem_wait(&go);
	((void (*)(void))late_part)();
	return NULL;
}

/* Runs the late part on a thread of its own, from when the prompt part has been done. */
static void race(void (*prompt_part)(void), void (*late_part)(void))
{
	pthread_t thread;

	OK(pthread_create(&thread, NULL, run_second_thread, late_part));
	sem_wait(&ready);
	prompt_part();
	sem_post(&go);
	OK(pthread_join(thread, NULL));
}

static void send_burst(void)
{
	for (int i = 0; i < MESSAGES; i++)
		POST(&a, .opcode = IBV_WR_SEND, .length = 64);
}

static void receive_burst(void)
{
	struct ibv_wc wc;
	int sent = 0, received = 0;

	be_late(DELAY_SECONDS);
	for (bool more = true; more;) {
		more = sent < MESSAGES;
		sent += ibv_poll_cq(a.cq, 1, &wc);
		while (ibv_poll_cq(b.cq, 1, &wc) == 1) {
			received++;
			post_receive(&b, 0, 0, PAGE);
			if (!delay_is("held-up"))
				be_late(DELAY_SECONDS / 10);
		}
	}
	printf("%s arrived\n", received == MESSAGES ? "all" : "not all");
}

static void overrun(enum ibv_qp_type type)
{
	struct options options = defaults;

	options.type = type;
	options.cap.max_send_wr = MESSAGES;
	crowd_a_core();
	open_pair(&a, &b, options);
	for (int i = 0; i < RECEIVES; i++)
		post_receive(&b, 0, 0, PAGE);
	race(send_burst, receive_burst);
}

CASE(ud_receiver)
{
	overrun(IBV_QPT_UD);
}

CASE(uc_receiver)
{
	overrun(IBV_QPT_UC);
}

static void send_one(void)
{
	POST(&a, .opcode = IBV_WR_SEND, .length = 64);
}

/* A busy machine may keep the daemon from the sender's retries, so a program that is late by itself waits for their end. */
static void be_late_for_retries(void)
{
	struct pollfd failed = { a.channel->fd, POLLIN, 0 };

	do
		be_late(DELAY_SECONDS);
	while (!delay_is("held-up") && poll(&failed, 1, 0) == 0);
}

static void post_one_receive(void)
{
	be_late_for_retries();
	post_receive(&b, 0, 0, PAGE);
}

CASE(rc_receiver)
{
	struct options options = defaults;

	options.rnr_retry = 3;
	crowd_a_core();
	open_pair(&a, &b, options);
	OK(ibv_req_notify_cq(a.cq, 0));
	race(send_one, post_one_receive);
	printf("status %d\n", next_completion(&a).status);
}

static void reach_rtr(void)
{
	be_late_for_retries();
	OK(to_rtr(&b, path_to(&b, a.self)));
}

CASE(peer_in_init)
{
	struct options options = defaults;

	options.timeout = 8;
	options.retry_count = 3;
	crowd_a_core();
	open_side(&a, FIRST_DEVICE, options);
	open_side(&b, LAST_DEVICE, options);
	connect_side(&a, b.self);
	b.peer = a.self;
	OK(to_init(&b));
	post_receive(&b, 0, 0, PAGE);
	OK(ibv_req_notify_cq(a.cq, 0));
	race(send_one, reach_rtr);
	printf("status %d\n", next_completion(&a).status);
}

static struct rdma_event_channel *servers, *clients;
static struct rdma_cm_id *server, *client;

static enum rdma_cm_event_type take_event(struct rdma_event_channel *channel)
{
	struct rdma_cm_event *event;

	OK(rdma_get_cm_event(channel, &event));

	enum rdma_cm_event_type type = event->event;

	OK(rdma_ack_cm_event(event));
	return type;
}

static void connect_client(void)
{
	OK(rdma_connect(client, &(struct rdma_conn_param){ .qp_num = 100 }));
}

static void listen_late(void)
{
	do
		be_late(DELAY_SECONDS);
	while (!delay_is("held-up") && !readable(clients->fd, 0));
	OK(rdma_listen(server, 1));
}

CASE(listener)
{
	struct sockaddr_in at = { .sin_family = AF_INET, .sin_port = htons(PORT) };

	crowd_a_core();
	servers = MADE(rdma_create_event_channel());
	clients = MADE(rdma_create_event_channel());
	OK(rdma_create_id(servers, &server, NULL, RDMA_PS_TCP));
	OK(rdma_create_id(clients, &client, NULL, RDMA_PS_TCP));
	OK(rdma_bind_addr(server, (void *)&at));
	CHECK(inet_pton(AF_INET, getenv("ADDRESS"), &at.sin_addr) == 1);
	OK(rdma_resolve_addr(client, NULL, (void *)&at, PATIENCE_SECONDS * 1000));
	CHECK_EQ(take_event(clients), RDMA_CM_EVENT_ADDR_RESOLVED);
	OK(rdma_resolve_route(client, PATIENCE_SECONDS * 1000));
	CHECK_EQ(take_event(clients), RDMA_CM_EVENT_ROUTE_RESOLVED);
	race(connect_client, listen_late);

	struct pollfd both[] = { { servers->fd, POLLIN, 0 }, { clients->fd, POLLIN, 0 } };

	CHECK(poll(both, 2, PATIENCE_SECONDS * 1000) > 0);
	puts(rdma_event_str(take_event(both[0].revents ? servers : clients)));
}

static int channel_fd;
static bool channel_closed;

/* As in rping: a thread loops on its channel, while another closes it and exits. */
static void *wait_again(void *unused)
{
	char event[16];

	(void)unused;
	if (delay_is("held-up"))
		OK(sched_setaffinity(0, sizeof(crowded_core), &crowded_core));
	CHECK(read(channel_fd, event, sizeof(event)) > 0);
	sem_post(&ready);
	do
		be_late(DELAY_SECONDS);
	while (!delay_is("held-up") && !__atomic_load_n(&channel_closed, __ATOMIC_SEQ_CST));
	CHECK(read(channel_fd, event, sizeof(event)) < 0);
	printf("%s\n", strerror(errno));
	exit(0);
}

CASE(channel_reader)
{
	pthread_t thread;

	crowd_a_core();
	open_pair(&a, &b, defaults);
	OK(ibv_req_notify_cq(a.cq, 0));
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .length = 8);
	channel_fd = a.channel->fd;
	OK(pthread_create(&thread, NULL, wait_again, NULL));
	sem_wait(&ready);
	OK(close(channel_fd));
	__atomic_store_n(&channel_closed, true, __ATOMIC_SEQ_CST);
	if (!delay_is("held-up"))
		pause();
	usleep(4 * DELAY_SECONDS * 1e6);
	puts("still waiting");
}

/* Each of these once took seconds, so a return of that would run out of time. */
ROLE(closed_channels_fail_at_once)
{
	char event[16];

	open_side(&a, FIRST_DEVICE, defaults);
	for (int i = 0; i < 100; i++) {
		struct ibv_comp_channel *channel = MADE(ibv_create_comp_channel(a.context));
		int fd = channel->fd;
		pthread_t thread;

		OK(fcntl(fd, F_SETFL, O_NONBLOCK));
		REFUSED(read(fd, event, sizeof(event)) >= 0, EAGAIN);
		OK(pthread_create(&thread, NULL, (void *)ibv_destroy_comp_channel, channel));
		OK(pthread_join(thread, NULL));
		REFUSED(read(fd, event, sizeof(event)) >= 0, EBADF);
		REFUSED(write(999, event, 1) >= 0, EBADF);
	}
}

/* A child posts one WRITE of SIZE bytes and leaves, in the way that LEAVE names, with no look at its CQ. */
ROLE(post_and_leave)
{
	struct options options = defaults;
	struct address *addresses = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	sem_t *turns = (sem_t *)&addresses[2];
	const char *leave = getenv("LEAVE");

	options.buffer_size = atol(getenv("SIZE"));
	OK(sem_init(&turns[0], true, 0) || sem_init(&turns[1], true, 0));

	bool is_child = fork() == 0;

	open_side(&a, FIRST_DEVICE, options);
	addresses[is_child] = a.self;
	sem_post(&turns[is_child]);
	sem_wait(&turns[!is_child]);
	connect_side(&a, addresses[!is_child]);
	if (!is_child) {
		sem_post(&turns[0]);
		wait(NULL);
		printf("%s arrived\n", a.buffer[options.buffer_size - 1] ? "all" : "not all");
		return;
	}
	a.buffer[options.buffer_size - 1] = 1;
	sem_wait(&turns[0]);
	POST(&a, .opcode = IBV_WR_RDMA_WRITE, .length = options.buffer_size);
	if (!strcmp(leave, "close"))
		OK(ibv_close_device(a.context));
	if (!strcmp(leave, "destroy"))
		OK(ibv_destroy_qp(a.qp));
	exit(0);
}

ROLE(lost_with_no_timeout)
{
	struct options options = defaults;

	options.timeout = 0;
	open_pair(&a, &b, options);
	OK(to_state(&b, IBV_QPS_RESET));
	send_one();
	tell_and_wait("posted");
	CHECK(cq_is_empty(&a));
}
