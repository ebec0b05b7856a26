/*
 * Mellanox's providers remove the completions of a queue pair that is reset or destroyed (mlx5_cq_clean).
 * rxe's does not, so the daemon has us do it, under the lock that keeps polling threads out.
 */
#include <pthread.h>
#include <rdma/ib_user_verbs.h>
#include <sched.h>

#include "core.h"

/* A lock that is held for longer is probably held by this very thread. */
#define LOCK_TIMEOUT_NS 3000000000LL

/* The layout of struct rxe_queue_buf, which the headers of older kernels lack. */
struct ring {
	uint32_t log2_entry_size;
	uint32_t index_mask;
	uint32_t unused[30];
	uint32_t producer;
	uint32_t producer_padding[31];
	uint32_t consumer;
	uint32_t consumer_padding[31];
	char entries[];
};

/* Neighbouring fields of the provider's struct rxe_cq. */
struct locked_ring {
	uint64_t mapping_offset;
	uint32_t mapping_size;
	struct ring *ring;
	pthread_spinlock_t lock;
};

/* A failed resize leaves no ring. And a program may have overwritten its header, which crashes no destroy on Linux. */
static bool is_sound(const struct locked_ring *cq)
{
	const struct ring *ring = cq->ring;

	return ring && ring->log2_entry_size < 32 && 1ULL << ring->log2_entry_size >= sizeof(struct ib_uverbs_wc) &&
	       sizeof(*ring) + ((ring->index_mask + 1ULL) << ring->log2_entry_size) <= cq->mapping_size;
}

static struct ib_uverbs_wc *entry(struct ring *ring, uint32_t index)
{
	return (void *)(ring->entries + ((size_t)(index & ring->index_mask) << ring->log2_entry_size));
}

/* Moves what stays towards the producer, so that only the consumer's index changes, and the daemon may go on adding. */
static void remove_completions(struct ring *ring, uint32_t qpn)
{
	uint32_t consumer = LOAD(ring->consumer);
	uint32_t count = (LOAD(ring->producer) - consumer) & ring->index_mask;
	uint32_t removed = 0;

	while (count--) {
		const struct ib_uverbs_wc *wc = entry(ring, consumer + count);

		if (wc->qp_num == qpn)
			removed++;
		else if (removed)
			*entry(ring, consumer + count + removed) = *wc;
	}
	if (removed)
		STORE(ring->consumer, (consumer + removed) & ring->index_mask);
}

static bool lock_in_time(pthread_spinlock_t *lock)
{
	int64_t began = softib_now();

	while (pthread_spin_trylock(lock) != 0) {
		if (softib_now() - began > LOCK_TIMEOUT_NS)
			return false;
		REAL(sched_yield)();
	}
	return true;
}

void softib_clean_cqs(const struct softib_cq_cleaning *cleaning)
{
	for (size_t i = 0; i < COUNT(cleaning->cqs); i++) {
		struct locked_ring *cq = (void *)(uintptr_t)cleaning->cqs[i];

		if (!cq)
			continue;
		if (!lock_in_time(&cq->lock)) {
			softib_complain("qp %#x was reset or destroyed between ibv_start_poll and ibv_end_poll, so its completions "
					"stay in the queue; on a ConnectX the call would never return", (unsigned)cleaning->qpn);
			continue;
		}
		if (is_sound(cq))
			remove_completions(cq->ring, cleaning->qpn);
		pthread_spin_unlock(&cq->lock);
	}
}
