/*
 * Who may write to a uverbs or rdma_cm file. POST_IS_A_WRITE in the environment says that the provider rings its
 * doorbell with write. No scenario needs privilege: Linux replaces credentials even for a change to the same ids.
 */
#include <fcntl.h>
#include <linux/capability.h>
#include <pthread.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <threads.h>

#include "events.h"

struct files {
	struct rdma_event_channel *channel;
	struct loop loop;
	struct mad_port port;
	pid_t opener;
};

static struct files open_files(void)
{
	struct files files = { MADE(rdma_create_event_channel()), open_loop(open_device()), open_mad_port(), getpid() };

	check_transfer(&files.loop); /* from here on, posts need no call */
	return files;
}

/* The write is too short to be a command, which Linux notices only after it has looked at the writer. */
static void check_write(int fd, int error)
{
	FAILS(write(fd, "", 1), error);
	FAILS(writev(fd, &(struct iovec){ "", 1 }, 1), error);
	FAILS(syscall(SYS_write, fd, "", 1), error);
}

static void check_allowed(struct files *files)
{
	struct rdma_cm_id *id;

	CHECK(rdma_create_id(files->channel, &id, NULL, RDMA_PS_TCP) == 0 && rdma_destroy_id(id) == 0);
	check_write(files->loop.pd->context->cmd_fd, EINVAL);
	check_transfer(&files->loop);
}

static int post_error(void)
{
	return getenv("POST_IS_A_WRITE") ? EACCES : 0;
}

static void check_refused(struct files *files)
{
	struct ibv_context *context = files->loop.pd->context;
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	FAILS(rdma_create_id(files->channel, &id, NULL, RDMA_PS_TCP), EACCES);
	FAILS(rdma_get_cm_event(files->channel, &event), EACCES);
	check_write(context->cmd_fd, EACCES);

	/* Linux checks neither ioctl nor umad. */
	CHECK(ibv_dealloc_pd(MADE(ibv_alloc_pd(context))) == 0 && ibv_req_notify_cq(files->loop.cq, 0) == 0);
	cause_mad(files->port, 7);
	CHECK(read_mad(files->port) == 7);
	CHECK(post_write(&files->loop) == post_error());
	if (post_error() == 0 && getpid() == files->opener) /* a child may have only a copy of the queues */
		await_completion(&files->loop);
}

static void check_new_files(void)
{
	struct files files = open_files();

	check_allowed(&files);
}

static void check_child(pid_t (*make_child)(void))
{
	struct files files = open_files();
	struct rdma_cm_id *id;
	pid_t child = make_child();

	if (child == 0) {
		check_refused(&files);
		check_new_files();
		_exit(0);
	}
	await_success(child);
	CHECK(rdma_create_id(files.channel, &id, NULL, RDMA_PS_TCP) == 0);
	check_write(files.loop.pd->context->cmd_fd, EINVAL);
}

static void after_fork(void)
{
	check_child(fork);
}

static pid_t clone_unannounced(void)
{
	return syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

/* The child's very first call is the post. */
static void after_clone(void)
{
	struct files files = open_files();
	pid_t child = clone_unannounced();

	if (child == 0)
		_exit(post_write(&files.loop) != post_error());
	await_success(child);
	check_child(clone_unannounced);
}

enum { INHERITED_FD = 40 };

static void after_exec(void)
{
	CHECK(dup2(MADE(rdma_create_event_channel())->fd, INHERITED_FD) == INHERITED_FD);
	CHECK(dup2(INHERITED_FD, INHERITED_FD + 1) == INHERITED_FD + 1);
	CHECK(execl("/proc/self/exe", "credentials", "inherited", NULL) == 0);
}

static void inherited(void)
{
	check_write(INHERITED_FD, EACCES);
	FAILS(syscall(SYS_write, INHERITED_FD + 1, "", 1), EACCES); /* its first use */
}

/* Sends fd, or with -1 receives one. */
static int pass_descriptor(int socket, int fd)
{
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(int))];
	} rights = { .header = { CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS } };
	struct iovec byte = { &(char){ 0 }, 1 };
	struct msghdr message = { .msg_iov = &byte, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof(rights) };

	memcpy(CMSG_DATA(&rights.header), &fd, sizeof(fd));
	CHECK((fd >= 0 ? sendmsg(socket, &message, 0) : recvmsg(socket, &message, 0)) == 1);
	memcpy(&fd, CMSG_DATA(&rights.header), sizeof(fd));
	return fd;
}

