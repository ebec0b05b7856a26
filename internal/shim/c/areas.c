#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "areas.h"

/* The most that is taken for the guard below a thread's stack. */
#define MAX_GUARD (1 << 20)

static bool parse_area(const char *line, const struct softib_area *below, struct softib_area *area)
{
	uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
	char rights[5];
	int name = 0;

	if (sscanf(line, "%lx-%lx %4s %lx %*x:%*x %lu %n", &area->start, &area->end, rights, &area->offset, &area->inode, &name) < 5)
		return false;
	area->protection = (rights[0] == 'r' ? PROT_READ : 0) | (rights[1] == 'w' ? PROT_WRITE : 0) | (rights[2] == 'x' ? PROT_EXEC : 0);
	area->shared = rights[3] == 's';
	area->moved = strcmp(line + name, "/memfd:" SOFTIB_MOVED_NAME " (deleted)") == 0;

	bool guarded = below->end == area->start && below->protection == PROT_NONE && below->end - below->start <= MAX_GUARD;
	bool stack = guarded || (area->start <= frame && frame < area->end);

	area->anonymous = !area->inode && !area->shared && !stack && (!line[name] || strcmp(line + name, "[heap]") == 0);
	return true;
}

bool softib_each_area(uintptr_t start, uintptr_t end, void (*visit)(const struct softib_area *, void *), void *arg)
{
	int fd = syscall(SYS_openat, AT_FDCWD, "/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
	struct softib_area below = { 0 }, area;
	char text[1024], line[128];
	size_t used = 0;
	ssize_t count = -1;

	while (fd >= 0 && below.end < end && (count = syscall(SYS_read, fd, text, sizeof(text))) > 0)
		for (ssize_t i = 0; i < count; i++) {
			if (text[i] != '\n') {
				if (used < sizeof(line) - 1)
					line[used++] = text[i];
				continue;
			}
			line[used] = 0;
			used = 0;
			if (!parse_area(line, &below, &area))
				continue;

			/* A mapping that visit has merged with the next is listed again. */
			uintptr_t from = below.end > start ? below.end : start;

			below = area;
			if (area.start < from) {
				area.offset += from - area.start;
				area.start = from;
			}
			if (area.end > end)
				area.end = end;
			if (area.start < area.end)
				visit(&area, arg);
		}
	if (fd >= 0)
		softib_close_all(&fd, 1);
	return count >= 0;
}

static bool is_only_thread(void)
{
	struct stat tasks;

	return syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0 && tasks.st_nlink == 3;
}

/* Only the privileged kind of userfaultfd will do: with the other, a thread's system call would fail with EFAULT. */
bool softib_freeze(uintptr_t start, size_t length, bool anonymous, int *handle)
{
	struct uffdio_api api = { .api = UFFD_API };
	struct uffdio_register watch = {
		.range = { start, length },
		.mode = UFFDIO_REGISTER_MODE_WP | (anonymous ? UFFDIO_REGISTER_MODE_MISSING : 0),
	};
	struct uffdio_writeprotect protect = { .range = watch.range, .mode = UFFDIO_WRITEPROTECT_MODE_WP };

	*handle = -1;
	if (is_only_thread())
		return true;
	*handle = syscall(SYS_userfaultfd, O_CLOEXEC);
	if (*handle >= 0 && syscall(SYS_ioctl, *handle, UFFDIO_API, &api) == 0 &&
	    syscall(SYS_ioctl, *handle, UFFDIO_REGISTER, &watch) == 0 && syscall(SYS_ioctl, *handle, UFFDIO_WRITEPROTECT, &protect) == 0)
		return true;
	softib_thaw(*handle);
	return false;
}

void softib_thaw(int handle)
{
	if (handle >= 0)
		softib_close_all(&handle, 1);
}
