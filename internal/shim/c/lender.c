/*
 * To cut a connection, the daemon sets an option on the program's socket. Where it may not take a copy of the socket
 * with pidfd_getfd, a thread in the program lends it one on request. A signal's handler would make the program's
 * own calls fail with EINTR, and a copy that the daemon held all along would delay every close.
 * internal/socketcut/borrow.go is the other side.
 */
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/un.h>

#include "credentials.h"
#include "lookup.h"

struct loan_request {
	int32_t pid, fd;
};

static bool wanted;
static struct softib_private requests = { -1 };
static pid_t lending_process; /* the one that has started a thread, or 0 */
static pid_t lending_thread;
static pthread_t thread;
static bool stopping;

static bool is_ip_socket(int fd)
{
	int domain = 0;

	syscall(SYS_getsockopt, fd, SOL_SOCKET, SO_DOMAIN, &domain, &(socklen_t){ sizeof(domain) });
	return domain == AF_INET || domain == AF_INET6;
}

/* Returns false, with errno set, if nothing could be received. */
static bool serve_request(void)
{
	struct loan_request request = { 0, -1 };
	struct sockaddr_un from;
	struct iovec part = { &request, sizeof(request) };
	/* There is room for the credentials alone, so no descriptor can be passed in. */
	struct {
		struct cmsghdr header;
		union {
			struct ucred sender;
			int fd;
		};
	} control = { .sender.uid = (uid_t)-1 };
	struct msghdr message = { &from, sizeof(from), &part, 1, &control, CMSG_LEN(sizeof(control.sender)), 0 };

	long length = syscall(SYS_recvmsg, LOAD(requests.fd), &message, 0);

	if (length <= 0)
		return length == 0;

	bool allowed = control.sender.uid == (uid_t)syscall(SYS_getuid) || control.sender.uid == 0;
	int32_t error = !allowed || request.pid != lending_process ? EPERM : !is_ip_socket(request.fd) ? EBADF : 0;

	part = (struct iovec){ &error, sizeof(error) };
	control.header = (struct cmsghdr){ CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
	control.fd = request.fd;
	message.msg_controllen = error ? 0 : control.header.cmsg_len;
	if (syscall(SYS_sendmsg, LOAD(requests.fd), &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 && errno == EBADF) {
		error = EBADF; /* the program has closed it just now */
		message.msg_controllen = 0;
		syscall(SYS_sendmsg, LOAD(requests.fd), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
	}
	return true;
}

/* A process whose threads all call pthread_exit ends with the last. The first stays listed, but has no executable. */
static bool is_last_thread(void)
{
	struct stat tasks;
	char first;
	const nlink_t dot_entries = 2;

	return syscall(SYS_newfstatat, AT_FDCWD, "/proc/self/task", &tasks, 0) == 0 && tasks.st_nlink == dot_entries + 2 &&
	       syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", &first, sizeof(first)) < 0 && errno == ENOENT;
}

static void *lend(void *unused)
{
	STORE(lending_thread, syscall(SYS_gettid));
	syscall(SYS_prctl, PR_SET_NAME, "softib-lender", 0L, 0L, 0L);
	while (!LOAD(stopping))
		if (!serve_request() && ((errno != EAGAIN && errno != EINTR) || is_last_thread()))
			break;
	return unused;
}

static bool listen_for_requests(void)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int length = snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "softib-lender-%d", lending_process);
	int fd = syscall(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || softib_keep(&requests, fd) < 0)
		return false;
	syscall(SYS_setsockopt, requests.fd, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int));
	syscall(SYS_setsockopt, requests.fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){ .tv_sec = 1 }, sizeof(struct timeval));
	return syscall(SYS_bind, requests.fd, &address, offsetof(struct sockaddr_un, sun_path) + 1 + length) == 0;
}

/* The thread inherits the lock's signal mask, so it takes none of the program's signals. */
static void start_locked(void)
{
	STORE(lending_process, getpid());
	STORE(lending_thread, 0);
	STORE(stopping, false);
	if (!listen_for_requests() || GLIBC(pthread_create)(&thread, NULL, lend, NULL) != 0)
		softib_drop(&requests); /* a fault will name the connections that it cannot cut */
}

