/*
 * A preloaded library that checks every byte moved by a stock program which checks few or none.
 *
 * Such programs send one constant buffer over another, which would hide most faults. So the witness
 * registers an arena in place of their memory, and points each request into it. Messages are cut
 * from a pattern that both ends read from the file $WITNESS_PATTERN, and each lands on zeroes.
 *
 *   SEND    At its receive completion: on RC it is the queue pair's next message, else any message.
 *   READ    At its completion, so it must be signaled.
 *   atomic  The same. Each returns the value that the one before it left.
 *   WRITE   Each has a place of its own, which the target checks when it exits.
 *
 * The program must post and poll from one thread, with one SGE and one size of message.
 */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#undef ibv_reg_mr

enum {
	PERIOD = 131071, /* of the pattern, which has no zero; no message is longer */
	MESSAGES = 251,  /* message n starts at byte n of the pattern, modulo this */
	ROOM = 512,      /* for what arrives, in multiples of the program's own region */
	MAX_LANDINGS = 4096,
	MAX_QPS = 64,
};

static const uint64_t ATOMIC_STEP = 0x0123456789abcdef;

/* It is at the same address in both ends, so neither has to tell the other. */
static struct arena {
	uint64_t counter;
	uint8_t pattern[2 * PERIOD];
	_Alignas(8) uint8_t room[];
} *const arena = (void *)0x200000000000;
static size_t room_size, room_used;

/* Where the data of one request arrives. The request's wr_id points here. */
static struct landing {
	uint8_t *bytes;
	struct ibv_sge own; /* the program's */
	uint64_t own_id;
	enum ibv_qp_type type;
	uint64_t number; /* of a READ or an atomic */
	struct landing *next_free;
} landings[MAX_LANDINGS], *free_landings;
static size_t landing_count;

static struct progress {
	uint32_t qp_num;
	uint64_t sent, received;
} progress[MAX_QPS];

static struct ibv_context_ops provider;
static size_t bytes_posted, bytes_checked;

#define FAIL(format, ...) (fprintf(stderr, "witness: " format "\n", ##__VA_ARGS__), _exit(1))
#define NEED(condition) ((condition) ? (void)0 : FAIL("cannot go on without %s", #condition))

static struct progress *progress_of(uint32_t qp_num)
{
	struct progress *p = progress;

	while (p->qp_num && p->qp_num != qp_num)
		NEED(++p < progress + MAX_QPS);
	p->qp_num = qp_num;
	return p;
}

static uint8_t *message(uint64_t number)
{
	return arena->pattern + number % MESSAGES;
}

static uint64_t counter_after(uint64_t atomics)
{
	uint64_t first;

	memcpy(&first, arena->pattern, sizeof(first));
	return first + atomics * ATOMIC_STEP;
}

/* Redirects a request whose data will come to this end. */
static struct landing *land(uint64_t *wr_id, struct ibv_sge *sge, enum ibv_qp_type type)
{
	struct landing *l = free_landings;

	if (l) {
		free_landings = l->next_free;
		NEED(l->own.length == sge->length);
	} else {
		NEED(landing_count < MAX_LANDINGS && room_used + sge->length <= room_size);
		l = &landings[landing_count++];
		l->bytes = arena->room + room_used;
		room_used += sge->length;
	}
	l->own = *sge;
	l->own_id = *wr_id;
	l->type = type;
	*wr_id = (uintptr_t)l;
	sge->addr = (uintptr_t)l->bytes;
	return l;
}

static int post_send(struct ibv_qp *qp, struct ibv_send_wr *own, struct ibv_send_wr **bad)
{
	NEED(!own->next && own->num_sge == 1 && own->sg_list->length <= PERIOD);

	struct ibv_send_wr wr = *own;
	struct ibv_sge sge = *own->sg_list;
	uint64_t number = progress_of(qp->qp_num)->sent++;

	wr.sg_list = &sge;
	switch (wr.opcode) {
	case IBV_WR_RDMA_WRITE:
		sge.addr = (uintptr_t)(arena->pattern + bytes_posted % PERIOD);
		wr.wr.rdma.remote_addr = (uintptr_t)(arena->room + bytes_posted);
		break;
	case IBV_WR_RDMA_READ:
		land(&wr.wr_id, &sge, qp->qp_type)->number = number;
		wr.wr.rdma.remote_addr = (uintptr_t)message(number);
		break;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		land(&wr.wr_id, &sge, qp->qp_type)->number = number;
		wr.wr.atomic.remote_addr = (uintptr_t)&arena->counter;
		wr.wr.atomic.compare_add = wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ? counter_after(number) : ATOMIC_STEP;
		wr.wr.atomic.swap = counter_after(number + 1);
		break;
	default:
		sge.addr = (uintptr_t)message(number);
	}
	bytes_posted += sge.length;

	int error = provider.post_send(qp, &wr, bad);

	*bad = own;
	return error;
}

