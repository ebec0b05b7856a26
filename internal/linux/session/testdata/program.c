/* Uses the toy device in the way that its argument names, and exits 0 if all was well. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	INCREMENT = 0x1b00, COUNT_OPEN, PUSH, PUSH_LONG, WITHDRAW_ODD, SPAWN, PUSH_TO, PANIC, COMPLAIN,
	COUNT_WRITES, COUNT_FORWARDED,
};

struct message {
	uint32_t kind, sequence;
	const char *text;
};

#define CHECK(condition) \
	((condition) ? (void)0 : (fprintf(stderr, "line %d: %s (%m)\n", __LINE__, #condition), exit(1)))
#define FAILS(call, error) CHECK((call) == -1 && errno == (error))

static const char *self;
static int toy;

static int open_toy(int flags)
{
	int fd = open("/dev/infiniband/toy", O_RDWR | flags);

	CHECK(fd >= 0);
	return fd;
}

static void check_works(int fd)
{
	uint64_t numbers[2];

	numbers[0] = (uintptr_t)numbers + gettid();
	CHECK(ioctl(fd, INCREMENT, numbers) == 0 && numbers[1] == numbers[0] + 1);
}

static int readable(int fd)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, 0);
}

static uint64_t next(int fd)
{
	uint64_t number;

	CHECK(read(fd, &number, sizeof(number)) == sizeof(number));
	return number;
}

static void await_success(pid_t child)
{
	int status;

	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void basics(void)
{
	struct stat st;
	int spawned;

	CHECK(fstat(toy, &st) == 0 && S_ISCHR(st.st_mode) && st.st_rdev == makedev(231, 7));
	CHECK(fcntl(toy, F_GETFD) == 0);
	errno = EDOM;
	check_works(toy);
	CHECK(errno == EDOM);
	FAILS(open("/dev/infiniband/absent", O_RDWR), ENOENT);

	CHECK(ioctl(toy, SPAWN, &spawned) == 0 && spawned == toy + 1 && fcntl(spawned, F_GETFD) == FD_CLOEXEC);
	CHECK(ioctl(toy, PUSH_TO, spawned) == 0 && readable(spawned) && !readable(toy) && next(spawned) == 0);
	FAILS(ioctl(toy, PUSH_TO, STDIN_FILENO), EBADF);
	CHECK(close(spawned) == 0 && ioctl(toy, COUNT_OPEN, 0) == 1);
}

static void bad_pointers(void)
{
	static const uint64_t constant[2] = { 1, 2 };
	void *volatile addresses[] = { NULL, (void *)8, (void *)-4096 };

	for (int i = 0; i < 3; i++) {
		FAILS(ioctl(toy, INCREMENT, addresses[i]), EFAULT);
		FAILS(ioctl(toy, SPAWN, addresses[i]), EFAULT);
		FAILS(write(toy, addresses[i], 24), EFAULT);
		FAILS(write(toy, addresses[i], 100000), EFAULT);
		check_works(toy);
	}
	FAILS(ioctl(toy, INCREMENT, constant), EFAULT);
	FAILS((long)mmap(NULL, 4096, PROT_READ, MAP_SHARED, toy, -4096), EINVAL);
	FAILS((long)mmap(NULL, 4096, PROT_READ, MAP_SHARED, toy, 0), ENODEV);
	check_works(toy);
	while (ioctl(toy, COUNT_OPEN, 0) != 1)
		sched_yield();
}

static void copies(void)
{
	int other = open_toy(0), null = open("/dev/null", O_RDWR);
	int copy[] = { dup(other), dup2(other, 100), dup3(other, 101, O_CLOEXEC), fcntl(other, F_DUPFD, 200) };

	CHECK(close(other) == 0);
	for (int i = 0; i < 4; i++) {
		CHECK(ioctl(toy, COUNT_OPEN, 0) == 2);
		check_works(copy[i]);
		CHECK(dup2(null, copy[i]) == copy[i]);
		FAILS(ioctl(copy[i], COUNT_OPEN, 0), ENOTTY);
	}
	CHECK(ioctl(toy, COUNT_OPEN, 0) == 1);

	other = open_toy(0);
	CHECK(syscall(SYS_close, other) == 0 && open("/dev/zero", O_RDONLY) == other && next(other) == 0);
}

static void close_all(void)
{
	int null = open("/dev/null", O_RDWR), limit = sysconf(_SC_OPEN_MAX) < 2048 ? 900 : 1100;

	for (int fd = null + 1; fd < limit; fd++)
		CHECK(dup2(null, fd) == fd);
	check_works(toy);
	for (int fd = toy + 1; fd < limit + 50; fd++)
		close(fd);
	check_works(toy);
	open_toy(0);
	closefrom(toy + 1);
	CHECK(ioctl(toy, COUNT_OPEN, 0) == 1);
	CHECK(write(toy, &(struct message){ 0 }, sizeof(struct message)) > 0 && ioctl(toy, COUNT_WRITES, 0) == 1);

	/* The shim cannot see this one, and has to connect again. */
	if (syscall(SYS_close_range, toy + 1, ~0U, 0) == 0)
		check_works(toy);
}

