/*
 * The program's view of its node: the sysfs tree, the ib0 interfaces and
 * netlink. Without the variables that `softib run` sets, all of it is off.
 */
#ifndef SOFTIB_NODE_H
#define SOFTIB_NODE_H

#include "shim.h"

#include <net/if.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <sys/socket.h>

/* No path of ours is longer. PATH_MAX would be too much for a signal handler's stack. */
#define SOFTIB_PATH_SIZE 512

/* root.c */

#define SOFTIB_ROOT_SIZE (SOFTIB_PATH_SIZE / 2)

/* Whether the program was given a node. */
bool softib_has_node(void);

/* The real directory of the node's tree. Both are set once softib_has_node has returned true. */
extern char softib_root[SOFTIB_ROOT_SIZE];
extern size_t softib_root_length;

/*
 * Returns the position of the interface by which the node, whose first address is own, reaches one on the fabric.
 * A value of SOFTIB_MAX_INTERFACES or more is the errno for a destination that a fault has cut off.
 */
int softib_route_to(struct in_addr own, struct in_addr destination);
/* Whether the port that has this address is active. */
bool softib_has_carrier(struct in_addr address);

/* paths.c */

/* Where a path leads. The daemon has brought whatever is there up to date. */
struct softib_place {
	bool in_tree;
	bool unreadable; /* an attribute with no value, such as an unused GID's type */
	dev_t device; /* non-zero if it stands for a character device */
	char buffer[SOFTIB_PATH_SIZE];
};

/* Returns the path to hand to libc: path itself, or place->buffer. */
const char *softib_locate(int dirfd, const char *path, struct softib_place *place);

/* The same for a path that is to be opened. NULL, with errno set, fails the open. */
const char *softib_path_to_open(int dirfd, const char *path, int flags, struct softib_place *place);

/* Turns a real path inside the node's tree, in place, into the one that it stands for. */
char *softib_strip_root(char *path);

/* Opens the tree's own directory for one that the machine has too, such as /sys/devices. Returns -1 if there is none. */
int softib_open_tree_directory(const char *path);

/* Stores the real path of an open directory, or of the current one for AT_FDCWD. */
bool softib_directory_path(int dirfd, char path[SOFTIB_PATH_SIZE]);

/* Whether a relative path could start inside the node's tree. */
bool softib_may_be_in_tree(void);

/* Whether an open file lies in the node's tree. */
bool softib_is_in_tree(int fd);

/* paths_file.c. Each corrects a stat that has succeeded, and returns result. The path is the program's own. */

int softib_finish_stat_at(int result, int dirfd, const char *path, int flags, const struct softib_place *place, struct stat *st);
int softib_finish_statx(int result, int dirfd, const char *path, int flags, const struct softib_place *place, struct statx *out);

/* paths_list.c */

bool softib_may_match_in_tree(const char *pattern);

/* Does the work of getdents64. */
ssize_t softib_read_entries(int fd, void *buffer, size_t size);

/* open.c */

/* Whether an open with these flags is one of the device at place, and not just of its name. */
bool softib_opens_device(const struct softib_place *place, int flags);
int softib_open_device(struct softib_place *place, int flags);

/* scopes.c */

/* Returns the interface of a link-local address, if it is ours. Stores the address in copy. */
const struct softib_interface *softib_scope_of(const struct sockaddr *address, socklen_t length, struct sockaddr_in6 *copy);

/* Returns address itself, or for a link-local one on an interface of ours, ::1 in copy. */
const struct sockaddr *softib_onto_loopback(const struct sockaddr *address, socklen_t *length, struct sockaddr_in6 *copy);

/* providers.c */

/* Notes that the program has found a verbs device. */
void softib_saw_verbs_device(void);

/* interfaces.c */

enum { SOFTIB_MAX_INTERFACES = 32, SOFTIB_MAX_HARDWARE_ADDRESS = 20 };

#define SOFTIB_NETWORK 0x7f4d0000u /* 127.77.0.0 */
#define SOFTIB_NETMASK 0xffff0000u
#define SOFTIB_PREFIX_LENGTH 16
#define SOFTIB_LINK_LOCAL_PREFIX_LENGTH 64
#define SOFTIB_QUEUE_LENGTH 256

struct softib_interface {
	char name[IF_NAMESIZE];
	int index, mtu;
	struct in_addr address;
	struct in6_addr link_local;
	unsigned short hardware_type, hardware_length;
	unsigned char hardware[SOFTIB_MAX_HARDWARE_ADDRESS];
};

/* Each returns NULL if the node has no such interface. */
const struct softib_interface *softib_interface_at(size_t position);
const struct softib_interface *softib_interface_named(const char *name, size_t max_length);
const struct softib_interface *softib_interface_numbered(int index);

/* The IFF_ flags, as Linux's dev_get_flags gives them: an interface whose port is not active is up, but not running. */
unsigned softib_interface_flags(const struct softib_interface *interface);

/* Returns as many bytes as the interface's own hardware address has. */
const unsigned char *softib_hardware_broadcast(const struct softib_interface *interface);

/* An InfiniBand address runs past the end of sockaddr_ll. */
union softib_link_address {
	struct sockaddr any;
	struct sockaddr_ll link;
	unsigned char bytes[offsetof(struct sockaddr_ll, sll_addr) + SOFTIB_MAX_HARDWARE_ADDRESS];
};

void softib_fill_link_address(union softib_link_address *out, const struct softib_interface *interface, const unsigned char *bytes);

/* ipoib_address.c */

/* Whether the node has namespaces, and so real interfaces and none of the shim's. */
bool softib_has_namespaces(void);

/* Performs an interface ioctl whose answer may need correcting, and says whether it did. */
bool softib_ipoib_ioctl(int fd, unsigned long request, struct ifreq *arg, int *result);

struct ifaddrs;
void softib_ipoib_complete_list(struct ifaddrs *list);
void softib_ipoib_free_list(struct ifaddrs *list);

/* A cheap test of whether a datagram could be from NETLINK_ROUTE, with links in it. */
bool softib_may_list_links(const void *data, size_t length);
void softib_ipoib_correct_links(void *data, size_t length);

/* netlink.c */

bool softib_is_rdma_netlink(int fd);
int softib_rdma_netlink_open(int type);
int softib_rdma_netlink_name(int fd, struct sockaddr *address, socklen_t *length);
ssize_t softib_rdma_netlink_send(int fd, const struct msghdr *message, int flags);
ssize_t softib_rdma_netlink_receive(int fd, struct msghdr *message, int flags);

/* Finishes a recvmsg with a datagram from the kernel. */
ssize_t softib_netlink_deliver(struct msghdr *message, int flags, const void *data, size_t length);

/* netlink_route.c */

bool softib_is_route_socket(int fd);

/* Whether data is a link, address or route query on a NETLINK_ROUTE socket. */
bool softib_is_route_query(int fd, const void *data, size_t length);
ssize_t softib_route_send(int fd, const struct msghdr *message, int flags);

/* Whether the reply to fd's last query lacks our interfaces. */
bool softib_route_reply_pending(int fd);
ssize_t softib_route_receive(int fd, struct msghdr *message, int flags);

/* explored.c: takes an address that a socket has been bound to. */
void softib_note_bound(const struct sockaddr *address);

#endif