/* Exactly one of qp and srq is set. */
static int post_receive(struct ibv_qp *qp, struct ibv_srq *srq, struct ibv_recv_wr *own, struct ibv_recv_wr **bad)
{
	NEED(!own->next && own->num_sge == 1);

	struct ibv_sge sge = *own->sg_list;
	struct ibv_recv_wr wr = { .wr_id = own->wr_id, .sg_list = &sge, .num_sge = 1 };

	land(&wr.wr_id, &sge, qp ? qp->qp_type : IBV_QPT_RC);

	int error = qp ? provider.post_recv(qp, &wr, bad) : provider.post_srq_recv(srq, &wr, bad);

	*bad = own;
	return error;
}

static int post_recv(struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return post_receive(qp, NULL, wr, bad);
}

static int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
	return post_receive(NULL, srq, wr, bad);
}

static void compare(const char *what, uint64_t number, const uint8_t *got, const void *want, size_t length)
{
	if (memcmp(got, want, length)) {
		size_t at = 0;

		while (at < length && got[at] == ((const uint8_t *)want)[at])
			at++;
		FAIL("invalid data in %s %lu, at byte %zu of %zu", what, number, at, length);
	}
	bytes_checked += length;
}

static void check_receive(const struct landing *l, const struct ibv_wc *wc)
{
	size_t header = l->type == IBV_QPT_UD ? sizeof(struct ibv_grh) : 0, length = l->own.length - header;
	uint64_t number = progress_of(wc->qp_num)->received++;

	if (wc->byte_len != l->own.length)
		FAIL("invalid data: message %lu has %u bytes, not %u", number, wc->byte_len, l->own.length);
	/* Unreliable messages may be lost, repeated or overtaken. */
	for (int tries = 0; l->type != IBV_QPT_RC && tries < MESSAGES && memcmp(l->bytes + header, message(number), length); tries++)
		number++;
	compare("message", number, l->bytes + header, message(number), length);
	memcpy((void *)(uintptr_t)l->own.addr, l->bytes, header); /* programs reply to the address in it */
}

static void check(const struct landing *l, const struct ibv_wc *wc)
{
	if (wc->opcode == IBV_WC_RECV)
		check_receive(l, wc);
	else if (wc->opcode == IBV_WC_RDMA_READ)
		compare("READ", l->number, l->bytes, message(l->number), l->own.length);
	else
		compare("atomic", l->number, l->bytes, &(uint64_t){ counter_after(l->number) }, sizeof(uint64_t));
}

static int poll_cq(struct ibv_cq *cq, int most, struct ibv_wc *completions)
{
	int count = provider.poll_cq(cq, most, completions);

	for (struct ibv_wc *wc = completions; wc < completions + count; wc++) {
		struct landing *l = (void *)(uintptr_t)wc->wr_id;

		if (wc->wr_id - (uintptr_t)landings >= sizeof(landings))
			continue;
		if (wc->status == IBV_WC_SUCCESS)
			check(l, wc);
		wc->wr_id = l->own_id;
		memset(l->bytes, 0, l->own.length);
		l->next_free = free_landings;
		free_landings = l;
	}
	return count;
}

/* A WRITE that never came leaves zeroes, and the test misses its bytes in the report. */
static void check_writes(void)
{
	static const uint8_t untouched[PERIOD];

	for (size_t start = 0; start < room_size; start += PERIOD) {
		const uint8_t *got = arena->room + start;
		size_t length = room_size - start < PERIOD ? room_size - start : PERIOD;

		if (!memcmp(got, untouched, length))
			continue;
		for (size_t i = 0; i < length; i++) {
			if (got[i] && got[i] != arena->pattern[i])
				FAIL("invalid data at byte %zu of those written", start + i);
			bytes_checked += got[i] != 0;
		}
	}
}

static void report(void)
{
	if (!bytes_posted && !landing_count)
		check_writes();
	fprintf(stderr, "witness: posted %zu bytes, checked %zu\n", bytes_posted, bytes_checked);
}

static void begin(struct ibv_context *context, size_t region_length)
{
	FILE *pattern = fopen(getenv("WITNESS_PATTERN"), "r");

	room_size = ROOM * region_length;
	NEED(mmap(arena, sizeof(*arena) + room_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == arena);
	NEED(pattern && fread(arena->pattern, PERIOD, 1, pattern) == 1);
	fclose(pattern);
	memcpy(arena->pattern + PERIOD, arena->pattern, PERIOD);
	arena->counter = counter_after(0);
	provider = context->ops;
	context->ops.post_send = post_send;
	context->ops.post_recv = post_recv;
	context->ops.post_srq_recv = post_srq_recv;
	context->ops.poll_cq = poll_cq;
	atexit(report);
}

struct ibv_mr *ibv_reg_mr_iova2(struct ibv_pd *pd, void *address, size_t length, uint64_t iova, unsigned access)
{
	__typeof__(ibv_reg_mr_iova2) *real = dlsym(RTLD_NEXT, "ibv_reg_mr_iova2");

	NEED(iova == (uintptr_t)address);
	if (!room_size)
		begin(pd->context, length);
	return real(pd, arena, sizeof(*arena) + room_size, (uintptr_t)arena, access);
}

struct ibv_mr *ibv_reg_mr(struct ibv_pd *pd, void *address, size_t length, int access)
{
	return ibv_reg_mr_iova2(pd, address, length, (uintptr_t)address, access);
}
