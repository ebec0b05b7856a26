/*
 * What a program under softib explore tells it: that a thread has crashed, so that its stack can be read before it
 * dies, and that it takes a fixed port, which keeps runs from going side by side. Elsewhere this file does nothing.
 */
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "core.h"
#include "node.h"

/* See notice in internal/explore/command. */
struct softib_notice {
	int32_t thread, signal, port;
};

static struct sockaddr_un explorer_address = { .sun_family = AF_UNIX };
static pid_t explorer;

/* Returns when the explorer has seen enough. It uses only system calls, so a signal handler may call it. */
static void tell(struct softib_notice notice)
{
	int saved = errno, fd = syscall(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	char nothing;

	if (fd >= 0 && syscall(SYS_connect, fd, &explorer_address, sizeof(explorer_address)) == 0 &&
	    syscall(SYS_sendto, fd, &notice, sizeof(notice), MSG_NOSIGNAL, NULL, 0) > 0)
		while (syscall(SYS_read, fd, &nothing, sizeof(nothing)) < 0 && errno == EINTR)
			;
	if (fd >= 0)
		syscall(SYS_close, fd);
	errno = saved;
}

static void tell_of_crash(int signal)
{
	int thread = syscall(SYS_gettid);

	syscall(SYS_prctl, PR_SET_PTRACER, (unsigned long)explorer, 0UL, 0UL, 0UL);
	tell((struct softib_notice){ .thread = thread, .signal = signal });
	/* The program's own handler may have called this one, and would get the signal again. */
	sigaction(signal, &(struct sigaction){ .sa_handler = SIG_DFL }, NULL);
	syscall(SYS_tgkill, getpid(), thread, signal);
}

/* The variable is PID:PATH. A signal that a library has taken already is left to it. */
__attribute__((constructor)) static void watch_for_crashes(void)
{
	static const int fatal[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS };
	const char *value = getenv("SOFTIB_EXPLORER"), *path = value ? strchr(value, ':') : NULL;

	if (!path || strlen(path + 1) >= sizeof(explorer_address.sun_path))
		return;
	strcpy(explorer_address.sun_path, path + 1);
	explorer = atoi(value);
	for (size_t i = 0; i < COUNT(fatal); i++) {
		struct sigaction action = { .sa_handler = tell_of_crash, .sa_flags = SA_ONSTACK }, before;

		if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
			sigaction(fatal[i], &action, NULL);
	}
}

pid_t softib_explorer(void)
{
	return explorer;
}

void softib_note_bound(const struct sockaddr *address)
{
	struct sockaddr_in start; /* IPv6 has its port at the same place */

	if (!explorer || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
		return;
	memcpy(&start, address, sizeof(start));
	if (start.sin_port)
		tell((struct softib_notice){ .port = ntohs(start.sin_port) });
}
