/* The messages between shim and daemon. internal/linux/session has the same in Go. */
#ifndef SOFTIB_PROTOCOL_H
#define SOFTIB_PROTOCOL_H

#include <stdint.h>

/* Raise this with any change here, in page.h or in posts.h. */
#define SOFTIB_VERSION 12

#define SOFTIB_MAX_INLINE 4096
#define SOFTIB_MAX_STORES 8
#define SOFTIB_MAX_STALE_FILES 4
#define SOFTIB_MAX_NAMED 2
#define SOFTIB_MAX_FDS 3
#define SOFTIB_CHANNELS 64
#define SOFTIB_CALL_BYTES 1024
#define SOFTIB_FRAME_BYTES 2560

enum softib_op {
	SOFTIB_OP_SESSION = 1, /* on the connect socket: a socket, /proc/self/maps and mem; node and program names;
				  value: the guard page; address, length: what may be under a userfaultfd */
	SOFTIB_OP_CHANNEL,     /* on the session's socket: value: its number; a socket. No reply. */
	SOFTIB_OP_STDERR,      /* the new standard error, if there is one */
	SOFTIB_OP_OPEN,        /* value: flags; the name */
	SOFTIB_OP_QUERY,       /* address and length of the answer; the request */
	SOFTIB_OP_IOCTL,       /* value: request; address */
	SOFTIB_OP_READ,        /* address, length */
	SOFTIB_OP_WRITE,       /* address, length; value: an enum softib_writer; the data, if short enough */
	SOFTIB_OP_MMAP,        /* value: offset; length; address: 1 if the shim has the memfd from an earlier reply */
	SOFTIB_OP_CLOSED,      /* this process has closed its last descriptor for the file */
	SOFTIB_OP_EXIT,
	SOFTIB_OP_ADOPT,       /* a descriptor that came by exec or over a socket */
	SOFTIB_OP_UNMAPPING,   /* registered pages may be about to go */
	SOFTIB_OP_UNMAPPED,    /* address, length; value: the watch's serial beforehand; the name of the function */
	SOFTIB_OP_DISCARDED,   /* the same, but shared pages stay */
	SOFTIB_OP_DETACHED,    /* the same, of the System V segment at address */
	SOFTIB_OP_TRIMMING,    /* private pages anywhere may be about to be discarded */
	SOFTIB_OP_TRIMMED,
	SOFTIB_OP_POSTED,      /* a strict adapter looks at a request's buffers before the program goes on */
	SOFTIB_OP_MOVED,       /* a remap request is done. After a move: address, length; value: the offset; the file */
	SOFTIB_OP_UNMOVING,    /* address, length: these pages are about to be private again */
	SOFTIB_OP_ALIASED,     /* a remap request is done. Address, length: the second mapping; the address is 0 if that failed */
	SOFTIB_OP_USERFAULT,   /* address, length: these pages are about to be put under a userfaultfd */
	SOFTIB_OP_REMOVED,     /* as SOFTIB_OP_UNMAPPED, and shared pages have left their file */
	SOFTIB_OP_FILE_LOSS,   /* a struct softib_file_loss */
	SOFTIB_OP_CLOSING,     /* a file that another thread uses is about to be closed; the reply waits for that thread */
	SOFTIB_OP_CAME_BACK,   /* it has begun to wait on the file meanwhile */
	SOFTIB_OP_LOOK,        /* nothing, but like any call it comes after the doorbells */
};

/* How the thread that writes to a file stands to the one that opened it. */
enum softib_writer {
	SOFTIB_WRITER_OPENER, /* or a thread that shares its credentials */
	SOFTIB_WRITER_OTHER_PROCESS,
	SOFTIB_WRITER_OTHER_CREDENTIALS,
};

enum softib_remap_kind {
	SOFTIB_REMAP_MOVE = 1,     /* start is an address */
	SOFTIB_REMAP_MOVE_BACK,    /* start is an offset in the file */
	SOFTIB_REMAP_MAP_PRIVATE,  /* the same, while the daemon may be writing by address */
	SOFTIB_REMAP_ALIAS,        /* from here on start is an address. Map these shared pages a second time, */
	SOFTIB_REMAP_LOCKED_ALIAS, /* and keep them in memory */
	SOFTIB_REMAP_UNMAP,        /* an alias */
	SOFTIB_REMAP_FAULT_READ,   /* the rest are for SOFTIB_FAULT_IN: fault as a read would, */
	SOFTIB_REMAP_FAULT_WRITE,  /* as a write would, */
	SOFTIB_REMAP_FAULT_COPY,   /* or make private copies of read-only pages */
};

/* What came of a call's latest SOFTIB_FAULT_IN. */
struct softib_progress {
	uint64_t reached; /* the end of its range */
	uint64_t error;
};

/* Pages that have left a file. */
struct softib_file_loss {
	uint64_t device;
	uint64_t inode;
	uint64_t offset;
	uint64_t length; /* of a hole; 0 if the file now ends at the offset */
	char by[32];
};