static void check_maps(int fd)
{
	char *page = mmap(NULL, 4096, PROT_READ, MAP_SHARED, fd, 1 << 16);

	CHECK(page != MAP_FAILED && strcmp(page, "toy") == 0 && munmap(page, 4096) == 0);
}

/* Returns the one descriptor of a toy's memfd, or -1. */
static int find_memfd(void)
{
	int found = -1;

	for (int fd = 0; fd < 1100; fd++) {
		char path[32], target[32] = "";

		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
		if (readlink(path, target, sizeof(target) - 1) > 0 && strstr(target, "memfd:toy")) {
			CHECK(found < 0);
			found = fd;
		}
	}
	return found;
}

static void mappings(void)
{
	int fd = open_toy(0), zero = open("/dev/zero", O_RDONLY);

	check_maps(fd);
	check_maps(fd);
	CHECK(dup2(zero, find_memfd()) >= 0);
	check_maps(fd);

	/* The shim does not see fclose, and must not map the file that gets the number. */
	int number = find_memfd();

	CHECK(fclose(fdopen(number, "r")) == 0);
	for (FILE *other = NULL; !other || fileno(other) != number;)
		CHECK((other = fopen("/dev/zero", "r")) != NULL);
	check_maps(fd);

	CHECK(close(fd) == 0 && find_memfd() < 0);
	CHECK(close(number) == 0);
}

static void *work(void *unused)
{
	for (int i = 0; i < 200; i++)
		check_works(toy);
	close(open_toy(0));
	return unused;
}

static void forks(void)
{
	pthread_t thread;
	pid_t child;

	CHECK(pthread_create(&thread, NULL, work, NULL) == 0);
	for (int i = 0; i < 6; i++) {
		if ((child = i % 2 ? fork() : syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0)) == 0) {
			check_works(toy);
			_exit(close(toy));
		}
		check_works(toy);
		await_success(child);
	}
	pthread_join(thread, NULL);
	if ((child = vfork()) == 0) {
		closefrom(3);
		_exit(0);
	}
	await_success(child);
	check_works(toy);
	if ((child = fork()) == 0)
		_exit(execl(self, self, "inherited", NULL));
	await_success(child);
	CHECK(next(toy) == 0);
}

static void daemonize(void)
{
	pid_t parent = getpid();

	if (fork())
		exit(0);
	while (getppid() == parent)
		sched_yield();
	check_works(toy);
	puts("the child goes on");
}

/* The child changes user before its first call, so only the inherited connect socket lets it in. */
static void change_user(void)
{
	pid_t child = fork();

	CHECK(setgid(65534) == 0 && setuid(65534) == 0);
	check_works(toy);
	check_works(open_toy(0));
	CHECK(prctl(PR_GET_DUMPABLE) != 1);
	if (child)
		await_success(child);
}

