/* The system calls on the daemon's files: open, read, write and ioctl. */
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>

#include "credentials.h"
#include "pin.h"
#include "sanitizer.h"

#define OPEN_RETRY_NANOSECONDS 20000000

static int install(const struct softib_call *call, int tag)
{
	sigset_t saved;

	softib_lock(&saved);
	int fd = softib_install(call->fds, call->fd_count, &call->reply.installed, tag, softib_current_credentials());
	softib_unlock(&saved);
	return fd;
}

/* A peek has read's behaviour under O_NONBLOCK, signals and cancellation. It also returns when the daemon has gone. */
static int await_readable(int fd, int msg_flags)
{
	char token;

	softib_note_waiting(softib_file_unchecked(fd));
	return REAL(recv)(fd, &token, 1, MSG_PEEK | (msg_flags & MSG_DONTWAIT)) < 0 && errno != ECONNRESET ? -1 : 0;
}

/* Gives the program the descriptor that came with a reply. */
static int install_returned_descriptor(const struct softib_call *call)
{
	int64_t number = install(call, 0);
	int32_t narrow = number;

	if (number < 0)
		return -1;
	/* The reply has just stored zero there, so the address is good. */
	if (call->reply.number.length == sizeof(number))
		memcpy((void *)call->reply.number.address, &number, sizeof(number));
	else
		memcpy((void *)call->reply.number.address, &narrow, sizeof(narrow));
	return 0;
}

static int64_t call_file(struct softib_call *call, int fd, struct softib_file *file)
{
	sigset_t saved;

	call->reply.outcome = SOFTIB_DONE;
	if (!file)
		return softib_fail(EBADF);
	if (softib_daemon_died(file))
		return softib_fail(EIO);
	call->request.file = file->description.file;
	softib_defer_signals(&saved);

	int64_t result = softib_forward(call, fd);

	if (result >= 0 && call->reply.arming.context)
		softib_watch_arming(&call->reply.arming, fd);
	if (call->reply.outcome == SOFTIB_INSTALL && install_returned_descriptor(call) < 0)
		result = -1;
	softib_restore_signals(&saved);
	return result;
}

int64_t softib_call_and_wait(struct softib_call *call, int fd, int msg_flags)
{
	struct softib_file *file = softib_file_unchecked(fd);
	uint64_t serial = softib_serial();
	int saved = errno;
	int64_t result;

	for (;;) {
		result = call_file(call, fd, file);
		if (result >= 0)
			break;
		if (call->reply.outcome == SOFTIB_FAULT_IN)
			softib_fault_in(call);
		else if (call->reply.outcome != SOFTIB_WAIT || await_readable(fd, msg_flags) < 0)
			return -1;
		file = softib_file(fd);
	}
	if (softib_serial() != serial) /* it has registered memory, perhaps on its stack */
		softib_watch_thread();
	errno = saved;
	return result;
}

static int try_open(struct softib_call *call, int tag)
{
	sigset_t saved;

	softib_defer_signals(&saved);
	int fd = softib_forward(call, -1) < 0 ? -1 : install(call, tag);
	softib_restore_signals(&saved);
	return fd;
}

int softib_open(const char *name, int flags, int tag)
{
	struct softib_call call = {
		.request = { .op = SOFTIB_OP_OPEN, .value = (unsigned)flags },
		.payload = name,
		.payload_length = strlen(name),
	};
	int saved = errno, fd;

	if (call.payload_length >= SOFTIB_MAX_INLINE)
		return softib_fail(ENAMETOOLONG);
	while ((fd = try_open(&call, tag)) < 0)
		if (call.reply.outcome != SOFTIB_WAIT || flags & O_NONBLOCK ||
		    nanosleep(&(struct timespec){ 0, OPEN_RETRY_NANOSECONDS }, NULL) < 0)
			return -1;
	if (!(flags & O_CLOEXEC))
		syscall(SYS_fcntl, fd, F_SETFD, 0);
	if (flags & O_NONBLOCK)
		syscall(SYS_fcntl, fd, F_SETFL, O_NONBLOCK);
	errno = saved;
	return fd;
}

/* The file's last message, read once after the daemon has dropped it. */
static ssize_t read_fatal_event(struct softib_file *file, void *buffer, size_t size)
{
	if (!file || size < LOAD(file->description.fatal_event_length))
		return softib_fail(EIO);

	size_t length = __atomic_exchange_n(&file->description.fatal_event_length, 0, __ATOMIC_RELAXED);

	memcpy(buffer, file->description.fatal_event, length);
	return length ? (ssize_t)length : softib_fail(EIO);
}

ssize_t softib_read(int fd, void *buffer, size_t size, int msg_flags)
{
	struct softib_call call;
	struct softib_file *file = softib_file_unchecked(fd);
	int saved = errno;
	ssize_t length = -1;

	GLIBC(pthread_testcancel)();
	softib_note_user(softib_file_unchecked(fd));
	if (file && file->description.has_inbox && softib_inbox_empty(file)) {
		if (await_readable(fd, msg_flags) < 0)
			return -1;
		file = softib_file_unchecked(fd);
	}
	if (file && file->description.has_inbox)
		length = softib_inbox_take(file, fd, buffer, size);
	if (length < 0) {
		call = (struct softib_call){ .request = { .op = SOFTIB_OP_READ, .address = (uintptr_t)buffer, .length = size } };
		length = softib_call_and_wait(&call, fd, msg_flags);
	}
	if (length < 0 && errno == EIO)
		length = read_fatal_event(softib_file_unchecked(fd), buffer, size);
	if (length < 0)
		return -1;
	softib_after_read(file);
	errno = saved;
	return length;
}

ssize_t softib_write(int fd, const void *data, size_t length, int msg_flags)
{
	struct softib_call call = {
		.request = { .op = SOFTIB_OP_WRITE, .address = (uintptr_t)data, .length = length },
		.payload = data,
		.payload_length = length <= SOFTIB_MAX_INLINE ? length : 0,
	};
	struct softib_file *file = softib_file_unchecked(fd);

	GLIBC(pthread_testcancel)();
	softib_note_user(softib_file_unchecked(fd));
	if (file)
		call.request.value = softib_writer_of(file);
	softib_before_write(file);
	return softib_call_and_wait(&call, fd, msg_flags);
}

int softib_ioctl(int fd, unsigned long request, void *arg, int msg_flags)
{
	struct softib_call call = { .request = { .op = SOFTIB_OP_IOCTL, .value = request, .address = (uintptr_t)arg } };

	return softib_call_and_wait(&call, fd, msg_flags);
}
