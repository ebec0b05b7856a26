/*
 * Many programs close an event descriptor and exit while a thread still loops on it, and that thread
 * treats EBADF as fatal. On Linux it is nearly always back in its call by then, which keeps the file
 * open. Here every call takes longer, so the thread is given the time that the exit needs.
 */
#include <time.h>

#include "core.h"

#define LINGER_SECONDS 3

static __thread int awaited __attribute__((tls_model("initial-exec"))) = -1;

void softib_note_waiting(int fd)
{
	awaited = fd;
}

void softib_note_closing(int fd)
{
	if (fd == awaited)
		awaited = -1;
}

ssize_t softib_linger_if_closed(int fd, ssize_t result)
{
	if (result >= 0 || awaited < 0 || softib_file_unchecked(awaited))
		return result;
	/*
	 * Any descriptor will do for EBADF, since the thread may have read it from a freed channel.
	 * EIO is the daemon's answer when the close overtook the call.
	 */
	if (errno != EBADF && (errno != EIO || fd != awaited))
		return result;
	awaited = -1;
	nanosleep(&(struct timespec){ LINGER_SECONDS, 0 }, NULL);
	return softib_fail(EBADF);
}
