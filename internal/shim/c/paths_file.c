/* The wrappers of calls that take or give one path. */
#include "node.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#define LOCATE(dirfd, path) softib_locate(dirfd, path, &place)

/* A wrapper that has nothing to do but to replace its parameter named path. */
#define REDIRECT(type, function, dirfd, parameters, arguments) \
	EXPORT type function parameters                        \
	{                                                      \
		struct softib_place place;                     \
		path = LOCATE(dirfd, path);                    \
		return REAL(function) arguments;               \
	}

/* Fortified programs call these. */
ssize_t __readlink_chk(const char *path, char *out, size_t size, size_t room);
ssize_t __readlinkat_chk(int dirfd, const char *path, char *out, size_t size, size_t room);
char *__realpath_chk(const char *path, char *out, size_t room);
char *__getcwd_chk(char *out, size_t size, size_t room);

REDIRECT(int, access, AT_FDCWD, (const char *path, int mode), (path, mode))
REDIRECT(int, eaccess, AT_FDCWD, (const char *path, int mode), (path, mode))
REDIRECT(int, euidaccess, AT_FDCWD, (const char *path, int mode), (path, mode))
REDIRECT(int, faccessat, dirfd, (int dirfd, const char *path, int mode, int flags), (dirfd, path, mode, flags))
REDIRECT(int, chdir, AT_FDCWD, (const char *path), (path))
REDIRECT(int, statfs, AT_FDCWD, (const char *path, struct statfs *out), (path, out))
EXPORT_ALIAS(statfs64, statfs);
REDIRECT(ssize_t, readlink, AT_FDCWD, (const char *path, char *out, size_t size), (path, out, size))
REDIRECT(ssize_t, readlinkat, dirfd, (int dirfd, const char *path, char *out, size_t size), (dirfd, path, out, size))
REDIRECT(ssize_t, __readlink_chk, AT_FDCWD, (const char *path, char *out, size_t size, size_t room),
	 (path, out, size, room))
REDIRECT(ssize_t, __readlinkat_chk, dirfd, (int dirfd, const char *path, char *out, size_t size, size_t room),
	 (dirfd, path, out, size, room))
REDIRECT(ssize_t, getxattr, AT_FDCWD, (const char *path, const char *name, void *out, size_t size),
	 (path, name, out, size))
REDIRECT(ssize_t, lgetxattr, AT_FDCWD, (const char *path, const char *name, void *out, size_t size),
	 (path, name, out, size))
REDIRECT(ssize_t, listxattr, AT_FDCWD, (const char *path, char *out, size_t size), (path, out, size))
REDIRECT(ssize_t, llistxattr, AT_FDCWD, (const char *path, char *out, size_t size), (path, out, size))

/* Only root can make a device node, so the tree holds a socket in its place. */
static int finish_stat(int result, const struct softib_place *place, struct stat *st)
{
	if (result == 0 && place->device) {
		st->st_mode = S_IFCHR | 0666;
		st->st_rdev = place->device;
	}
	return result;
}

static bool names_descriptor(const char *path, int flags)
{
	__asm__("" : "+r"(path)); /* it may be null, whatever libc's headers say */
	return (flags & AT_EMPTY_PATH) && (!path || !path[0]);
}

static int finish_stat_at(int result, int dirfd, const char *path, int flags, const struct softib_place *place,
			  struct stat *st)
{
	if (result == 0 && names_descriptor(path, flags))
		softib_correct_stat(dirfd, st);
	return finish_stat(result, place, st);
}

EXPORT int stat(const char *path, struct stat *st)
{
	struct softib_place place;
	return finish_stat(REAL(stat)(LOCATE(AT_FDCWD, path), st), &place, st);
}
EXPORT_ALIAS(stat64, stat);

EXPORT int lstat(const char *path, struct stat *st)
{
	struct softib_place place;
	return finish_stat(REAL(lstat)(LOCATE(AT_FDCWD, path), st), &place, st);
}
EXPORT_ALIAS(lstat64, lstat);

