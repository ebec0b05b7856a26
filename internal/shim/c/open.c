/* The wrappers of open, in all of libc's spellings. */
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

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

static bool needs_mode(int flags)
{
	return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
}

static int open_path(int dirfd, const char *path, int flags, mode_t mode)
{
	const size_t prefix = strlen(DEVICE_DIRECTORY);
	char buffer[SOFTIB_PATH_SIZE];

	/* libc declares that paths are never null, but gives EFAULT for one. */
	__asm__("" : "+r"(path));
	if (!path)
		return softib_fail(EFAULT);
	if (strncmp(path, DEVICE_DIRECTORY, prefix) == 0 && path[prefix] && path[prefix] != '.' &&
	    !(flags & (O_PATH | O_DIRECTORY)))
		return open_device(path, flags);
	path = softib_path_to_open(dirfd, path, flags, buffer);
	if (!path)
		return -1;
	return dirfd == AT_FDCWD ? REAL(open)(path, flags, mode) : REAL(openat)(dirfd, path, flags, mode);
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
