/*
 * Finds the paths that belong to the node's tree, a real directory that the
 * daemon fills as it is visited. /sys/class/infiniband becomes
 * $SOFTIB_ROOT/sys/class/infiniband, and so on.
 */
#include "identity.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* The PCI domain of softib's adapters; pciDomain in internal/linux/sysfs. */
#define PCI_DOMAIN "51b0:"

/* The numbers of the character devices, as in internal/linux/machine. */
#define INFINIBAND_MAJOR "231:"
#define CONNECTION_MANAGER_NUMBER "10:58"

/* Returns what follows prefix in text, or NULL. */
static const char *after(const char *text, const char *prefix)
{
	size_t length = strlen(prefix);
	return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

static bool is_within(const char *path, const char *directory)
{
	const char *rest = after(path, directory);
	return rest && (*rest == '\0' || *rest == '/');
}

char *softib_strip_root(char *path)
{
	if (path && softib_has_node() && is_within(path, softib_root)) {
		const char *rest = path[softib_root_length] ? path + softib_root_length : "/";
		memmove(path, rest, strlen(rest) + 1);
	}
	return path;
}

static bool exists(const char *path)
{
	return syscall(SYS_faccessat, AT_FDCWD, path, F_OK) == 0;
}

/* The tree supplies the PCI drivers that the machine lacks, and the whole bus if the machine has none. */
static bool is_missing_from_pci_bus(const char *path)
{
	if (!is_within(path, "/sys/bus/pci"))
		return false;
	const char *driver = after(path, "/sys/bus/pci/drivers/");
	if (!driver)
		return !exists("/sys/bus/pci");
	char directory[SOFTIB_PATH_SIZE];
	snprintf(directory, sizeof(directory), "%.*s", (int)(driver - path + strcspn(driver, "/")), path);
	return !exists(directory);
}

static bool is_ours(const char *path)
{
	static const char *const directories[] = {
		"/dev/infiniband",
		"/sys/class/infiniband",
		"/sys/class/misc/rdma_cm",
		"/sys/dev/char/" CONNECTION_MANAGER_NUMBER,
		"/sys/devices/virtual/misc/rdma_cm",
	};
	static const char *const prefixes[] = {
		"/sys/class/infiniband_",
		"/sys/class/pci_bus/" PCI_DOMAIN,
		"/sys/bus/pci/devices/" PCI_DOMAIN,
		"/sys/dev/char/" INFINIBAND_MAJOR,
		"/sys/devices/pci" PCI_DOMAIN,
	};
	for (size_t i = 0; i < COUNT(directories); i++)
		if (is_within(path, directories[i]))
			return true;
	for (size_t i = 0; i < COUNT(prefixes); i++)
		if (after(path, prefixes[i]))
			return true;
	if (is_missing_from_pci_bus(path))
		return true;
	const char *name = after(path, "/sys/class/net/");
	return name && softib_interface_named(name, strcspn(name, "/"));
}

/* A cheap test that spares other programs' relative paths a system call. */
static bool mentions_ours(const char *path)
{
	if (strstr(path, "infiniband") || strstr(path, "rdma_cm") || strstr(path, PCI_DOMAIN) || strstr(path, "bus/pci"))
		return true;
	const char *name = strstr(path, "net/");
	name = name ? name + strlen("net/") : after(path, "./") ? path + 2 : path;
	return softib_interface_named(name, strcspn(name, "/"));
}

bool softib_directory_path(int dirfd, char path[SOFTIB_PATH_SIZE])
{
	if (dirfd == AT_FDCWD)
		return syscall(SYS_getcwd, path, SOFTIB_PATH_SIZE) > 0 && path[0] == '/';
	char link[40];
	snprintf(link, sizeof(link), "/proc/thread-self/fd/%d", dirfd);
	long length = syscall(SYS_readlinkat, AT_FDCWD, link, path, SOFTIB_PATH_SIZE);
	if (length <= 0 || length == SOFTIB_PATH_SIZE)
		return false;
	path[length] = '\0';
	return path[0] == '/';
}

/* Whether the program started in the tree, or has since been given a path into it. */
static enum visit { UNKNOWN, NEVER, VISITED } visit;

static bool has_visited(char scratch[SOFTIB_PATH_SIZE])
{
	enum visit seen = __atomic_load_n(&visit, __ATOMIC_RELAXED);
	if (seen == UNKNOWN) {
		enum visit found = softib_directory_path(AT_FDCWD, scratch) && is_within(scratch, softib_root) ? VISITED : NEVER;
		if (__atomic_compare_exchange_n(&visit, &seen, found, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
			seen = found;
	}
	return seen == VISITED;
}

bool softib_may_be_in_tree(void)
{
	char scratch[SOFTIB_PATH_SIZE];
	return softib_has_node() && has_visited(scratch);
}

bool softib_is_in_tree(int fd)
{
	char path[SOFTIB_PATH_SIZE];
	return softib_has_node() && has_visited(path) && softib_directory_path(fd, path) && is_within(path, softib_root);
}

/*
 * Appends path to the real directory in out. ".." is resolved here only until
 * the result is ours: from there on it may follow one of the tree's links.
 */
static bool append_path(char *out, size_t size, const char *path)
{
	size_t length = strcmp(out, "/") == 0 ? 0 : strlen(out);
	bool leading = true;
	out[length] = '\0';
	while (*(path += strspn(path, "/"))) {
		size_t name = strcspn(path, "/");
		bool dots = name <= 2 && strncmp(path, "..", name) == 0;
		if (dots && name == 2 && (leading || !is_ours(out))) {
			while (length > 0 && out[--length] != '/')
				;
		} else if (!dots || name == 2 || (path[name] == '\0' && is_ours(out))) {
			if (length + name + 3 > size)
				return false;
			out[length++] = '/';
			memcpy(out + length, path, name);
			length += name;
			leading = false;
		}
		out[length] = '\0';
		path += name;
	}
	if (length == 0 || path[-1] == '/')
		strcpy(out + length, "/");
	return true;
}

static void refresh(const char *path, struct softib_place *place)
{
	struct {
		uint32_t major, minor;
	} device;
	ssize_t length = softib_query(path, strlen(path), &device, sizeof(device));
	place->unreadable = length < 0 && errno == ENODATA;
	bool as_directory = path[strlen(path) - 1] == '/' || path[strlen(path) - 1] == '.';
	if (length == sizeof(device) && !as_directory)
		place->device = makedev(device.major, device.minor);
	if (place->device && after(path, "/dev/infiniband/uverbs"))
		softib_saw_verbs_device();
}

static const char *locate(int dirfd, const char *path, struct softib_place *place)
{
	char *out = place->buffer;
	bool from_tree = false;
	if (path[0] == '/') {
		const char *top = path + strspn(path, "/");
		if (!after(top, "sys/") && !after(top, "dev/"))
			return softib_identity_path(path, out) ?: path;
		out[0] = '\0';
	} else {
		if ((!has_visited(out) && !mentions_ours(path)) || !softib_directory_path(dirfd, out))
			return path;
		from_tree = is_within(out, softib_root);
		softib_strip_root(out);
	}
	if (!append_path(out, sizeof(place->buffer) - softib_root_length, path))
		return path;
	if (!is_ours(out))
		return from_tree ? out : path;

	__atomic_store_n(&visit, VISITED, __ATOMIC_RELAXED);
	place->in_tree = true;
	refresh(out, place);
	memmove(out + softib_root_length, out, strlen(out) + 1);
	return memcpy(out, softib_root, softib_root_length);
}

const char *softib_locate(int dirfd, const char *path, struct softib_place *place)
{
	place->in_tree = place->unreadable = false;
	place->device = 0;
	MAY_BE_NULL(path);
	if (!path || !path[0] || !softib_has_node())
		return path;
	int saved = errno;
	path = locate(dirfd, path, place);
	errno = saved;
	return path;
}

const char *softib_path_to_open(int dirfd, const char *path, int flags, struct softib_place *place)
{
	MAY_BE_NULL(path);
	if (!path) {
		errno = EFAULT;
		return NULL;
	}
	const char *real = softib_locate(dirfd, path, place);
	if (place->device)
		return real;
	if (place->in_tree && ((flags & O_ACCMODE) != O_RDONLY || (flags & (O_CREAT | O_TRUNC)))) {
		errno = EACCES;
		return NULL;
	}
	/* Linux fails the read instead, which a real file cannot do. */
	if (place->unreadable && !(flags & O_PATH)) {
		errno = EINVAL;
		return NULL;
	}
	return real;
}

int softib_open_tree_directory(const char *path)
{
	struct softib_place place = { .device = 0 };
	refresh(path, &place);
	snprintf(place.buffer, sizeof(place.buffer), "%s%s", softib_root, path);
	return (int)syscall(SYS_openat, AT_FDCWD, place.buffer, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}
