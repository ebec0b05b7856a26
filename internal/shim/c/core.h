/* What the files that carry descriptors and calls share among themselves, from the lowest layer up. See docs/shim.md. */
#ifndef SOFTIB_CORE_H
#define SOFTIB_CORE_H

#include <linux/futex.h>
#include <signal.h>
#include <sys/socket.h>
#include <time.h>

#include "page.h"
#include "protocol.h"
#include "shim.h"

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), (value), __ATOMIC_RELEASE)

/* One of the shim's own descriptors. The number changes if the program wants it. */
struct softib_private {
	int fd;
};

struct softib_file {
	struct softib_page *page;       /* or NULL */
	const uint32_t *liveness_futex; /* that of the daemon which made the file */
	struct softib_private wake;
	struct softib_private memfd; /* that the file's mappings come from, once it has been mapped */
	ino_t memfd_inode;
	struct softib_description description;
	uint64_t opener; /* see credentials.h */
	ino_t inode;
	int tag;
	int descriptors;
	uintptr_t user; /* see closing.c */
	uint32_t waits;
	/* Records and their address ranges are reused and never freed, so a call that races with close stays safe. */
	void *range;
	void *uar_range;
	char *uars; /* uar_range while it holds this file's UARs, or NULL */
	struct softib_file *next_with_uars;
	struct softib_file *next_free;
};

static inline int64_t softib_now(void)
{
	struct timespec t;

	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1000000000LL + t.tv_nsec;
}

static inline bool softib_daemon_died(const struct softib_file *file)
{
	return LOAD(*file->liveness_futex) & FUTEX_OWNER_DIED;
}

/* One call to the daemon, and its reply. */
struct softib_call {
	struct softib_request request;
	const void *payload;
	size_t payload_length;
	const int *passed_fd; /* or NULL */

	struct softib_reply reply;
	int fds[SOFTIB_MAX_FDS];
	int fd_count;
};

/* signals.c */

/* Holds back the thread's signals, and with them its asynchronous cancellation. These two may nest. */
void softib_defer_signals(sigset_t *saved);
void softib_restore_signals(const sigset_t *saved);

/* Delivers the deferred signals that have no handler, so that a program can be ended while the daemon does not answer. */
void softib_admit_fatal_signals(void);

/* explored.c */

/* Returns the pid of softib explore, or 0 if the program does not run under it. */
pid_t softib_explorer(void);

/* message.c. Raw system calls: nothing here is a cancellation point or another wrapper's business. */

/* Makes a wait on one of the shim's sockets look for fatal signals now and then. */
void softib_set_receive_timeout(int fd);
int softib_send(const struct softib_private *socket, const struct softib_call *call, const int *fds, int count);
ssize_t softib_receive(const struct softib_private *socket, struct iovec *parts, int part_count, int *fds, int *count);
int softib_receive_reply(const struct softib_private *socket, struct softib_call *call);
void softib_close_all(const int *fds, int count);

/* shared.c */

/* A robust futex that the daemon holds, and that the kernel marks if the daemon dies. NULL before the first connection. */
extern const uint32_t *softib_liveness_futex __attribute__((visibility("hidden")));

/* Where the process has registered memory. NULL without a session. */
extern const struct softib_watch *softib_watch __attribute__((visibility("hidden")));

/* The slots of the session's channels, or NULL. */
extern struct softib_calls *softib_calls __attribute__((visibility("hidden")));

/* Each maps one of the above from a memfd that the daemon sent. */
bool softib_map_liveness_futex(int fd);
void softib_map_watch(int fd);
void softib_map_calls(int fd);

/* Maps a memfd, over address unless that is NULL. Returns NULL on failure. */
void *softib_map_shared(void *address, size_t length, int protection, int fd);
void *softib_map_shared_part(void *address, size_t length, int protection, int fd, off_t offset);

/* For a process that has connected. */
static inline bool softib_daemon_is_alive(void)
{
	return !(LOAD(*softib_liveness_futex) & FUTEX_OWNER_DIED);
}

/* process.c */

/* Guards the descriptor table and the connection. It defers signals, whose handlers may call us. */
void softib_lock(sigset_t *saved);
void softib_unlock(const sigset_t *saved);

/* Records that this process owns the shim's state, so that a child can tell that it does not. */
void softib_mark_process(void);

/* Makes a child the owner, and frees the lock. */
void softib_reset_process(void);

/* True in a child that skipped the fork handlers: after vfork, our memory is still its parent's. */
bool softib_in_unannounced_child(void);

/* The same for a caller that cannot be a child of vfork, with no system call. */
bool softib_in_unannounced_copy(void);

/* True, but in a child that has memory of its own and skipped the fork handlers, where the kernel can tell. */
extern const bool *softib_original __attribute__((visibility("hidden")));

/* Lets the daemon reach our memory. Opens /proc/self/maps and then mem, and returns how many it got. */
int softib_offer_memory(pid_t daemon, int fds[2]);

/* Opens the calling thread's list of mappings if the process has none that lasts, and else returns -1. */
int softib_open_thread_maps(void);

/* Notes whether the program has named a tracer of its own with PR_SET_PTRACER. */
void softib_note_ptracer(bool named);