static void *read_many(void *sum)
{
	for (int i = 0; i < 500; i++)
		__atomic_fetch_add((uint64_t *)sum, next(toy), __ATOMIC_RELAXED);
	return NULL;
}

static void threads(void)
{
	pthread_t thread[8];
	uint64_t sum = 0;

	for (int i = 0; i < 8; i++)
		CHECK(pthread_create(&thread[i], NULL, i % 2 ? work : read_many, &sum) == 0);
	for (int i = 0; i < 20; i++)
		CHECK(ioctl(toy, PUSH, 100) == 0);
	for (int i = 0; i < 8; i++)
		pthread_join(thread[i], NULL);
	CHECK(sum == 1999 * 2000 / 2 && !readable(toy));

	CHECK(pthread_create(&thread[0], NULL, read_many, &sum) == 0);
	CHECK(pthread_cancel(thread[0]) == 0 && pthread_join(thread[0], NULL) == 0);
	check_works(toy);
}

static volatile sig_atomic_t alarms;

static void on_alarm(int signal)
{
	(void)signal;
	check_works(toy);
	if (++alarms == 3)
		ioctl(toy, PUSH, 1);
}

static void signals(void)
{
	struct sigaction action = { .sa_handler = on_alarm, .sa_flags = SA_RESTART };
	struct itimerval often = { { 0, 2000 }, { 0, 2000 } };
	uint64_t number;

	sigaction(SIGALRM, &action, NULL);
	setitimer(ITIMER_REAL, &often, NULL);
	CHECK(next(toy) == 0);
	action.sa_flags = 0;
	sigaction(SIGALRM, &action, NULL);
	FAILS(read(toy, &number, sizeof(number)), EINTR);
	while (alarms < 30)
		check_works(toy);
}

static void readiness(void)
{
	static uint64_t long_message[20000];
	uint64_t number;

	CHECK(ioctl(toy, FIONBIO, &(int){ 1 }) == 0);
	FAILS(read(toy, &number, sizeof(number)), EAGAIN);
	CHECK(ioctl(toy, PUSH, 2) == 0 && next(toy) == 0 && readable(toy));
	CHECK(ioctl(toy, WITHDRAW_ODD, 0) == 1 && !readable(toy));
	CHECK(ioctl(toy, COUNT_FORWARDED, 0) == 0);

	CHECK(ioctl(toy, PUSH, 1000) == 0 && ioctl(toy, WITHDRAW_ODD, 0) == 500);
	for (uint64_t want = 2; want < 1002; want += 2)
		CHECK(readable(toy) && next(toy) == want);
	CHECK(!readable(toy));

	CHECK(ioctl(toy, PUSH_LONG, sizeof(long_message)) == 0 && ioctl(toy, PUSH, 1) == 0);
	number = 1;
	FAILS(read(toy, &number, sizeof(number)), ENOSPC);
	CHECK(number == 0);
	CHECK(read(toy, long_message, sizeof(long_message)) == sizeof(long_message) && long_message[19999] == 1002);
	CHECK(next(toy) == 1003 && !readable(toy));
}

static void writes(void)
{
	/* Only kind 0 may go through shared memory. The toy refuses any that is out of order. */
	for (uint32_t i = 0; i < 1000; i++)
		CHECK(write(toy, &(struct message){ i % 50 == 49, i, NULL }, sizeof(struct message)) > 0);
	CHECK(ioctl(toy, COUNT_WRITES, 0) == 1000 && ioctl(toy, COUNT_FORWARDED, 0) == 20);
}

static void post_and_leave(void)
{
	CHECK(write(toy, &(struct message){ 0, 0, "last" }, sizeof(struct message)) > 0);
	_exit(0);
}

