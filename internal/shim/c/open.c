/* The wrappers of open, in all of libc's spellings. */
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

#include "node.h"
#include "watch.h"

#define DEVICE_DIRECTORY "/dev/infiniband/"

/* The mmap that providers call: ours, unless a library comes before us. */
__typeof__(mmap) providers_mmap;
__asm__(".symver providers_mmap, mmap@" LIBC_VERSION);

static int open_device(const char *path, int flags)
{
	if (strstr(path, "uverbs"))
		softib_probe_mmap(providers_mmap);
	return softib_open(path, flags, 0);
}

bool softib_opens_device(const struct softib_place *place, int flags)
{
	return place->device && !(flags & (O_PATH | O_DIRECTORY));
}

int softib_open_device(struct softib_place *place, int flags)
{
	return open_device(softib_strip_root(place->buffer), flags);
}

/* The usual way to a device needs no look at the node's tree. */
static bool is_plain_device_path(const char *path)
{
	const size_t prefix = strlen(DEVICE_DIRECTORY);

	MAY_BE_NULL(path);
	return path && strncmp(path, DEVICE_DIRECTORY, prefix) == 0 && path[prefix] && path[prefix] != '.' && !strchr(path + prefix, '/');
}

static bool needs_mode(int flags)
{
	return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
}

static int open_path(int dirfd, const char *path, int flags, mode_t mode)
{
	struct softib_place place;

	if (is_plain_device_path(path) && !(flags & (O_PATH | O_DIRECTORY)))
		return open_device(path, flags);
	path = softib_path_to_open(dirfd, path, flags, &place);
	if (!path)
		return -1;
	if (softib_opens_device(&place, flags))
		return softib_open_device(&place, flags);

	struct softib_file_loss loss;
	bool empties = flags & O_TRUNC && !(flags & O_PATH) && softib_before_file_loss(&loss, dirfd, path, 0);
	int fd = dirfd == AT_FDCWD ? REAL(open)(path, flags, mode) : REAL(openat)(dirfd, path, flags, mode);

	if (empties && fd >= 0)
		softib_lose_from_file(&loss, "open with O_TRUNC");
	return fd;
}

EXPORT int open(const char *path, int flags, ...)
{
	va_list list;

	va_start(list, flags);
	mode_t mode = needs_mode(flags) ? va_arg(list, mode_t) : 0;
	va_end(list);
	return open_path(AT_FDCWD, path, flags, mode);
}
EXPORT_ALIAS(open64, open);

EXPORT int openat(int dirfd, const char *path, int flags, ...)
{
	va_list list;

	va_start(list, flags);
	mode_t mode = needs_mode(flags) ? va_arg(list, mode_t) : 0;
	va_end(list);
	return open_path(dirfd, path, flags, mode);
}
EXPORT_ALIAS(openat64, openat);

/* The fortified forms leave it to libc to abort when a mode is missing. */

EXPORT int __open_2(const char *path, int flags)
{
	return needs_mode(flags) ? REAL(__open_2)(path, flags) : open_path(AT_FDCWD, path, flags, 0);
}
EXPORT_ALIAS(__open64_2, __open_2);

EXPORT int __openat_2(int dirfd, const char *path, int flags)
{
	return needs_mode(flags) ? REAL(__openat_2)(dirfd, path, flags) : open_path(dirfd, path, flags, 0);
}
EXPORT_ALIAS(__openat64_2, __openat_2);
