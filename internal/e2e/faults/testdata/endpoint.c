/*
 * One end of a TCP or UDP conversation, which does what each line of its input says and answers with a numbered line.
 * It waits in poll, and fails if a signal interrupts that. Linked statically, it stands for a program without the shim.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <net/if.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int listener = -1, fd = -1;
static union {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
} address;

static const char *outcome(long result)
{
	return result < 0 ? strerrorname_np(errno) : "ok";
}

static int make_socket(const char *protocol, char *host, int port)
{
	char *scope = strchr(host, '%');

	memset(&address, 0, sizeof(address));
	address.any.sa_family = strchr(host, ':') ? AF_INET6 : AF_INET;
	address.v4.sin_port = htons(port);
	if (scope) {
		*scope = '\0';
		address.v6.sin6_scope_id = if_nametoindex(scope + 1);
	}
	if (inet_pton(address.any.sa_family, host, strchr(host, ':') ? (void *)&address.v6.sin6_addr : &address.v4.sin_addr) != 1)
		errx(2, "%s is no address", host);
	return socket(address.any.sa_family, strcmp(protocol, "udp") ? SOCK_STREAM : SOCK_DGRAM, 0);
}

static const char *serve(const char *protocol, char *host, int port)
{
	fd = listener = make_socket(protocol, host, port);
	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (bind(listener, &address.any, sizeof(address)) < 0)
		return outcome(-1);
	return outcome(strcmp(protocol, "udp") ? listen(listener, 8) : 0);
}

static const char *receive(int flags)
{
	static char word[64];
	ssize_t length = recv(fd, word, sizeof(word) - 1, flags);

	if (length <= 0)
		return length == 0 ? "EOF" : outcome(-1);
	word[length] = '\0';
	return word;
}

/* As in a server that forks for each client, only the child keeps the connection. */
static const char *continue_in_child(void)
{
	pid_t child = fork();

	if (child == 0)
		return "ok";
	close(fd);
	waitpid(child, NULL, 0);
	exit(0);
}

static const char *perform(const char *verb, char *first, char *second, int port)
{
	if (!strcmp(verb, "serve"))
		return serve(first, second, port);
	if (!strcmp(verb, "connect")) {
		fd = make_socket(first, second, port);
		return outcome(connect(fd, &address.any, sizeof(address)));
	}
	if (!strcmp(verb, "accept"))
		return outcome(fd = accept(listener, NULL, NULL));
	if (!strcmp(verb, "send"))
		return outcome(send(fd, first, strlen(first), MSG_NOSIGNAL));
	if (!strcmp(verb, "receive"))
		return receive(0);
	if (!strcmp(verb, "peek"))
		return receive(MSG_DONTWAIT);
	if (!strcmp(verb, "close"))
		return outcome(close(fd));
	if (!strcmp(verb, "fork"))
		return continue_in_child();
	if (!strcmp(verb, "unshare"))
		return outcome(unshare(CLONE_THREAD)); /* which succeeds only in a process with one thread */
	if (!strcmp(verb, "unshare_by_number"))
		return outcome(syscall(SYS_unshare, CLONE_THREAD));
	if (!strcmp(verb, "pthread_exit"))
		pthread_exit(NULL);
	errx(2, "there is no command %s", verb);
}

int main(void)
{
	setbuf(stdin, NULL);
	setbuf(stdout, NULL);
	for (int number = 1;; number++) {
		char line[256], verb[64] = "", first[64] = "", second[64] = "";
		int port = 0;

		if (poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, -1) < 0)
			err(1, "poll");
		if (!fgets(line, sizeof(line), stdin))
			return 0;
		sscanf(line, "%63s %63s %63s %d", verb, first, second, &port);
		printf("%d: %s\n", number, perform(verb, first, second, port));
	}
}