struct softib_remap_request {
	uint64_t kind; /* or 0 */
	uint64_t start;
	uint64_t length;
};

/* Completions for the shim to remove. */
struct softib_cq_cleaning {
	uint64_t qpn;    /* or 0 */
	uint64_t cqs[2]; /* where the rxe provider keeps each ring's mapping, address and lock, or 0 */
};

#define SOFTIB_ARMING_PROVIDERS 3

/* A context whose requests for completion events the shim is to watch. */
struct softib_arming {
	uint64_t context; /* the address of libibverbs' struct ibv_context, or 0 */
	uint64_t provider;
};

#define SOFTIB_GRANULE_SHIFT 20
#define SOFTIB_GRANULES 16384

/* Where a process has registered memory. It comes with a session's greeting, and only the daemon writes it. */
struct softib_watch {
	uint64_t serial; /* of the latest registration */
	uint64_t regions;
	uint64_t confirms; /* posts are followed by SOFTIB_OP_POSTED */
	uint32_t granules[SOFTIB_GRANULES]; /* how many regions touch each, by its number modulo SOFTIB_GRANULES */
};

enum softib_outcome {
	SOFTIB_DONE,
	SOFTIB_INSTALL, /* done, with a new descriptor, and perhaps its page and eventfd */
	SOFTIB_WAIT,    /* wait until the file is readable, then call again */
	SOFTIB_ASK,     /* call again, naming the file behind the descriptor in result */
	SOFTIB_FAULT_IN, /* take the page faults of fault_in, then call again with the progress */
};

/*
 * Answers a new connection and a new session. The shim answers the first with one of its own, whose
 * text is the program's name. Its layout never changes, and a request is never longer.
 */
struct softib_greeting {
	uint32_t version;
	int32_t error;
	char text[248];
};

/* The answer to SOFTIB_ASK. The file is 0 if the descriptor is not one of ours. */
struct softib_named {
	int64_t fd;
	uint64_t file;
};

struct softib_request {
	uint32_t op;
	uint32_t named_count;
	struct softib_named named[SOFTIB_MAX_NAMED];
	uint64_t file;
	uint64_t value;
	uint64_t address;
	uint64_t length;
	struct softib_progress progress;
};

struct softib_span {
	uint64_t address;
	uint64_t length;
};

/* Readiness tokens to take out of a file's socket. */
struct softib_stale_tokens {
	uint64_t file;
	uint64_t tokens;
};

struct softib_description {
	uint64_t file;
	uint32_t major;
	uint32_t minor;
	uint32_t has_inbox;
	uint32_t fatal_event_length;
	uint8_t fatal_event[16];
};

/* The bytes of each store follow, in order. */
struct softib_reply {
	int64_t result;
	int32_t error;
	uint32_t outcome;
	uint32_t store_count;
	uint32_t stale_count;
	struct softib_span stores[SOFTIB_MAX_STORES];
	struct softib_stale_tokens stale_tokens[SOFTIB_MAX_STALE_FILES];
	struct softib_span number; /* where to store an installed descriptor's number */
	struct softib_description installed;
	struct softib_remap_request remap;
	struct softib_remap_request fault_in;
	struct softib_cq_cleaning cleaning;
	struct softib_arming arming;
};

enum softib_slot_state {
	SOFTIB_WATCHED = 1,  /* the daemon is polling the slot */
	SOFTIB_ASKED = 2,    /* it holds a request */
	SOFTIB_ASLEEP = 4,   /* the caller has stopped spinning, and waits on the socket */
	SOFTIB_ANSWERED = 8, /* it holds the reply. Else that comes on the socket. */
	SOFTIB_SENDING = 16, /* the reply is about to be on the socket */
};

/* A channel's shared memory. All of a session's come with its greeting. */
struct softib_call_slot {
	uint32_t state;
	uint32_t cpu;    /* of the latest call */
	uint64_t frame;  /* the shim can store to SOFTIB_FRAME_BYTES from here */
	uint32_t length; /* of the payload */
	uint32_t leave_cpu; /* a core, plus one, that the caller should leave to the daemon; or 0 */
	struct softib_span stack; /* an ioctl has no payload, and a copy of this part of the caller's stack instead */
	struct softib_request request;
	uint8_t payload[SOFTIB_FRAME_BYTES];
	struct softib_reply reply;
	uint8_t stored[SOFTIB_CALL_BYTES];
};

/* The sleeps that the shim adds for the daemon's sake, in nanoseconds of CLOCK_MONOTONIC. */
struct softib_shim_sleep {
	int64_t total; /* of those that have ended */
	int64_t until; /* by when the latest will have */
};

struct softib_calls {
	struct softib_call_slot slots[SOFTIB_CHANNELS];
	struct softib_shim_sleep shim_sleep;
};

#endif
