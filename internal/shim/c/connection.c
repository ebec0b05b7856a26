/*
 * The connection to the daemon. The connect socket is connected once and inherited
 * across fork, so it outlasts a change of user or root. Through it each process opens a
 * session, and through that as many channels as it has calls in flight.
 */
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "pin.h"
#include "sched_policy.h"

static struct softib_private connect_socket = { -1 }, session = { -1 };
static unsigned sessions = 1;
static struct softib_channel channels[SOFTIB_CHANNELS];
static pid_t daemon_pid;

static struct sockaddr_un daemon_address = { .sun_family = AF_UNIX };
static char node[256];

/* Programs clear their environment, so read it early. */
__attribute__((constructor)) static void read_environment(void)
{
	if (daemon_address.sun_path[0])
		return;
	snprintf(daemon_address.sun_path, sizeof(daemon_address.sun_path), "%s", getenv("SOFTIB_SOCKET") ?: "");
	snprintf(node, sizeof(node), "%s", getenv("SOFTIB_NODE") ?: "");
}

/* The daemon goes on only if this version is its own, and else records why not. */
static void greet(void)
{
	struct softib_greeting own = { .version = SOFTIB_VERSION };

	snprintf(own.text, sizeof(own.text), "%.60s", program_invocation_short_name);
	while (syscall(SYS_sendto, connect_socket.fd, &own, sizeof(own), MSG_NOSIGNAL, NULL, 0) < 0 && errno == EINTR)
		;
}

/* Returns how many descriptors came with the greeting. */
static int await_greeting(const struct softib_private *socket, int *fds)
{
	struct softib_greeting greeting = { 0 };
	struct iovec part = { &greeting, sizeof(greeting) - 1 };
	int count;

	if (softib_receive(socket, &part, 1, fds, &count) < 0)
		return -1;
	if (socket == &connect_socket && !greeting.error)
		greet();
	if (greeting.version == SOFTIB_VERSION && !greeting.error)
		return count;
	softib_close_all(fds, count);
	if (greeting.version != SOFTIB_VERSION) {
		softib_complain("the fabric speaks protocol %u and this program's shim %u: restart the fabric with this softib",
				greeting.version, SOFTIB_VERSION);
		return softib_fail(EPROTO);
	}
	softib_complain("%s", greeting.text);
	return softib_fail(greeting.error);
}

/* The daemon is given our memory. So it must be ours or root's, or of the user whose shared fabric was named. */
static bool is_trusted(uid_t daemon)
{
	char shared[40];

	snprintf(shared, sizeof(shared), "/softib-shared-%u/", daemon);
	return daemon == 0 || daemon == geteuid() || strstr(daemon_address.sun_path, shared);
}

static int connect_to_daemon(void)
{
	struct ucred daemon = { 0, 0, 0 };
	socklen_t size = sizeof(daemon);
	int fds[SOFTIB_MAX_FDS];

	if (syscall(SYS_connect, connect_socket.fd, &daemon_address, sizeof(daemon_address)) < 0) {
		softib_complain("cannot reach the fabric at \"%s\": %m%s", daemon_address.sun_path,
				errno == EACCES ? "; a fabric admits another user only with --allow-user" : "");
		return softib_fail(errno == EACCES ? EACCES : ENODEV);
	}
	syscall(SYS_getsockopt, connect_socket.fd, SOL_SOCKET, SO_PEERCRED, &daemon, &size);
	if (!is_trusted(daemon.uid)) {
		softib_complain("the fabric at \"%s\" belongs to another user (uid %u)", daemon_address.sun_path, daemon.uid);
		return softib_fail(EACCES);
	}

	int count = await_greeting(&connect_socket, fds);

	if (count <= 0)
		return count ? -1 : softib_fail(EPROTO);

	bool mapped = softib_map_liveness_futex(fds[0]);

	if (mapped)
		softib_sched_attach(count > 1 ? fds[1] : -1);
	softib_close_all(fds, count);
	if (!mapped)
		return -1;
	daemon_pid = daemon.pid;
	return 0;
}

