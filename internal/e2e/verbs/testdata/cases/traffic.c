/* Posting, waiting, and data that can be checked. */
#include <poll.h>
#include <sched.h>
#include <time.h>

#include "rig.h"

struct ibv_sge sge_at(const struct side *s, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ .addr = (uintptr_t)s->buffer + offset, .length = length, .lkey = s->mr->lkey };
}

int post(struct side *s, struct request r)
{
	struct ibv_sge sge = sge_at(s, r.offset, r.length);
	struct ibv_send_wr *bad, wr = {
		.wr_id = r.id,
		.opcode = r.opcode,
		.sg_list = &sge,
		.num_sge = r.length > 0,
		.send_flags = r.flags | (r.unsignaled ? 0 : IBV_SEND_SIGNALED),
		.imm_data = r.immediate,
	};

	sge.lkey = r.lkey ?: sge.lkey;
	if (s->options.type == IBV_QPT_UD) {
		wr.wr.ud.ah = s->ah;
		wr.wr.ud.remote_qpn = s->peer.qpn;
		wr.wr.ud.remote_qkey = r.qkey ?: QKEY;
	} else if (r.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || r.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = s->peer.buffer + r.remote_offset;
		wr.wr.atomic.rkey = r.rkey ?: s->peer.rkey;
		wr.wr.atomic.compare_add = r.compare_add;
		wr.wr.atomic.swap = r.swap;
	} else {
		wr.wr.rdma.remote_addr = s->peer.buffer + r.remote_offset;
		wr.wr.rdma.rkey = r.rkey ?: s->peer.rkey;
	}
	return ibv_post_send(s->qp, &wr, &bad);
}

void post_receive_list(struct side *s, uint64_t id, struct ibv_sge *list, int count)
{
	struct ibv_recv_wr *bad, wr = { .wr_id = id, .sg_list = list, .num_sge = count };

	OK(s->srq ? ibv_post_srq_recv(s->srq, &wr, &bad) : ibv_post_recv(s->qp, &wr, &bad));
}

void post_receive(struct side *s, uint64_t id, size_t offset, uint32_t length)
{
	struct ibv_sge sge = sge_at(s, offset, length);

	post_receive_list(s, id, &sge, length > 0);
}

/* Gives status -1 if none comes. */
struct ibv_wc next_completion(struct side *s)
{
	struct ibv_wc wc;

	for (double deadline = seconds() + PATIENCE_SECONDS; seconds() < deadline; sched_yield()) {
		int polled = ibv_poll_cq(s->cq, 1, &wc);

		CHECK(polled >= 0);
		if (polled)
			return wc;
	}
	return (struct ibv_wc){ .status = -1 };
}

/* Gives type -1 if none comes. */
struct ibv_async_event next_event(struct side *s)
{
	struct ibv_async_event event = { .event_type = -1 };

	if (readable(s->context->async_fd, PATIENCE_SECONDS * 1000)) {
		OK(ibv_get_async_event(s->context, &event));
		ibv_ack_async_event(&event);
	}
	return event;
}

bool readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) == 1;
}

/* softib runs a command only after the requests posted before it, so these two need no sleep. */
bool cq_is_empty(struct side *s)
{
	struct ibv_wc wc;

	query_qp(s);
	return ibv_poll_cq(s->cq, 1, &wc) == 0;
}

bool no_event(struct side *s)
{
	query_qp(s);
	return !readable(s->context->async_fd, 0);
}

/* Sends one new message and checks its arrival. */
void exchange(struct side *from, struct side *to)
{
	static _Thread_local unsigned seed;
	const uint32_t length = 1000, header = to->options.type == IBV_QPT_UD ? GRH_SIZE : 0;

	fill(from->buffer, length, ++seed);
	post_receive(to, seed, 0, header + length);
	POST(from, .opcode = IBV_WR_SEND, .id = seed, .length = length);
	CHECK_EQ(SUCCESS(from).wr_id, seed);
	struct ibv_wc wc = SUCCESS(to);
	CHECK_EQ(wc.wr_id, seed);
	CHECK_EQ(wc.byte_len, header + length);
	CHECK(filled(to->buffer + header, length, seed));
}

/* Never zero, and not periodic at any packet size. */
static uint8_t pattern(size_t i, unsigned seed)
{
	return 1 + ((uint32_t)(i + seed * 7919) * 2654435761u >> 16) % 255;
}

void fill(uint8_t *bytes, size_t length, unsigned seed)
{
	for (size_t i = 0; i < length; i++)
		bytes[i] = pattern(i, seed);
}

bool filled(const uint8_t *bytes, size_t length, unsigned seed)
{
	for (size_t i = 0; i < length; i++)
		if (bytes[i] != pattern(i, seed))
			return false;
	return true;
}

bool zeroed(const uint8_t *bytes, size_t length)
{
	return !length || (!bytes[0] && !memcmp(bytes, bytes + 1, length - 1));
}

uint8_t *map_pages(size_t length)
{
	void *pages = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	CHECK(pages != MAP_FAILED);
	return pages;
}

double seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}