/* The child has the parent's sockets, but not its thread. */
static void restart_in_child(void)
{
	if (!lending_process)
		return;
	softib_drop(&requests);
	lending_process = 0;
	softib_start_lender();
}

static void watch_forks(void)
{
	softib_watch_forks();
	pthread_atfork(NULL, NULL, restart_in_child);
}

void softib_start_lender(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	sigset_t mask;

	if (!wanted || LOAD(lending_process) || softib_in_unannounced_child())
		return;

	int saved = errno;

	GLIBC(pthread_once)(&once, watch_forks);
	softib_lock(&mask);
	if (!lending_process)
		start_locked();
	softib_unlock(&mask);
	errno = saved;
}

/* Returns false if there was no thread to stop. */
static bool stop_lender(void)
{
	if (LOAD(lending_process) != getpid() || LOAD(requests.fd) < 0 || __atomic_exchange_n(&stopping, true, __ATOMIC_ACQ_REL))
		return false;

	sigset_t mask;

	syscall(SYS_shutdown, LOAD(requests.fd), SHUT_RD);
	GLIBC(pthread_join)(thread, NULL);
	while (syscall(SYS_tgkill, lending_process, lending_thread, 0) == 0) /* it is still counted for a moment */
		REAL(sched_yield)();
	softib_lock(&mask);
	softib_drop(&requests);
	STORE(lending_process, 0);
	softib_unlock(&mask);
	return true;
}

/* Linux lets only a process with one thread enter a user or mount namespace. The next new socket brings the lender back. */
int softib_change_namespaces(long number, const long args[6])
{
	int result = softib_syscall_watching_credentials(number, args);
	bool retry = result < 0 && (errno == EINVAL || errno == EUSERS) && stop_lender();

	return retry ? softib_syscall_watching_credentials(number, args) : result;
}

EXPORT int unshare(int flags)
{
	return softib_change_namespaces(SYS_unshare, (long[6]){ flags });
}

EXPORT int setns(int fd, int kinds)
{
	return softib_change_namespaces(SYS_setns, (long[6]){ fd, kinds });
}

/* Servers that are started for one connection, and a shell's commands, get their sockets at low numbers. */
static bool has_inherited_socket(void)
{
	enum { LOW_DESCRIPTORS = 32 };

	for (int fd = 0; fd < LOW_DESCRIPTORS; fd++)
		if (is_ip_socket(fd))
			return true;
	return false;
}

/* A Go program that is linked with libc loads the shim, but makes its sockets past it. Go's linker leaves a note. */
static bool is_go_program(void)
{
	const ElfW(Phdr) *segments = (const void *)getauxval(AT_PHDR);
	uintptr_t base = _r_debug.r_map->l_addr;

	for (size_t i = 0; i < getauxval(AT_PHNUM); i++) {
		const char *note = (const char *)(base + segments[i].p_vaddr), *end = note + segments[i].p_memsz;
		size_t round = segments[i].p_align == 8 ? 7 : 3;

		while (segments[i].p_type == PT_NOTE && note + sizeof(ElfW(Nhdr)) < end) {
			const ElfW(Nhdr) *header = (const void *)note;

			if (header->n_namesz == 4 && !strcmp(note + sizeof(*header), "Go"))
				return true;
			note += ((sizeof(*header) + header->n_namesz + round) & ~round) + ((header->n_descsz + round) & ~round);
		}
	}
	return false;
}

__attribute__((constructor)) static void read_environment(void)
{
	const char *value = getenv("SOFTIB_LEND_SOCKETS");
	int saved = errno;

	/* A copy of the shim that dlmopen has loaded may be unloaded under its thread. */
	wanted = value && value[0] && softib_first_library(softib_own_library()) == _r_debug.r_map;
	if (wanted && (has_inherited_socket() || is_go_program()))
		softib_start_lender();
	errno = saved;
}