static int open_connect_socket(void)
{
	read_environment();
	if (softib_sched_check_environment() < 0)
		return -1;

	int fd = syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);

	if (fd < 0 || softib_keep(&connect_socket, fd) < 0)
		return -1;
	softib_set_receive_timeout(connect_socket.fd);
	if (connect_to_daemon() == 0)
		return 0;
	softib_drop(&connect_socket);
	return -1;
}

/* Makes own one end of a new socket pair, and sends the other as the first of fds. */
static int open_socket_pair(struct softib_private *own, const struct softib_private *from, const struct softib_call *call,
			    int *fds, int count)
{
	int pair[2];

	if (syscall(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
		return -1;

	fds[0] = pair[1];
	softib_set_receive_timeout(pair[0]);

	int result = softib_keep(own, pair[0]) < 0 ? -1 : softib_send(from, call, fds, count);

	softib_close_all(fds, 1);
	if (result < 0)
		softib_drop(own);
	return result;
}

static int open_session(void)
{
	if (connect_socket.fd < 0 && open_connect_socket() < 0)
		return -1;

	char names[sizeof(node) + 64];
	int length = snprintf(names, sizeof(names), "%s%c%.60s", node, 0, program_invocation_short_name);
	struct softib_call call = { .request.op = SOFTIB_OP_SESSION, .payload = names, .payload_length = length };
	int fds[SOFTIB_MAX_FDS];

	softib_describe_memory(&call.request);

	int offered = softib_offer_memory(daemon_pid, fds + 1);
	int result = open_socket_pair(&session, &connect_socket, &call, fds, 1 + offered);

	softib_close_all(fds + 1, offered);
	if (result == 0)
		result = await_greeting(&session, fds);
	if (result < 0) {
		softib_drop(&session);
		if (errno == EPIPE || errno == ECONNRESET || errno == EBADF)
			softib_drop(&connect_socket);
		return -1;
	}
	if (result > 0)
		softib_map_watch(fds[0]);
	softib_map_calls(result > 1 ? fds[1] : -1);
	softib_close_all(fds, result);
	call = (struct softib_call){ .request.op = SOFTIB_OP_STDERR };
	softib_send(&session, &call, &(int){ STDERR_FILENO }, 1);
	return 0;
}

static void end_session(void)
{
	STORE(softib_watch, NULL);
	softib_drop(&session);
	STORE(sessions, sessions + 1);
}

static int try_channel(struct softib_channel *channel)
{
	struct softib_call call = { .request = { .op = SOFTIB_OP_CHANNEL, .value = channel - channels } };

	if (session.fd < 0 && open_session() < 0)
		return -1;
	if (open_socket_pair(&channel->socket, &session, &call, &(int){ -1 }, 1) == 0) {
		channel->session = sessions;
		return 0;
	}
	if (errno != EMFILE && errno != ENFILE)
		end_session();
	return -1;
}

int softib_open_channel(struct softib_channel *channel)
{
	sigset_t saved;
	int result = -1;

	softib_lock(&saved);
	softib_drop(&channel->socket);
	channel->session = 0;
	/* The first try may find the session dead, and the second the connect socket. */
	for (int tries = 0; tries < 3; tries++) {
		bool inherited = connect_socket.fd >= 0;

		result = try_channel(channel);
		if (result == 0 || !inherited)
			break;
	}
	softib_unlock(&saved);
	return result;
}

/* No call blocks in the daemon, so a channel is soon free. */
struct softib_channel *softib_take_channel(void)
{
	for (;; REAL(sched_yield)())
		for (struct softib_channel *channel = channels; channel < channels + SOFTIB_CHANNELS; channel++)
			if (!__atomic_exchange_n(&channel->busy, true, __ATOMIC_ACQUIRE))
				return channel;
}

bool softib_channel_is_open(const struct softib_channel *channel)
{
	return channel->session == LOAD(sessions);
}

unsigned softib_channel_number(const struct softib_channel *channel)
{
	return channel - channels;
}

bool softib_in_session(void)
{
	return LOAD(session.fd) >= 0 && softib_daemon_is_alive() && !softib_in_unannounced_child();
}

/* A child must not keep its parent's session alive. */
void softib_leave_session(void)
{
	end_session();
	for (struct softib_channel *channel = channels; channel < channels + SOFTIB_CHANNELS; channel++) {
		softib_drop(&channel->socket);
		channel->busy = false;
	}
}