static void over_a_socket(void)
{
	int ends[2];

	CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);

	pid_t child = fork();

	if (child == 0) {
		check_write(pass_descriptor(ends[1], -1), EACCES);
		_exit(0);
	}

	int fd = MADE(rdma_create_event_channel())->fd;

	pass_descriptor(ends[0], fd);
	await_success(child);
	pass_descriptor(ends[0], fd);
	check_write(pass_descriptor(ends[1], -1), EINVAL); /* it has come back to its opener */
}

static int set_same_capabilities(void)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
	struct __user_cap_data_struct data[2];

	return syscall(SYS_capget, &header, data) ?: syscall(SYS_capset, &header, data);
}

#define CHECK_REPLACES(call)                      \
	do {                                      \
		struct files files = open_files(); \
		check_allowed(&files);            \
		CHECK((call) == 0);               \
		check_refused(&files);            \
	} while (0)

static void after_a_change(void)
{
	CHECK_REPLACES(setuid(getuid()));
	CHECK_REPLACES(setgid(getgid()));
	CHECK_REPLACES(setreuid(-1, -1));
	CHECK_REPLACES(setregid(-1, -1));
	CHECK_REPLACES(syscall(SYS_setuid, getuid()));
	CHECK_REPLACES(prctl(PR_SET_KEEPCAPS, 1));
	CHECK_REPLACES(set_same_capabilities());
	CHECK_REPLACES(unshare(CLONE_NEWUSER));
}

static void after_no_change(void)
{
	struct files files = open_files();

	CHECK(seteuid(geteuid()) == 0 && setegid(getegid()) == 0 && setresuid(-1, geteuid(), -1) == 0);
	CHECK(syscall(SYS_setresgid, -1, -1, -1) == 0 && prctl(PR_SET_NAME, "renamed") == 0 && unshare(CLONE_FS) == 0);
	CHECK(setfsuid(geteuid()) == (int)geteuid());
	FAILS(setuid(-1), EINVAL);
	check_allowed(&files);
}

/* This one needs root. Going back to the first user does not bring the first credentials back. */
static void after_dropping_root(void)
{
	enum { NOBODY = 65534 };

	CHECK_REPLACES(seteuid(NOBODY) ?: seteuid(0));
	CHECK_REPLACES(setfsuid(NOBODY) ?: setfsuid(0) - NOBODY);
	CHECK_REPLACES(setgid(NOBODY) ?: setuid(NOBODY));
}

static struct files shared;
static pthread_barrier_t step;

static void *expect_allowed(void *unused)
{
	check_allowed(&shared);
	return unused;
}

static int expect_allowed_in_c11(void *unused)
{
	return expect_allowed(unused) != NULL;
}

static void *expect_refused_later(void *unused)
{
	pthread_barrier_wait(&step);
	check_refused(&shared);
	return unused;
}

static void *change_own_credentials(void *unused)
{
	CHECK(prctl(PR_SET_KEEPCAPS, 1) == 0);
	check_write(shared.channel->fd, EACCES);
	return unused;
}

static void run_thread(void *(*work)(void *))
{
	pthread_t thread;

	CHECK(pthread_create(&thread, NULL, work, NULL) == 0 && pthread_join(thread, NULL) == 0);
}

/* A new thread shares its creator's credentials. After setuid, each thread that was there has its own. */
static void among_threads(void)
{
	pthread_t earlier;
	thrd_t later;

	shared = open_files();
	run_thread(expect_allowed);
	run_thread(change_own_credentials);
	check_allowed(&shared);

	CHECK(pthread_barrier_init(&step, NULL, 2) == 0 && pthread_create(&earlier, NULL, expect_refused_later, NULL) == 0);
	CHECK(setuid(getuid()) == 0);
	shared = open_files();
	run_thread(expect_allowed);
	CHECK(thrd_create(&later, expect_allowed_in_c11, NULL) == thrd_success && thrd_join(later, NULL) == thrd_success);
	pthread_barrier_wait(&step);
	CHECK(pthread_join(earlier, NULL) == 0);
}

/* A server that detaches and changes user before it opens anything. */
static void before_opening(void)
{
	pid_t child = fork();

	if (child == 0) {
		CHECK(setsid() > 0 && setgid(getgid()) == 0 && setuid(getuid()) == 0);
		shared = open_files();
		run_thread(expect_allowed);
		_exit(0);
	}
	await_success(child);
}

int main(int argc, char **argv)
{
	static const struct scenario all[] = {
		SCENARIO(after_fork), SCENARIO(after_clone), SCENARIO(after_exec), SCENARIO(inherited), SCENARIO(over_a_socket),
		SCENARIO(after_a_change), SCENARIO(after_no_change), SCENARIO(after_dropping_root), SCENARIO(among_threads),
		SCENARIO(before_opening),
	};

	return run_scenario(all, LENGTH(all), argv[argc - 1]);
}
