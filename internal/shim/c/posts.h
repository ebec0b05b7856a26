/* The part of the shared page for sends that come in the command. internal/linux/posts.go has the same in Go. */
#ifndef SOFTIB_POSTS_H
#define SOFTIB_POSTS_H

#include <stdint.h>

#define SOFTIB_POST_QUEUES 16384
#define SOFTIB_POST_REGIONS 2048
#define SOFTIB_POST_ADDRESSES 16384
#define SOFTIB_POST_RING_BYTES (1 << 17)

struct softib_post_queue {
	uint32_t room; /* free slots that the daemon has lent us; the rest holds only while there are some */
	uint32_t pd;
	uint32_t longest;
	uint16_t opcodes; /* a bit for each */
	uint8_t sges;
	uint8_t datagrams;
};

struct softib_post_region {
	uint64_t owner; /* the key, and above it the PD; 0 while the rest changes */
	uint64_t start;
	uint64_t length;
	uint64_t writable;
};

struct softib_posts {
	uint32_t lock;
	uint32_t tail;
	uint8_t pad_tail[56];
	uint32_t head;
	uint8_t pad_head[60];
	uint8_t ring[SOFTIB_POST_RING_BYTES]; /* commands, each with its length in place of its response's address */
	struct softib_post_queue queues[SOFTIB_POST_QUEUES];    /* by handle */
	struct softib_post_region regions[SOFTIB_POST_REGIONS]; /* by the bits above the key's lowest eight */
	uint32_t addresses[SOFTIB_POST_ADDRESSES];              /* the PD of each address handle */
};

#endif