static void check_dead(void)
{
	char fatal_event[16];

	CHECK(read(toy, fatal_event, sizeof(fatal_event)) == 7 && memcmp(fatal_event, "goodbye", 7) == 0);
	FAILS(read(toy, fatal_event, sizeof(fatal_event)), EIO);
	FAILS(ioctl(toy, COUNT_OPEN, 0), EIO);
	while (write(toy, &(struct message){ 0 }, sizeof(struct message)) > 0)
		sched_yield();
	CHECK(errno == EIO && close(toy) == 0);
}

static void panic(void)
{
	FAILS(ioctl(toy, PANIC, 0), EIO);
	check_dead();
	check_works(open_toy(0));
}

static void outlive(void)
{
	puts("ready");
	fflush(stdout);
	check_dead();
}

static void complain(void)
{
	CHECK(ioctl(toy, COMPLAIN, 1000) == 0);
}

static void complain_to_full_pipe(void)
{
	int ends[2];

	CHECK(pipe2(ends, O_NONBLOCK) == 0);
	while (write(ends[1], "x", 1) > 0)
		;
	CHECK(fcntl(ends[1], F_SETFL, 0) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
	complain();
	check_works(toy);
}

static void *close_it(void *fd)
{
	CHECK(close(*(int *)fd) == 0);
	return NULL;
}

ssize_t __read_chk(int fd, void *buffer, size_t size, size_t capacity);

static void closed_under_reader(void)
{
	for (int fortified = 0; fortified < 2; fortified++) {
		int fd = open_toy(O_NONBLOCK);
		pthread_t closer;
		uint64_t number;

		FAILS(read(fd, &number, sizeof(number)), EAGAIN);
		CHECK(pthread_create(&closer, NULL, close_it, &fd) == 0 && pthread_join(closer, NULL) == 0);
		FAILS(fortified ? __read_chk(fd, &number, sizeof(number), sizeof(number)) : read(fd, &number, sizeof(number)), EBADF);
	}
}

static void long_write(void)
{
	size_t length = (64 << 20) + 1;

	FAILS(write(toy, calloc(1, length), length), EINVAL);
	check_works(toy);
}

static void *call_with_others(void *all)
{
	pthread_barrier_wait(all);
	check_works(toy);
	return NULL;
}

/* More threads call at once than a process has channels. */
static void crowd(void)
{
	enum { THREADS = 100 };
	pthread_t thread[THREADS];
	pthread_barrier_t all;

	CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6 && getchar() == '\n');
	CHECK(pthread_barrier_init(&all, NULL, THREADS + 1) == 0);
	for (int i = 0; i < THREADS; i++)
		CHECK(pthread_create(&thread[i], NULL, call_with_others, &all) == 0);
	pthread_barrier_wait(&all);
	for (int i = 0; i < THREADS; i++)
		sched_yield();
	syscall(SYS_close, STDIN_FILENO);
	for (int i = 0; i < THREADS; i++)
		pthread_join(thread[i], NULL);
}

int main(int argc, char **argv)
{
#define CASE(name) { #name, name }
	static const struct {
		const char *name;
		void (*run)(void);
	} cases[] = {
		CASE(basics), CASE(bad_pointers), CASE(copies), CASE(close_all), CASE(forks), CASE(daemonize),
		CASE(threads), CASE(signals), CASE(readiness), CASE(writes), CASE(post_and_leave), CASE(panic),
		CASE(outlive), CASE(complain), CASE(complain_to_full_pipe), CASE(change_user), CASE(closed_under_reader),
		CASE(long_write), CASE(crowd), CASE(mappings),
	};

	CHECK(argc == 2);
	self = argv[0];
	if (strcmp(argv[1], "inherited") == 0)
		return ioctl(atoi(getenv("TOY")), PUSH, 1);

	char number[16];

	toy = open_toy(0);
	snprintf(number, sizeof(number), "%d", toy);
	setenv("TOY", number, 1);
	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++)
		if (strcmp(argv[1], cases[i].name) == 0) {
			cases[i].run();
			return 0;
		}
	return 2;
}
