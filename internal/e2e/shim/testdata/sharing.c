/* Plays the daemon's part in the pages that say how to share cores, and checks what the shim then does. */
#include "../../../shim/c/page.h"
#include "rig.h"

static struct ibv_qp *qp;

/* Returns the first mapping of a memfd for which wanted is true. */
static void *find_mapping(const char *name, int (*wanted)(const void *))
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[512];
	void *start;

	while (fgets(line, sizeof(line), maps))
		if (strstr(line, name) && sscanf(line, "%p", &start) == 1 && (!wanted || wanted(start)))
			return start;
	CHECK(!"the mapping is there");
	return NULL;
}

static int has_doorbell(const void *page)
{
	return ((const struct softib_page *)page)->may_ring[0] != 0;
}

static void post_and_poll(void)
{
	struct ibv_send_wr request = { .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED }, *bad;
	struct ibv_wc completion;

	CHECK(ibv_post_send(qp, &request, &bad) == 0);
	while (ibv_poll_cq(qp->send_cq, 1, &completion) == 0)
		;
}

static void check_shared_cpu_keeps_affinity(const cpu_set_t *allowed)
{
	volatile struct softib_page *page = find_mapping("softib-page", has_doorbell);
	const uint32_t cores[] = { 1, 2, 3, CPU_SETSIZE + 1, UINT32_MAX, 0 };
	cpu_set_t after;

	CHECK(sched_setaffinity(0, sizeof(*allowed), allowed) == 0);
	for (size_t i = 0; i < sizeof(cores) / sizeof(cores[0]); i++) {
		page->shared_cpu = cores[i];
		post_and_poll(); /* no peer ever takes its turn */
		CHECK(sched_getaffinity(0, sizeof(after), &after) == 0 && CPU_EQUAL(&after, allowed));
	}
}

int main(void)
{
	cpu_set_t all, one;

	qp = open_flushing_qp(open_device(), NULL);
	CHECK(sched_getaffinity(0, sizeof(all), &all) == 0);
	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	check_shared_cpu_keeps_affinity(&all);
	check_shared_cpu_keeps_affinity(&one);
	puts("shared");
	return 0;
}
