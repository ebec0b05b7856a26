/* Calls through shared memory, for as long as the daemon stays awake between them. */
#include <string.h>

#include "sched_policy.h"

#define SMALLEST_PAGE 4096

/* Only the kernel can copy from elsewhere than the caller's frame without risking a fault. */
static bool fits_slot(const struct softib_call *call)
{
	uintptr_t offset = (uintptr_t)call->payload - (uintptr_t)call;

	return !call->passed_fd && (!call->payload_length || (call->payload_length <= SOFTIB_CALL_BYTES &&
							      offset <= SOFTIB_FRAME_BYTES - call->payload_length));
}

static struct softib_call_slot *slot_of(unsigned channel)
{
	struct softib_calls *calls = LOAD(softib_calls);

	return calls ? &calls->slots[channel] : NULL;
}

bool softib_slot_may_serve(unsigned channel, const struct softib_call *call)
{
	struct softib_call_slot *slot = slot_of(channel);

	if (!slot)
		return false;
	softib_sched_note_call(slot);
	return LOAD(slot->state) & SOFTIB_WATCHED && fits_slot(call);
}

/*
 * An ioctl's input usually lies around its argument, and a copy spares the daemon reading it from our memory.
 * The argument may be the last thing on its stack, so the copy ends with its page.
 */
static struct softib_span stack_around_argument(const struct softib_call *call)
{
	uintptr_t start = (uintptr_t)(call + 1), limit = (uintptr_t)call + SOFTIB_FRAME_BYTES;
	uintptr_t argument = call->request.address, page_end = (argument | (SMALLEST_PAGE - 1)) + 1;

	if (call->request.op != SOFTIB_OP_IOCTL || argument < start || argument >= limit)
		return (struct softib_span){ 0, 0 };
	return (struct softib_span){ start, (page_end < limit ? page_end : limit) - start };
}

bool softib_slot_ask(unsigned channel, const struct softib_call *call)
{
	struct softib_call_slot *slot = slot_of(channel);
	uint32_t state = slot ? LOAD(slot->state) : 0;
	struct softib_span stack = stack_around_argument(call);

	if (!(state & SOFTIB_WATCHED))
		return false;
	slot->frame = (uintptr_t)call;
	slot->request = call->request;
	slot->length = call->payload_length;
	slot->stack = stack;
	if (call->payload_length)
		GLIBC(memcpy)(slot->payload, call->payload, call->payload_length);
	else if (stack.length)
		GLIBC(memcpy)(slot->payload, (const void *)stack.address, stack.length);
	return __atomic_compare_exchange_n(&slot->state, &state, SOFTIB_WATCHED | SOFTIB_ASKED, false, __ATOMIC_SEQ_CST,
					   __ATOMIC_RELAXED);
}

/* Returns the slot's state. If the daemon has not answered by now, it is told to answer on the socket. */
static uint32_t await_answer(struct softib_call_slot *slot)
{
	uint32_t state = softib_sched_spin_for_reply(slot);

	while (state & SOFTIB_ASKED)
		if (__atomic_compare_exchange_n(&slot->state, &state, state | SOFTIB_ASLEEP, false, __ATOMIC_SEQ_CST, __ATOMIC_ACQUIRE))
			break;
	return state;
}

static bool is_well_formed(const struct softib_reply *reply)
{
	uint64_t room = SOFTIB_CALL_BYTES;

	if (reply->store_count > SOFTIB_MAX_STORES || reply->stale_count > SOFTIB_MAX_STALE_FILES)
		return false;
	for (unsigned i = 0; i < reply->store_count; i++) {
		if (reply->stores[i].length > room)
			return false;
		room -= reply->stores[i].length;
	}
	return true;
}

bool softib_slot_await(unsigned channel, struct softib_call *call)
{
	struct softib_call_slot *slot = slot_of(channel);

	if (!(await_answer(slot) & SOFTIB_ANSWERED))
		return false;

	const uint8_t *stored = slot->stored;

	GLIBC(memcpy)(&call->reply, &slot->reply, sizeof(call->reply));
	if (!is_well_formed(&call->reply)) /* a stray store of the program's can reach the slot */
		call->reply = (struct softib_reply){ .error = EIO };
	call->fd_count = 0;
	for (unsigned i = 0; i < call->reply.store_count; i++) {
		GLIBC(memcpy)((void *)call->reply.stores[i].address, stored, call->reply.stores[i].length);
		stored += call->reply.stores[i].length;
	}
	return true;
}