EXPORT int fstatat(int dirfd, const char *path, struct stat *st, int flags)
{
	struct softib_place place;
	return finish_stat_at(REAL(fstatat)(dirfd, LOCATE(dirfd, path), st, flags), dirfd, path, flags, &place, st);
}
EXPORT_ALIAS(fstatat64, fstatat);

/* Programs built before glibc 2.33 call these three, which dlsym no longer finds. */
EXPORT int __fxstatat(int version, int dirfd, const char *path, struct stat *st, int flags)
{
	(void)version;
	struct softib_place place;
	int result = (int)syscall(SYS_newfstatat, dirfd, LOCATE(dirfd, path), st, flags);
	return finish_stat_at(result, dirfd, path, flags, &place, st);
}
EXPORT_ALIAS(__fxstatat64, __fxstatat);

EXPORT int __xstat(int version, const char *path, struct stat *st)
{
	return __fxstatat(version, AT_FDCWD, path, st, 0);
}
EXPORT_ALIAS(__xstat64, __xstat);

EXPORT int __lxstat(int version, const char *path, struct stat *st)
{
	return __fxstatat(version, AT_FDCWD, path, st, AT_SYMLINK_NOFOLLOW);
}
EXPORT_ALIAS(__lxstat64, __lxstat);

EXPORT int statx(int dirfd, const char *path, int flags, unsigned mask, struct statx *out)
{
	struct softib_place place;
	int result = REAL(statx)(dirfd, LOCATE(dirfd, path), flags, mask, out);
	if (result != 0)
		return result;
	struct stat st = { .st_mode = out->stx_mode, .st_rdev = makedev(out->stx_rdev_major, out->stx_rdev_minor) };
	finish_stat_at(result, dirfd, path, flags, &place, &st);
	out->stx_mode = (uint16_t)st.st_mode;
	out->stx_rdev_major = major(st.st_rdev);
	out->stx_rdev_minor = minor(st.st_rdev);
	return 0;
}

static int flags_of_mode(const char *mode)
{
	return mode[0] == 'r' && !strchr(mode, '+') ? O_RDONLY : O_RDWR;
}

EXPORT FILE *fopen(const char *path, const char *mode)
{
	char buffer[SOFTIB_PATH_SIZE];
	const char *real = softib_path_to_open(AT_FDCWD, path, flags_of_mode(mode), buffer);
	return real || !path ? REAL(fopen)(real, mode) : NULL;
}
EXPORT_ALIAS(fopen64, fopen);

EXPORT FILE *freopen(const char *path, const char *mode, FILE *stream)
{
	char buffer[SOFTIB_PATH_SIZE];
	const char *real = softib_path_to_open(AT_FDCWD, path, flags_of_mode(mode), buffer);
	return real || !path ? REAL(freopen)(real, mode, stream) : NULL;
}
EXPORT_ALIAS(freopen64, freopen);

EXPORT char *canonicalize_file_name(const char *path)
{
	struct softib_place place;
	return softib_strip_root(REAL(canonicalize_file_name)(LOCATE(AT_FDCWD, path)));
}

EXPORT char *realpath(const char *path, char *out)
{
	struct softib_place place;
	path = LOCATE(AT_FDCWD, path);
	/* Before glibc 2.36, dlsym finds the old realpath, which refuses to allocate. */
	return softib_strip_root(out ? REAL(realpath)(path, out) : REAL(canonicalize_file_name)(path));
}

EXPORT char *__realpath_chk(const char *path, char *out, size_t room)
{
	struct softib_place place;
	return softib_strip_root(REAL(__realpath_chk)(LOCATE(AT_FDCWD, path), out, room));
}

EXPORT char *getcwd(char *out, size_t size)
{
	return softib_strip_root(REAL(getcwd)(out, size));
}

EXPORT char *__getcwd_chk(char *out, size_t size, size_t room)
{
	return softib_strip_root(REAL(__getcwd_chk)(out, size, room));
}

EXPORT char *get_current_dir_name(void)
{
	return softib_strip_root(REAL(get_current_dir_name)());
}
