/* NETLINK_RDMA sockets, which are files in the daemon (internal/linux/netlink). */
#include "node.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <string.h>
#include <unistd.h>

enum { TAG = NETLINK_RDMA };

/* The file's requests store the next datagram and return its length. */
enum { REQUEST_PEEK = 1, REQUEST_TAKE = 2, MAX_DATAGRAM = 4096 };

bool softib_is_rdma_netlink(int fd)
{
	const struct softib_file *file = softib_file(fd);
	return file && softib_tag(file) == TAG;
}

int softib_rdma_netlink_open(int type)
{
	int kind = type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (kind != SOCK_RAW && kind != SOCK_DGRAM)
		return softib_fail(ESOCKTNOSUPPORT);
	int flags = O_RDWR | (type & SOCK_CLOEXEC ? O_CLOEXEC : 0) | (type & SOCK_NONBLOCK ? O_NONBLOCK : 0);
	return softib_open("netlink/rdma", flags, TAG);
}

static void store_address(uint32_t port, void *out, socklen_t *length)
{
	struct sockaddr_nl address = { .nl_family = AF_NETLINK, .nl_pid = port };
	memcpy(out, &address, *length < sizeof(address) ? *length : sizeof(address));
	*length = sizeof(address);
}

/* Replies repeat the request's port number, so any number that stays the same will do. */
int softib_rdma_netlink_name(int fd, struct sockaddr *address, socklen_t *length)
{
	store_address((uint32_t)getpid() | (uint32_t)fd << 22, address, length);
	return 0;
}

ssize_t softib_rdma_netlink_send(int fd, const struct msghdr *message, int flags)
{
	char datagram[MAX_DATAGRAM];
	size_t length = 0;
	for (size_t i = 0; i < message->msg_iovlen; i++) {
		const struct iovec *part = &message->msg_iov[i];
		if (part->iov_len > sizeof(datagram) - length)
			return softib_fail(EMSGSIZE);
		memcpy(datagram + length, part->iov_base, part->iov_len);
		length += part->iov_len;
	}
	return softib_write(fd, datagram, length, flags);
}

ssize_t softib_rdma_netlink_receive(int fd, struct msghdr *message, int flags)
{
	char datagram[MAX_DATAGRAM] = { 0 }; /* valgrind does not see the daemon fill it */
	int length = softib_ioctl(fd, flags & MSG_PEEK ? REQUEST_PEEK : REQUEST_TAKE, datagram, flags);
	return length < 0 ? -1 : softib_netlink_deliver(message, flags, datagram, (size_t)length);
}

ssize_t softib_netlink_deliver(struct msghdr *message, int flags, const void *data, size_t length)
{
	size_t copied = 0;
	for (size_t i = 0; i < message->msg_iovlen && copied < length; i++) {
		const struct iovec *part = &message->msg_iov[i];
		size_t size = part->iov_len < length - copied ? part->iov_len : length - copied;
		if (size > 0)
			memcpy(part->iov_base, (const char *)data + copied, size);
		copied += size;
	}
	if (message->msg_name)
		store_address(0, message->msg_name, &message->msg_namelen);
	message->msg_controllen = 0;
	message->msg_flags = copied < length ? MSG_TRUNC : 0;
	return (ssize_t)(flags & MSG_TRUNC ? length : copied);
}
