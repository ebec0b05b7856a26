/* Conversations between two processes. The directing test passes their addresses across. */
#include <sched.h>

#include "rig.h"

enum { MESSAGE = 200000 };

static void meet(struct side *s)
{
	struct address peer;
	uint8_t *mine = (uint8_t *)&s->self, *theirs = (uint8_t *)&peer;

	printf("pid %d address ", getpid());
	for (size_t i = 0; i < sizeof(peer); i++)
		printf("%02x", mine[i]);
	printf("\n");
	for (size_t i = 0; i < sizeof(peer); i++)
		CHECK_EQ(scanf("%2hhx", &theirs[i]), 1);
	CHECK_EQ(getchar(), '\n');
	connect_side(s, peer);
	tell_and_wait("connected");
}

/* With MEMORY=memfd the buffer is memory that the program maps shared. */
static void open_peer(struct side *s, struct options options)
{
	open_side(s, FIRST_DEVICE, options);
	if (getenv("MEMORY")) {
		int fd = memfd_create("buffer", 0);

		OK(ftruncate(fd, options.buffer_size));
		void *shared = mmap(NULL, options.buffer_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
		use_region(s, NULL, MADE(ibv_reg_mr(s->pd, shared, options.buffer_size, FULL_ACCESS)));
	}
	meet(s);
}

/* Lends its memory until its input ends. */
ROLE(target)
{
	struct side s;

	open_peer(&s, defaults);
	tell_and_wait("serving");
}

/* Writes, reads back and counts on a target until its own input ends, and fails on any error. */
ROLE(initiator)
{
	struct options options = defaults;
	struct side s;
	uint64_t round = 0;

	options.timeout = 8; /* 1 ms: far less than any pause of a busy machine */
	options.retry_count = 1;
	open_peer(&s, options);
	do {
		fill(s.buffer, MESSAGE, round);
		POST(&s, .opcode = IBV_WR_RDMA_WRITE, .remote_offset = 8, .length = MESSAGE);
		POST(&s, .opcode = IBV_WR_RDMA_READ, .offset = MESSAGE, .remote_offset = 8, .length = MESSAGE);
		POST(&s, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .offset = 2 * MESSAGE, .length = 8, .compare_add = 1);
		for (int i = 0; i < 3; i++) {
			int status = next_completion(&s).status;

			if (status != IBV_WC_SUCCESS)
				fail(__FILE__, __LINE__, "completion with status %d", status);
		}
		CHECK(filled(s.buffer + MESSAGE, MESSAGE, round));
		CHECK_EQ(*(uint64_t *)(s.buffer + 2 * MESSAGE), round);
		if (round == 0)
			puts("transferring");
	} while (++round < 10 || !readable(STDIN_FILENO, 0));
}

/* Two of these take turns to WRITE, and trust the whole message once they see its last byte. */
ROLE(last_byte_poller)
{
	enum { SIZE = 70000, ROUNDS = 200 };
	struct side s;

	open_peer(&s, defaults);
	bool first = memcmp(&s.self, &s.peer, sizeof(s.self)) < 0;
	uint8_t *incoming = s.buffer, *outgoing = s.buffer + SIZE;
	for (int round = 1; round <= ROUNDS; round++) {
		if (round % 2 == first) {
			memset(outgoing, round, SIZE);
			POST(&s, .opcode = IBV_WR_RDMA_WRITE, .offset = SIZE, .length = SIZE);
			SUCCESS(&s);
			continue;
		}
		while (__atomic_load_n(&incoming[SIZE - 1], __ATOMIC_ACQUIRE) != round)
			sched_yield();
		for (int i = SIZE - 1; i >= 0; i--)
			CHECK_EQ(incoming[i], round);
	}
}

ROLE(send_and_leave)
{
	struct side s;

	open_peer(&s, defaults);
	fill(s.buffer, MESSAGE, 1);
	POST(&s, .opcode = IBV_WR_RDMA_WRITE, .length = MESSAGE);
}

ROLE(await_the_leaver)
{
	struct side s;

	open_peer(&s, defaults);
	tell_and_wait("waiting");
	CHECK(filled(s.buffer, MESSAGE, 1));
}

ROLE(wait_for_device_fatal)
{
	struct ibv_async_event event;
	struct side a, b;

	open_pair(&a, &b, defaults);
	exchange(&a, &b);
	puts("waiting");
	if (ibv_get_async_event(a.context, &event) == 0)
		CHECK_EQ(event.event_type, IBV_EVENT_DEVICE_FATAL);
	CHECK(!ibv_alloc_pd(a.context));
}

ROLE(wait_for_a_completion_that_never_comes)
{
	struct side a, b;
	struct ibv_cq *cq;
	void *context;

	open_pair(&a, &b, defaults);
	OK(ibv_req_notify_cq(a.cq, 0));
	puts("waiting");
	CHECK_EQ(ibv_get_cq_event(a.channel, &cq, &context), -1);
}

ROLE(post_after_the_fabric_has_gone)
{
	struct side a, b;

	open_pair(&a, &b, defaults);
	tell_and_wait("waiting");
	CHECK(TRY_POST(&a, .opcode = IBV_WR_RDMA_WRITE, .length = 8) != 0);
}
