/* Messages and descriptors on the shim's sockets. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core.h"

union rights {
	struct cmsghdr header;
	char space[CMSG_SPACE(SOFTIB_MAX_FDS * sizeof(int))];
};

void softib_set_receive_timeout(int fd)
{
	struct timeval timeout = { .tv_usec = 100000 };

	syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
}

static ssize_t transfer(long number, const struct softib_private *socket, struct msghdr *message, int flags)
{
	for (;;) {
		ssize_t result = syscall(number, LOAD(socket->fd), message, flags);

		if (result < 0 && errno == EAGAIN && !(flags & MSG_DONTWAIT))
			softib_admit_fatal_signals();
		else if (result >= 0 || errno != EINTR)
			return result;
	}
}

int softib_send(const struct softib_private *socket, const struct softib_call *call, const int *fds, int count)
{
	struct iovec parts[] = {
		{ (void *)&call->request, sizeof(call->request) },
		{ (void *)call->payload, call->payload_length },
	};
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = call->payload_length ? 2 : 1 };
	union rights rights;

	if (count) {
		memset(&rights, 0, sizeof(rights));
		rights.header.cmsg_level = SOL_SOCKET;
		rights.header.cmsg_type = SCM_RIGHTS;
		rights.header.cmsg_len = CMSG_LEN(count * sizeof(int));
		GLIBC(memcpy)(CMSG_DATA(&rights.header), fds, count * sizeof(int));
		message.msg_control = &rights;
		message.msg_controllen = CMSG_SPACE(count * sizeof(int));
	}
	return transfer(SYS_sendmsg, socket, &message, MSG_NOSIGNAL) < 0 ? -1 : 0;
}

ssize_t softib_receive(const struct softib_private *socket, struct iovec *parts, int part_count, int *fds, int *count)
{
	union rights rights;
	struct msghdr message = {
		.msg_iov = parts,
		.msg_iovlen = part_count,
		.msg_control = &rights,
		.msg_controllen = CMSG_LEN(SOFTIB_MAX_FDS * sizeof(int)),
	};
	ssize_t length = transfer(SYS_recvmsg, socket, &message, MSG_CMSG_CLOEXEC);

	*count = 0;
	if (length <= 0)
		return length ? -1 : softib_fail(EPIPE);
	if (message.msg_controllen >= CMSG_LEN(0)) {
		*count = (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
		GLIBC(memcpy)(fds, CMSG_DATA(&rights.header), *count * sizeof(int));
	}
	if (message.msg_flags & MSG_CTRUNC) {
		softib_close_all(fds, *count);
		*count = 0;
		return softib_fail(EMFILE);
	}
	return length;
}

/*
 * The kernel scatters a call's output to where it belongs. So a bad pointer gives
 * EFAULT, and valgrind sees the memory being written.
 */
int softib_receive_reply(const struct softib_private *socket, struct softib_call *call)
{
	struct softib_reply *reply = &call->reply;
	struct iovec parts[1 + SOFTIB_MAX_STORES] = { { reply, sizeof(*reply) } };
	struct msghdr peek = { .msg_iov = parts, .msg_iovlen = 1 };
	ssize_t length = transfer(SYS_recvmsg, socket, &peek, MSG_PEEK);

	if (length != sizeof(*reply) || reply->store_count > SOFTIB_MAX_STORES || reply->stale_count > SOFTIB_MAX_STALE_FILES)
		return softib_fail(EPIPE);
	for (unsigned i = 0; i < reply->store_count; i++)
		parts[1 + i] = (struct iovec){ (void *)reply->stores[i].address, reply->stores[i].length };
	if (softib_receive(socket, parts, 1 + reply->store_count, call->fds, &call->fd_count) >= 0)
		return 0;
	if (errno != EFAULT && errno != EMFILE)
		return -1;

	/* The reply stands, with its stale tokens, but the call has failed. */
	reply->outcome = SOFTIB_DONE;
	reply->error = errno;
	/* An address outside user space is refused before the message is taken. */
	peek.msg_iovlen = 0;
	transfer(SYS_recvmsg, socket, &peek, MSG_DONTWAIT);
	return 0;
}

void softib_close_all(const int *fds, int count)
{
	int saved = errno;

	for (int i = 0; i < count; i++)
		syscall(SYS_close, fds[i]);
	errno = saved;
}

void softib_print_line(const char *format, ...)
{
	char line[512] = "softib: ";
	size_t length = strlen(line);
	int saved = errno;
	va_list list;

	va_start(list, format);
	vsnprintf(line + length, sizeof(line) - length, format, list);
	va_end(list);
	length = strlen(line);
	line[length] = '\n';
	syscall(SYS_write, STDERR_FILENO, line, length + 1);
	errno = saved;
}
