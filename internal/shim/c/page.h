/* The memory that a file shares with the daemon. internal/linux/page.go has the same in Go. */
#ifndef SOFTIB_PAGE_H
#define SOFTIB_PAGE_H

#include <stdint.h>

#include "posts.h"

#define SOFTIB_BELLS 262144
#define SOFTIB_ARMS 16384
#define SOFTIB_SLOTS 64
#define SOFTIB_SLOT_BYTES 504
#define SOFTIB_UAR_WORDS 64
#define SOFTIB_UAR_WINDOW 262144

enum softib_arm {
	SOFTIB_ARM_VALID = 1,
	SOFTIB_ARM_SOLICITED = 2,
	SOFTIB_ARM_ANY = 4,
};

struct softib_slot {
	uint64_t length;
	uint8_t data[SOFTIB_SLOT_BYTES];
};

struct softib_ring {
	uint64_t head;
	uint8_t pad_head[56];
	uint64_t tail;
	uint8_t pad_tail[56];
	struct softib_slot slots[SOFTIB_SLOTS];
};

/* The send doorbells that the shim is to look at. They lie in one window of the memfd that the file's mappings come from. */
struct softib_uars {
	int64_t window; /* its offset */
	uint32_t count;
	uint32_t offsets[SOFTIB_UAR_WORDS]; /* within the window */
	uint8_t pad_offsets[52];
	uint64_t taken[SOFTIB_UAR_WORDS]; /* what the shim last found at each, until the daemon takes it */
};

struct softib_page {
	uint32_t watched; /* the daemon is polling, or has been woken */
	uint32_t cpu;     /* of the latest post, plus one */
	uint64_t summary; /* bit n: some word of rung whose index is n modulo 64 is not zero */
	uint64_t rung[SOFTIB_BELLS / 64];
	uint32_t backlog;    /* microseconds of this program's work that wait for the daemon, if cores are short */
	uint32_t pad_backlog;
	uint32_t shared_cpu; /* the core, plus one, to share with the peer of a ping-pong */
	uint32_t peer_posts; /* counts that peer's posts */
	int64_t woken_at;    /* when the program last had to wake the daemon, by CLOCK_MONOTONIC */
	uint8_t pad_rung[24];
	uint64_t may_ring[SOFTIB_BELLS / 64];
	uint32_t arms[SOFTIB_ARMS];

	uint32_t outbox_lock;
	uint32_t outbox_allowed;
	uint32_t outbox_min;
	uint32_t outbox_max;
	uint8_t pad_outbox[48];
	struct softib_ring outbox;
	struct softib_ring inbox;

	struct softib_uars uars;
	struct softib_posts posts;
};

#endif
