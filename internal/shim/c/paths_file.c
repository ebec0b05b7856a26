/* The wrappers of calls that take or give one path. */
#include "node.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "core.h"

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
REDIRECT(int, statvfs, AT_FDCWD, (const char *path, struct statvfs *out), (path, out))
EXPORT_ALIAS(statvfs64, statvfs);
REDIRECT(long, pathconf, AT_FDCWD, (const char *path, int name), (path, name))
REDIRECT(int, inotify_add_watch, AT_FDCWD, (int fd, const char *path, uint32_t mask), (fd, path, mask))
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

/* sysfs gives every attribute the size of a page, whatever it holds (sysfs_add_file_mode_ns). */
static void describe_attribute(struct stat *st)
{
	st->st_size = getpagesize();
	st->st_blocks = 0;
}

static void correct_attribute_stat(int fd, struct stat *st)
{
	int saved = errno;
	bool is_read_only = !(st->st_mode & (S_IWUSR | S_IXUSR));
	if (is_read_only && softib_is_in_tree(fd))
		describe_attribute(st);
	errno = saved;
}

void softib_correct_stat(int fd, struct stat *st)
{
	if (S_ISREG(st->st_mode))
		correct_attribute_stat(fd, st);
	if (!S_ISSOCK(st->st_mode))
		return;

	struct softib_file *file = softib_file(fd) ?: softib_adopt(fd);

	if (file && file->description.major) {
		st->st_mode = S_IFCHR | 0666;
		st->st_rdev = makedev(file->description.major, file->description.minor);
	} else if (file && !file->tag) {
		st->st_mode = S_IRUSR | S_IWUSR; /* an event file is an anonymous inode, which has no type */
	}
}

static int finish_stat(int result, const struct softib_place *place, struct stat *st)
{
	/* Only root can make a device node, so the tree holds a socket in its place. */
	if (result == 0 && place->device) {
		st->st_mode = S_IFCHR | 0666;
		st->st_rdev = place->device;
	}
	if (result == 0 && place->in_tree && S_ISREG(st->st_mode))
		describe_attribute(st);
	return result;
}

static bool names_descriptor(const char *path, int flags)
{
	MAY_BE_NULL(path);
	return (flags & AT_EMPTY_PATH) && (!path || !path[0]);
}

int softib_finish_stat_at(int result, int dirfd, const char *path, int flags, const struct softib_place *place, struct stat *st)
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
	return softib_finish_stat_at(REAL(fstatat)(dirfd, LOCATE(dirfd, path), st, flags), dirfd, path, flags, &place, st);
}
EXPORT_ALIAS(fstatat64, fstatat);

/* Programs built before glibc 2.33 call these three, which dlsym no longer finds. */
EXPORT int __fxstatat(int version, int dirfd, const char *path, struct stat *st, int flags)
{
	(void)version;
	struct softib_place place;
	int result = (int)syscall(SYS_newfstatat, dirfd, LOCATE(dirfd, path), st, flags);
	return softib_finish_stat_at(result, dirfd, path, flags, &place, st);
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

int softib_finish_statx(int result, int dirfd, const char *path, int flags, const struct softib_place *place, struct statx *out)
{
	if (result != 0)
		return result;
	struct stat st = {
		.st_mode = out->stx_mode,
		.st_rdev = makedev(out->stx_rdev_major, out->stx_rdev_minor),
		.st_size = (off_t)out->stx_size,
		.st_blocks = (blkcnt_t)out->stx_blocks,
	};
	softib_finish_stat_at(result, dirfd, path, flags, place, &st);
	out->stx_size = (uint64_t)st.st_size;
	out->stx_blocks = (uint64_t)st.st_blocks;
	out->stx_mode = (uint16_t)st.st_mode;
	out->stx_rdev_major = major(st.st_rdev);
	out->stx_rdev_minor = minor(st.st_rdev);
	return 0;
}

EXPORT int statx(int dirfd, const char *path, int flags, unsigned mask, struct statx *out)
{
	struct softib_place place;
	return softib_finish_statx(REAL(statx)(dirfd, LOCATE(dirfd, path), flags, mask, out), dirfd, path, flags, &place, out);
}

/* libc opens the file with a call of its own, which no wrapper sees, and so it cannot open a device. */
static const char *path_for_libc(const char *function, const char *path, int flags, struct softib_place *place)
{
	const char *real = softib_path_to_open(AT_FDCWD, path, flags, place);
	if (real && softib_opens_device(place, flags))
		softib_complain("%s cannot open %s, since libc makes that call past softib: use open", function, path);
	return real;
}

EXPORT int posix_spawn_file_actions_addopen(posix_spawn_file_actions_t *actions, int fd, const char *path, int flags, mode_t mode)
{
	struct softib_place place;
	int saved = errno;
	/* The child may be in another directory by then. */
	const char *real = path[0] == '/' ? path_for_libc("posix_spawn", path, flags, &place) : path;
	errno = saved;
	/* A path that is refused fails in the child, as one that the machine lacks. */
	return REAL(posix_spawn_file_actions_addopen)(actions, fd, real ?: path, flags, mode);
}

/* glibc has this from 2.29 on. */
EXPORT int posix_spawn_file_actions_addchdir_np(posix_spawn_file_actions_t *actions, const char *path)
{
	struct softib_place place;
	if (!REAL(posix_spawn_file_actions_addchdir_np))
		return ENOSYS;
	return REAL(posix_spawn_file_actions_addchdir_np)(actions, path[0] == '/' ? LOCATE(AT_FDCWD, path) : path);
}

static int flags_of_mode(const char *mode)
{
	return mode[0] == 'r' && !strchr(mode, '+') ? O_RDONLY : O_RDWR;
}

EXPORT FILE *fopen(const char *path, const char *mode)
{
	struct softib_place place;
	const char *real = path_for_libc("fopen", path, flags_of_mode(mode), &place);
	return real || !path ? REAL(fopen)(real, mode) : NULL;
}
EXPORT_ALIAS(fopen64, fopen);

EXPORT FILE *freopen(const char *path, const char *mode, FILE *stream)
{
	struct softib_place place;
	int saved = errno;
	const char *real = path_for_libc("freopen", path, flags_of_mode(mode), &place);
	if (!path) /* which asks for another mode on the same file */
		errno = saved;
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
