/*
 * A Mellanox provider arms a CQ with two plain stores. The card sees each request, and stays armed for
 * any completion when a request for solicited ones follows. The daemon only sees what is there when it
 * looks, and would lose the event. So we stand in the provider's place, and make it look in between.
 */
#include "core.h"
#include "verbs_context.h"

static req_notify_cq_fn *providers[SOFTIB_ARMING_PROVIDERS];
static bool armed_for_any; /* some CQ has been, since the daemon was last made to look */

static int arm(unsigned provider, struct ibv_context **cq, int solicited_only)
{
	if (solicited_only && __atomic_exchange_n(&armed_for_any, false, __ATOMIC_SEQ_CST))
		softib_notify(SOFTIB_OP_LOOK, 0);

	int result = LOAD(providers[provider])(cq, solicited_only);

	if (!solicited_only)
		STORE(armed_for_any, true);
	return result;
}

static int arm_first(struct ibv_context **cq, int solicited_only)
{
	return arm(0, cq, solicited_only);
}

static int arm_second(struct ibv_context **cq, int solicited_only)
{
	return arm(1, cq, solicited_only);
}

static int arm_third(struct ibv_context **cq, int solicited_only)
{
	return arm(2, cq, solicited_only);
}

void softib_watch_arming(const struct softib_arming *arming, int fd)
{
	static req_notify_cq_fn *const stand_ins[SOFTIB_ARMING_PROVIDERS] = { arm_first, arm_second, arm_third };
	struct ibv_context *context = (void *)(uintptr_t)arming->context;
	req_notify_cq_fn *own = LOAD(context->req_notify_cq);

	/* A program that makes its own commands may have anything for a user handle. */
	if (context->cmd_fd != fd || arming->provider >= SOFTIB_ARMING_PROVIDERS || own == stand_ins[arming->provider])
		return;
	STORE(providers[arming->provider], own);
	STORE(context->req_notify_cq, stand_ins[arming->provider]);
}
