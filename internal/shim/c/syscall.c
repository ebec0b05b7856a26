/*
 * libc's syscall function, which programs use for the calls that libc lacks or once lacked. Some libraries
 * make their own open or stat of it, so a path goes from here to the kernel, and never back into libc.
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "credentials.h"
#include "identity.h"
#include "watch.h"
#include "pin.h"

/* Headers from before Linux 5.8 lack these, which have the same number everywhere. */
#ifndef SYS_openat2
#define SYS_openat2 437
#endif
#ifndef SYS_faccessat2
#define SYS_faccessat2 439
#endif

static long pass_on(long number, const long args[6])
{
	return syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
}

/* The path is args[at]. For the calls that end in "at", the directory comes before it. */
static long pass_on_located(long number, long args[6], int dirfd, int at, struct softib_place *place)
{
	args[at] = (long)softib_locate(dirfd, (const char *)args[at], place);
	return pass_on(number, args);
}

static long look_up(long number, long args[6], int dirfd, int at)
{
	struct softib_place place;

	return pass_on_located(number, args, dirfd, at, &place);
}

static long open_path(long number, long args[6], int dirfd, int at, int flags)
{
	struct softib_place place;
	const char *path = softib_path_to_open(dirfd, (const char *)args[at], flags, &place);

	if (!path)
		return -1;
	if (softib_opens_device(&place, flags))
		return softib_open_device(&place, flags);
	args[at] = (long)path;
	return pass_on(number, args);
}

static long stat_path(int dirfd, const char *path, struct stat *st, int flags)
{
	struct softib_place place;
	long result = syscall(SYS_newfstatat, dirfd, softib_locate(dirfd, path, &place), st, flags);

	return softib_finish_stat_at(result, dirfd, path, flags, &place, st);
}

static long statx_path(long args[6])
{
	struct softib_place place;
	const char *path = (const char *)args[1];
	long result = pass_on_located(SYS_statx, args, args[0], 1, &place);

	return softib_finish_statx(result, args[0], path, args[2], &place, (struct statx *)args[4]);
}

static long use_descriptor(long number, const long args[6])
{
	int fd = args[0];

	if (!softib_file_or_adopted(fd))
		return pass_on(number, args);
	if (number == SYS_read)
		return softib_read(fd, (void *)args[1], args[2], 0);
	if (number == SYS_write)
		return softib_write(fd, (const void *)args[1], args[2], 0);
	return softib_is_generic_ioctl(args[1]) ? pass_on(number, args) : softib_ioctl(fd, args[1], (void *)args[2], 0);
}

static long dispatch(long number, long args[6])
{
	long result;

	switch (number) {
#ifdef SYS_open /* arm64 has only the calls that end in "at" */
	case SYS_open:
		return open_path(number, args, AT_FDCWD, 0, args[1]);
	case SYS_stat:
	case SYS_lstat:
		return stat_path(AT_FDCWD, (const char *)args[0], (struct stat *)args[1], number == SYS_lstat ? AT_SYMLINK_NOFOLLOW : 0);
	case SYS_access:
	case SYS_readlink:
#endif
	case SYS_statfs:
	case SYS_chdir:
		return look_up(number, args, AT_FDCWD, 0);
	case SYS_inotify_add_watch:
		return look_up(number, args, AT_FDCWD, 1);
	case SYS_faccessat:
	case SYS_faccessat2:
	case SYS_readlinkat:
		return look_up(number, args, args[0], 1);
	case SYS_openat:
		return open_path(number, args, args[0], 1, args[2]);
	case SYS_openat2: /* struct open_how starts with the flags */
		return args[2] ? open_path(number, args, args[0], 1, *(const uint64_t *)args[2]) : pass_on(number, args);
	case SYS_newfstatat:
		return stat_path(args[0], (const char *)args[1], (struct stat *)args[2], args[3]);
	case SYS_statx:
		return statx_path(args);
	case SYS_fstat:
		result = pass_on(number, args);
		if (result == 0)
			softib_correct_stat(args[0], (struct stat *)args[1]);
		return result;
	case SYS_uname:
		return softib_finish_uname(pass_on(number, args), (struct utsname *)args[0]);
	case SYS_getdents64:
		return softib_read_entries(args[0], (void *)args[1], (unsigned)args[2]);
	case SYS_ioctl:
		softib_note_ioctl(args[1], (const void *)args[2]);
		return use_descriptor(number, args);
	case SYS_read:
	case SYS_write:
		return use_descriptor(number, args);
	case SYS_mmap:
		if (!softib_maps_our_file(args[3], args[4]))
			return softib_watch_syscall(number, args);
		return (long)softib_mmap((void *)args[0], args[1], args[2], args[3], args[4], args[5]);
	case SYS_munmap:
	case SYS_mremap:
	case SYS_madvise:
	case SYS_shmdt:
	case SYS_ftruncate:
	case SYS_fallocate:
		return softib_watch_syscall(number, args);
	case SYS_prctl:
		result = pass_on(number, args);
		if (result == 0)
			softib_note_prctl(args[0], args[1]);
		return result;
	case SYS_setuid:
	case SYS_setgid:
	case SYS_setreuid:
	case SYS_setregid:
	case SYS_setresuid:
	case SYS_setresgid:
	case SYS_setfsuid:
	case SYS_setfsgid:
	case SYS_setgroups:
	case SYS_capset:
		return softib_syscall_watching_credentials(number, args);
	case SYS_unshare:
	case SYS_setns:
		return softib_change_namespaces(number, args);
	default:
		return pass_on(number, args);
	}
}

/* Like libc's own, it takes six arguments whatever the caller gave. */
EXPORT long softib_syscall_wrapper(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");

long softib_syscall_wrapper(long number, long a, long b, long c, long d, long e, long f)
{
	return dispatch(number, (long[6]){ a, b, c, d, e, f });
}
