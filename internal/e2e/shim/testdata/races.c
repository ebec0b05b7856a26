/* Programs for ThreadSanitizer: with no race, and with one of their own. */
#include <pthread.h>
#include <sys/stat.h>

#include "events.h"

enum { THREADS = 4, ROUNDS = 10, MADS = 200 };

/* clang 14's shared runtime would start after other libraries' constructors, which crash in it with or without softib. */
void __tsan_init(void);
__attribute__((section(".preinit_array"), used)) static void (*start_sanitizer)(void) = __tsan_init;

static struct ibv_context *context;

static void in_threads(void *(*work)(void *), intptr_t count)
{
	pthread_t threads[THREADS];

	for (intptr_t i = 0; i < count; i++)
		CHECK(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
	for (intptr_t i = 0; i < count; i++)
		CHECK(pthread_join(threads[i], NULL) == 0);
}

static void nothing(void)
{
}

/* Descriptors come and go, so each thread meets numbers that another has had. */
static void *use_everything(void *unused)
{
	for (int i = 0; i < ROUNDS; i++) {
		struct ibv_context *own = open_device();
		struct rdma_event_channel *channel = MADE(rdma_create_event_channel());
		struct rdma_cm_id *id = cause_cm_event(channel);
		struct loop l = open_loop(context);
		struct stat st;

		CHECK(fstat(own->cmd_fd, &st) == 0 && S_ISCHR(st.st_mode));
		check_context(own);
		for (int j = 0; j < ROUNDS; j++) {
			cause_cq_event(&l);
			read_cq_event(&l);
		}
		read_cm_event(channel);
		close_loop(&l);
		CHECK(rdma_destroy_id(id) == 0 && ibv_close_device(own) == 0);
		rdma_destroy_event_channel(channel);
	}
	return unused;
}

static void independent_threads(void)
{
	/* librdmacm finds its devices at the first call, which it does not guard. */
	struct ibv_context **devices = MADE(rdma_get_devices(NULL));

	context = open_device();
	in_threads(use_everything, THREADS);
	rdma_free_devices(devices);
}

static struct mad_port port;
static bool asked[MADS];

/* All that orders the senders' notes before the receiver's look is the write and the read of the MAD. */
static void *send_or_receive(void *role)
{
	for (uint32_t i = 0; !role && i < MADS; i++)
		CHECK(asked[read_mad(port)]);
	for (uint32_t i = (intptr_t)role - 1; role && i < MADS; i += 2) {
		asked[i] = true;
		cause_mad(port, i);
	}
	return NULL;
}

static void mads_order_threads(void)
{
	port = open_mad_port();
	in_threads(send_or_receive, 3);
}

static struct loop abandoned;

static void *poll_abandoned(void *unused)
{
	CHECK(ibv_poll_cq(abandoned.cq, 1, &(struct ibv_wc){ 0 }) >= 0);
	return unused;
}

/* For rxe's provider, the shim takes the CQ's lock to remove the completion. */
static void completion_left_behind(void)
{
	abandoned = open_loop(open_device());
	CHECK(ibv_req_notify_cq(abandoned.cq, 0) == 0 && post_write(&abandoned) == 0);
	read_cq_event(&abandoned);
	CHECK(ibv_destroy_qp(abandoned.qp) == 0);
	in_threads(poll_abandoned, 1);
}

static int unguarded, turn;

/* The threads take turns, by means that order nothing. On Linux the calls between do not order them either. */
static void *count_between_calls(void *role)
{
	while (__atomic_load_n(&turn, __ATOMIC_RELAXED) != (intptr_t)role)
		sched_yield();
	MADE(ibv_create_comp_channel(context));
	unguarded++;
	MADE(ibv_create_comp_channel(context));
	__atomic_fetch_add(&turn, 1, __ATOMIC_RELAXED);
	while (__atomic_load_n(&turn, __ATOMIC_RELAXED) != 2)
		sched_yield();
	return NULL;
}

static void own_race(void)
{
	context = open_device();
	in_threads(count_between_calls, 2);
	CHECK(unguarded == 2);
}

int main(int argc, char **argv)
{
	static const struct scenario all[] = {
		SCENARIO(nothing), SCENARIO(independent_threads), SCENARIO(mads_order_threads), SCENARIO(own_race),
		SCENARIO(completion_left_behind),
	};

	return run_scenario(all, LENGTH(all), argv[argc - 1]);
}
