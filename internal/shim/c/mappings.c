/* mmap of one of the daemon's files. The daemon says where the range lies in a memfd, and the shim maps that. */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "sched_policy.h"

/* A sanitizer has to learn of the new mapping. It must not learn of the descriptor, which it would never see closed. */
static void *map_unseen_file(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	if (REAL(mmap) == GLIBC(mmap)) /* there is none */
		return (void *)syscall(SYS_mmap, address, length, protection, flags, fd, offset);

	void *range = REAL(mmap)(address, length, PROT_NONE, (flags & ~MAP_TYPE) | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (range == MAP_FAILED)
		return MAP_FAILED;
	flags = (flags & ~MAP_FIXED_NOREPLACE) | MAP_FIXED;
	if (syscall(SYS_mmap, range, length, protection, flags, fd, offset) != -1)
		return range;
	syscall(SYS_munmap, range, length);
	return MAP_FAILED;
}

/* Returns 0 if fd is not open. */
static ino_t inode_of(int fd)
{
	struct stat st;
	int saved = errno;
	bool is_open = syscall(SYS_fstat, fd, &st) == 0;

	errno = saved;
	return is_open ? st.st_ino : 0;
}

/* Returns the file's memfd, or -1. The program may have closed it unseen, and given its number to another file. */
static int kept_memfd(const struct softib_file *file)
{
	int memfd = file ? LOAD(file->memfd.fd) : -1;

	return memfd >= 0 && inode_of(memfd) == LOAD(file->memfd_inode) ? memfd : -1;
}

/* Takes over a memfd. Passing one costs more than the rest of a call, and a provider maps each of its queues. */
static void keep_memfd(int fd, uint64_t id, int memfd)
{
	int saved_errno = errno;
	sigset_t saved;

	softib_lock(&saved);

	struct softib_file *file = softib_file_unchecked(fd);

	if (file && file->description.file == id && kept_memfd(file) < 0) {
		if (softib_private_at(file->memfd.fd) == &file->memfd)
			softib_unbind(file->memfd.fd);
		STORE(file->memfd_inode, inode_of(memfd));
		softib_keep(&file->memfd, memfd); /* if this fails, the next reply brings it again */
	} else { /* another thread has closed the file, or was first */
		softib_close_all(&memfd, 1);
	}
	softib_unlock(&saved);
	errno = saved_errno;
}

void *softib_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	struct softib_file *file = softib_file_unchecked(fd);
	int kept = kept_memfd(file);
	struct softib_call call = { .request = { .op = SOFTIB_OP_MMAP, .value = offset, .address = kept >= 0, .length = length } };
	void *mapping = MAP_FAILED;
	sigset_t saved;

	softib_defer_signals(&saved);

	int64_t place = softib_call_and_wait(&call, fd, 0);

	if (place >= 0) {
		int memfd = kept >= 0 ? kept : call.fds[0];

		mapping = map_unseen_file(address, length, protection, flags, memfd, place);
		if (softib_sched_map_uars(file, memfd))
			softib_sched_note_uars();
		if (kept < 0)
			keep_memfd(fd, call.request.file, memfd);
	}
	softib_restore_signals(&saved);
	return mapping;
}
