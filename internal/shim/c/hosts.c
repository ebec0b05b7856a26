/* Reads the fabric's hosts file, whose lines are "ADDRESS HOSTNAME[ ALIAS...]" with single spaces. */
#include "identity.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/syscall.h>

typedef bool matcher(const struct softib_host *host, const void *key);

static bool parse_line(const char *line, size_t length, struct softib_host *host)
{
	char address[INET_ADDRSTRLEN] = "";
	const char *space = memchr(line, ' ', length < sizeof(address) ? length : sizeof(address));
	size_t names_length = space ? (size_t)(line + length - space - 1) : 0;

	if (names_length == 0 || names_length + 2 > sizeof(host->names))
		return false;
	memcpy(address, line, space - line);
	for (size_t i = 0; i < names_length; i++)
		host->names[i] = space[1 + i] == ' ' ? '\0' : space[1 + i];
	host->names[names_length] = host->names[names_length + 1] = '\0';
	return inet_pton(AF_INET, address, &host->address) == 1;
}

/* Finds the first line from an offset on that matches, and leaves the offset after it. */
static bool search(size_t *offset, matcher *matches, const void *key, struct softib_host *host)
{
	char buffer[SOFTIB_PATH_SIZE];
	const char *path = softib_hosts_path(buffer);

	if (!path)
		return false;

	int saved = errno, fd = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	long size = fd < 0 ? 0 : syscall(SYS_lseek, fd, 0L, SEEK_END);
	const char *text = size > 0 ? (void *)syscall(SYS_mmap, NULL, size, PROT_READ, MAP_PRIVATE, fd, 0L) : MAP_FAILED;
	bool found = false;

	while (text != MAP_FAILED && !found && *offset < (size_t)size) {
		const char *line = text + *offset, *end = memchr(line, '\n', size - *offset) ?: text + size;

		*offset += end - line + 1;
		found = parse_line(line, end - line, host) && matches(host, key);
	}
	if (text != MAP_FAILED)
		syscall(SYS_munmap, text, size);
	if (fd >= 0)
		syscall(SYS_close, fd);
	errno = saved;
	return found;
}

/* Case and a final dot make no difference, as in the DNS. */
static bool has_name(const struct softib_host *host, const void *key)
{
	const char *wanted = key;
	size_t length = strlen(wanted);

	if (length > 0 && wanted[length - 1] == '.')
		length--;
	for (const char *name = host->names; *name; name += strlen(name) + 1)
		if (strlen(name) == length && strncasecmp(name, wanted, length) == 0)
			return true;
	return false;
}

static bool has_address(const struct softib_host *host, const void *key)
{
	return memcmp(&host->address, key, sizeof(host->address)) == 0;
}

static bool is_any(const struct softib_host *host, const void *key)
{
	(void)host;
	(void)key;
	return true;
}

bool softib_host_named(const char *name, struct softib_host *host)
{
	return name && search(&(size_t){ 0 }, has_name, name, host);
}

bool softib_host_at(int family, const void *address, struct softib_host *host)
{
	struct in6_addr v6;

	if (family == AF_INET6) {
		memcpy(&v6, address, sizeof(v6));
		if (!IN6_IS_ADDR_V4MAPPED(&v6))
			return false;
		address = &v6.s6_addr32[3];
	} else if (family != AF_INET) {
		return false;
	}
	return search(&(size_t){ 0 }, has_address, address, host);
}

bool softib_next_host(size_t *offset, struct softib_host *host)
{
	return search(offset, is_any, NULL, host);
}
