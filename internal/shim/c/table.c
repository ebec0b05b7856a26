/* Which descriptors are the daemon's files, and which are the shim's own. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core.h"

#define ROW 4096
#define ROWS 4096
#define FILES_AT_ONCE 256

/* An entry is 0, a struct softib_file, or a struct softib_private with this bit. */
#define PRIVATE ((uintptr_t)1)

static uintptr_t *rows[ROWS];
static unsigned rows_used;
static struct softib_file *free_files;

static uintptr_t entry(int fd)
{
	uintptr_t *row = (unsigned)fd < ROW * ROWS ? LOAD(rows[fd / ROW]) : NULL;

	return row ? LOAD(row[fd % ROW]) : 0;
}

/* Not malloc: we may be inside the allocator or a signal handler. */
static void *map_zeros(void *at, size_t size)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0);
	void *memory = (void *)syscall(SYS_mmap, at, size, PROT_READ | PROT_WRITE, flags, -1, 0L);

	return memory == MAP_FAILED ? NULL : memory;
}

static int set_entry(int fd, uintptr_t value)
{
	unsigned index = (unsigned)fd / ROW;

	if (index >= ROWS)
		return softib_fail(EMFILE);
	if (!rows[index])
		STORE(rows[index], map_zeros(NULL, ROW * sizeof(uintptr_t)));
	if (!rows[index])
		return -1;
	if (index >= rows_used)
		STORE(rows_used, index + 1);
	STORE(rows[index][fd % ROW], value);
	return 0;
}

struct softib_file *softib_file_unchecked(int fd)
{
	uintptr_t value = entry(fd);

	return value & PRIVATE ? NULL : (struct softib_file *)value;
}

struct softib_private *softib_private_at(int fd)
{
	uintptr_t value = entry(fd);

	return value & PRIVATE ? (struct softib_private *)(value - PRIVATE) : NULL;
}

int softib_next_known(unsigned first, unsigned last)
{
	for (unsigned fd = first; fd <= last && fd / ROW < LOAD(rows_used); fd++)
		if (entry(fd))
			return fd;
	return -1;
}

int softib_find(uint64_t id)
{
	for (int fd = -1; (fd = softib_next_known(fd + 1, UINT_MAX)) >= 0;) {
		struct softib_file *file = softib_file_unchecked(fd);

		if (file && file->description.file == id)
			return fd;
	}
	return -1;
}

static struct softib_file *new_file(void)
{
	if (!free_files) {
		struct softib_file *files = map_zeros(NULL, FILES_AT_ONCE * sizeof(*files));

		if (!files)
			return NULL;
		for (int i = 0; i < FILES_AT_ONCE - 1; i++)
			files[i].next_free = &files[i + 1];
		free_files = files;
	}

	struct softib_file *file = free_files;

	free_files = file->next_free;
	file->wake.fd = -1;
	file->memfd.fd = -1;
	return file;
}

static void free_file(struct softib_file *file)
{
	if (file->page) {
		STORE(file->page, NULL);
		map_zeros(file->range, sizeof(struct softib_page));
	}
	if (file->uars) {
		STORE(file->uars, NULL);
		map_zeros(file->uar_range, SOFTIB_UAR_WINDOW);
	}
	softib_drop(&file->wake);
	softib_drop(&file->memfd);
	file->next_free = free_files;
	free_files = file;
}

int softib_bind(int fd, struct softib_file *file)
{
	softib_unbind(fd);
	if (set_entry(fd, (uintptr_t)file) < 0)
		return -1;
	file->descriptors++;
	return 0;
}

uint64_t softib_unbind(int fd)
{
	struct softib_file *file = softib_file_unchecked(fd);
	struct softib_private *own = softib_private_at(fd);

	if (own) /* closed behind our back, and now the number has been reused */
		STORE(own->fd, -1);
	if (file || own)
		set_entry(fd, 0);
	if (!file)
		return 0;
	file->descriptors--;
	if (file->descriptors > 0)
		return 0;
	free_file(file);
	return file->description.file;
}

uint64_t softib_forget(int fd)
{
	sigset_t saved;

	if (!softib_file_unchecked(fd) || softib_in_unannounced_child())
		return 0;
	softib_lock(&saved);
	uint64_t closed = softib_unbind(fd);
	softib_unlock(&saved);
	return closed;
}

struct softib_file *softib_file(int fd)
{
	struct softib_file *file = softib_file_unchecked(fd);
	int saved = errno;
	struct stat st;

	/* fclose and raw system calls close descriptors without our knowing. */
	if (!file || (syscall(SYS_fstat, fd, &st) == 0 && S_ISSOCK(st.st_mode) && st.st_ino == file->inode))
		return file;
	softib_forget(fd);
	errno = saved;
	return NULL;
}

int softib_tag(const struct softib_file *file)
{
	return file->tag;
}

static int map_page(struct softib_file *file, int memfd)
{
	void *page = softib_map_shared(file->range, sizeof(struct softib_page), PROT_READ | PROT_WRITE, memfd);

	if (!page)
		return -1;
	file->range = page;
	STORE(file->page, page);
	return 0;
}

/* Returns a copy of fd above those that programs use, or failing that, anywhere but 0 to 2. */
static int copy_high(int fd)
{
	struct rlimit limit = { 0, 0 };

	getrlimit(RLIMIT_NOFILE, &limit);

	int floor = limit.rlim_cur >= 2 * FD_SETSIZE ? FD_SETSIZE : limit.rlim_cur / 4 * 3;
	int copy = syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, floor);

	return copy >= 0 ? copy : syscall(SYS_fcntl, fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

static int keep_copy(struct softib_private *own, int fd)
{
	int copy = copy_high(fd);

	if (copy < 0)
		return -1;
	softib_unbind(copy);
	if (set_entry(copy, (uintptr_t)own + PRIVATE) < 0) {
		softib_close_all(&copy, 1);
		return -1;
	}
	STORE(own->fd, copy);
	return 0;
}

int softib_install(const int *fds, int count, const struct softib_description *description, int tag, uint64_t opener)
{
	struct softib_file *file = new_file();
	struct stat st;
	bool ok = file && syscall(SYS_fstat, fds[0], &st) == 0;

	if (ok) {
		file->description = *description;
		file->liveness_futex = softib_liveness_futex;
		file->opener = opener;
		file->inode = st.st_ino;
		file->tag = tag;
		file->user = 0;
	}
	ok = ok && (count < 2 || map_page(file, fds[1]) == 0);
	ok = ok && (count < 3 || keep_copy(&file->wake, fds[2]) == 0);
	ok = ok && softib_bind(fds[0], file) == 0;
	softib_close_all(fds + 1, count - 1);
	if (ok)
		return fds[0];
	if (file)
		free_file(file);
	softib_close_all(fds, 1);
	return -1;
}

int softib_keep(struct softib_private *own, int fd)
{
	int result = keep_copy(own, fd);

	softib_close_all(&fd, 1);
	return result;
}

int softib_move(struct softib_private *own)
{
	int old = own->fd;

	if (keep_copy(own, old) < 0)
		return -1;
	set_entry(old, 0);
	softib_close_all(&old, 1);
	return 0;
}

void softib_drop(struct softib_private *own)
{
	int fd = own->fd;

	if (softib_private_at(fd) == own) {
		set_entry(fd, 0);
		softib_close_all(&fd, 1);
	}
	STORE(own->fd, -1);
}