/* table.c. All but the lookups need the lock. */

struct softib_file *softib_file_unchecked(int fd);
struct softib_private *softib_private_at(int fd);

/* Returns the lowest descriptor from first to last that is in the table, or -1. */
int softib_next_known(unsigned first, unsigned last);

/* Returns a descriptor of the file with this identifier, or -1. */
int softib_find(uint64_t id);

/* Makes fd another descriptor of file. */
int softib_bind(int fd, struct softib_file *file);

/* Forgets fd. Returns its file's identifier if that was the last descriptor, else 0. */
uint64_t softib_unbind(int fd);

/* The same for a caller that does not hold the lock. It does nothing in a child of vfork. */
uint64_t softib_forget(int fd);

/* Enters a descriptor that the daemon sent, with its page and eventfd. Closes all on failure. */
int softib_install(const int *fds, int count, const struct softib_description *description, int tag, uint64_t opener);

/* Moves fd out of the program's way and into own. Closes it on failure. */
int softib_keep(struct softib_private *own, int fd);
int softib_move(struct softib_private *own);
void softib_drop(struct softib_private *own);

/* wake.c */

void softib_ring(struct softib_page *page, uint32_t bell);

/* Has the daemon look at the bells. Returns true if it was asleep. */
bool softib_wake(struct softib_file *file);

/* posts.c */

struct ib_uverbs_post_send;

/* Queues a command that carries requests, or returns false if it has to be forwarded. The caller rings. */
bool softib_posts_put(struct softib_posts *posts, const struct ib_uverbs_post_send *command, size_t length);

/* mailbox.c */

bool softib_outbox_put(struct softib_file *file, const void *data, size_t length);

/* Returns the next message's length, or -1 if it has to be asked for. */
ssize_t softib_inbox_take(struct softib_file *file, int fd, void *buffer, size_t size);
bool softib_inbox_empty(const struct softib_file *file);
void softib_take_token(int fd);

/* slot.c. A channel's number names its slot. */

/* Each returns false if the socket has to serve instead, and is called only if the one before returned true. */
bool softib_slot_may_serve(unsigned channel, const struct softib_call *call);
bool softib_slot_ask(unsigned channel, const struct softib_call *call);
bool softib_slot_await(unsigned channel, struct softib_call *call);

/* connection.c */

/* A channel carries one call at a time. */
struct softib_channel {
	struct softib_private socket;
	unsigned session; /* the number of the session that it was opened in, or 0 */
	bool busy;
};

/* Returns a channel, which may not be open. The caller gives it back by clearing busy. */
struct softib_channel *softib_take_channel(void);
bool softib_channel_is_open(const struct softib_channel *channel);
unsigned softib_channel_number(const struct softib_channel *channel);

/* Opens the channel, and before that the connect socket and a session if there are none. */
int softib_open_channel(struct softib_channel *channel);

bool softib_in_session(void);
void softib_leave_session(void);

/* fork.c */

/* Registers the fork handlers, the first time. It comes before the first use of softib_lock. */
void softib_watch_forks(void);

/* Takes over the state that a child inherited. */
void softib_own_process(void);

/* exchange.c */

/* Makes one round trip, with signals deferred by the caller. Fails only if the call or its reply could not be carried. */
int softib_exchange(struct softib_call *call);

/* cq_clean.c */

void softib_clean_cqs(const struct softib_cq_cleaning *cleaning);

/* calls.c */

/*
 * Makes a call on fd, or with -1 on no file, and does what its reply asks. The caller defers signals,
 * and deals with SOFTIB_INSTALL, SOFTIB_WAIT and SOFTIB_FAULT_IN.
 */
int64_t softib_forward(struct softib_call *call, int fd);

/* Tells the daemon of an event, if we have a session, and waits until it has acted. */
void softib_notify(enum softib_op op, uint64_t file);
void softib_notify_call(struct softib_call *call);
void softib_notify_range(enum softib_op op, uintptr_t start, size_t length, uint64_t value, const char *name);

/* arming.c */

void softib_watch_arming(const struct softib_arming *arming, int fd);

/* closing.c. The file may be NULL. */

/* The calling thread reads or writes the file, or is about to wait on it. */
void softib_note_user(struct softib_file *file);
void softib_note_waiting(struct softib_file *file);

/* Comes before a close, which might overtake another thread that is on its way to the file. */
void softib_await_other_users(struct softib_file *file);

/* adopt.c */

/* Recognises one of our descriptors that this process did not open. */
struct softib_file *softib_adopt(int fd);

/* softib_file for read and write. It also adopts a device that came across exec or over a socket. */
struct softib_file *softib_file_or_adopted(int fd);

/* files.c */

/* Forwards a call on fd that the wrapper has just made sure of, and waits and calls again while its reply asks for that. */
int64_t softib_call_and_wait(struct softib_call *call, int fd, int msg_flags);

/* mappings.c */

void *softib_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset);

/* doorbell.c. Each returns false if the call has to be forwarded. */

bool softib_fast_write(struct softib_file *file, const void *data, size_t length);
bool softib_fast_ioctl(struct softib_file *file, unsigned long request, const void *arg);

#endif
