/*
 * The calls that replace a thread's credentials, which are the callers of commit_creds in Linux. Most replace them
 * even if nothing changes. A new thread shares its creator's, and a new process never does (copy_creds).
 */
#include <fcntl.h>
#include <grp.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <sys/fsuid.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <threads.h>

#include "credentials.h"

extern char __libc_single_threaded; /* from glibc 2.32 on */

__thread uint64_t softib_credentials;

/* How often glibc has had every thread make a call. Each then gets credentials of its own. */
static uint64_t broadcasts;
static __thread uint64_t broadcasts_seen __attribute__((tls_model("initial-exec")));

static void renew_thread(void)
{
	static uint64_t last;

	broadcasts_seen = LOAD(broadcasts);
	softib_credentials = __atomic_add_fetch(&last, 1, __ATOMIC_RELAXED);
}

uint64_t softib_current_credentials(void)
{
	if (broadcasts_seen != LOAD(broadcasts))
		renew_thread();
	return softib_credentials;
}

enum softib_writer softib_writer_of(const struct softib_file *file)
{
	uint64_t opener = LOAD(file->opener);

	if (opener == SOFTIB_OTHER_PROCESS || softib_in_unannounced_child())
		return SOFTIB_WRITER_OTHER_PROCESS;
	return opener == softib_credentials ? SOFTIB_WRITER_OPENER : SOFTIB_WRITER_OTHER_CREDENTIALS;
}

static void disown_files(uint64_t opener)
{
	for (int fd = softib_next_known(0, UINT_MAX); fd >= 0; fd = softib_next_known(fd + 1, UINT_MAX)) {
		struct softib_file *file = softib_file_unchecked(fd);

		if (file && LOAD(file->opener) != SOFTIB_OTHER_PROCESS)
			STORE(file->opener, opener);
	}
}

/* A lone thread can go back to number 0, which new threads have with no help. */
static void reset_numbers(void)
{
	broadcasts = broadcasts_seen = softib_credentials = 0;
}

void softib_fork_credentials(void)
{
	disown_files(SOFTIB_OTHER_PROCESS);
	reset_numbers();
}

/* A child of vfork has its own credentials, but its parent's memory. */
static bool is_borrowed_memory(void)
{
	return softib_in_unannounced_child() && !softib_in_unannounced_copy();
}

static void note_thread_change(void)
{
	if (!is_borrowed_memory())
		renew_thread();
}

static void note_process_change(void)
{
	const char *is_alone = REAL(__libc_single_threaded);

	if (is_borrowed_memory())
		return;
	disown_files(SOFTIB_FORMER_CREDENTIALS);
	if (is_alone && *is_alone)
		reset_numbers();
	else
		__atomic_add_fetch(&broadcasts, 1, __ATOMIC_RELEASE);
}

/* The real, effective and saved ids. setresuid and setresgid leave the credentials alone unless one of them changes. */
struct ids {
	uid_t users[3];
	gid_t groups[3];
};

static struct ids current_ids(void)
{
	struct ids ids;

	getresuid(&ids.users[0], &ids.users[1], &ids.users[2]);
	getresgid(&ids.groups[0], &ids.groups[1], &ids.groups[2]);
	return ids;
}

static bool ids_differ_from(const struct ids *before)
{
	struct ids now = current_ids();

	for (int i = 0; i < 3; i++)
		if (now.users[i] != before->users[i] || now.groups[i] != before->groups[i])
			return true;
	return false;
}

/* glibc has every thread of the process make these calls. */

#define ALWAYS_REPLACES(function, parameters, arguments) \
	EXPORT int function parameters                   \
	{                                                \
		int result = REAL(function) arguments;   \
		if (result == 0)                         \
			note_process_change();           \
		return result;                           \
	}

#define REPLACES_IF_IDS_CHANGE(function, parameters, arguments) \
	EXPORT int function parameters                          \
	{                                                       \
		struct ids before = current_ids();              \
		int result = REAL(function) arguments;          \
		if (result == 0 && ids_differ_from(&before))    \
			note_process_change();                  \
		return result;                                  \
	}

ALWAYS_REPLACES(setuid, (uid_t user), (user))
ALWAYS_REPLACES(setgid, (gid_t group), (group))
ALWAYS_REPLACES(setreuid, (uid_t real, uid_t effective), (real, effective))
ALWAYS_REPLACES(setregid, (gid_t real, gid_t effective), (real, effective))
ALWAYS_REPLACES(setgroups, (size_t count, const gid_t *groups), (count, groups))
ALWAYS_REPLACES(initgroups, (const char *user, gid_t group), (user, group))
REPLACES_IF_IDS_CHANGE(seteuid, (uid_t user), (user))
REPLACES_IF_IDS_CHANGE(setegid, (gid_t group), (group))
REPLACES_IF_IDS_CHANGE(setresuid, (uid_t real, uid_t effective, uid_t saved), (real, effective, saved))
REPLACES_IF_IDS_CHANGE(setresgid, (gid_t real, gid_t effective, gid_t saved), (real, effective, saved))

/* The rest concern only the calling thread. */

static ino_t user_namespace(void)
{
	struct stat st = { .st_ino = 0 };
	int saved = errno;

	syscall(SYS_newfstatat, AT_FDCWD, "/proc/thread-self/ns/user", &st, 0);
	errno = saved;
	return st.st_ino;
}

long softib_syscall_watching_credentials(long number, const long args[6])
{
	bool sets_ids = number == SYS_setresuid || number == SYS_setresgid;
	struct ids ids = sets_ids ? current_ids() : (struct ids){ { 0 }, { 0 } };
	ino_t namespace = number == SYS_setns ? user_namespace() : 0;
	long result = syscall(number, args[0], args[1], args[2], args[3], args[4], args[5]);
	bool replaced = result == 0;

	if (number == SYS_setfsuid || number == SYS_setfsgid) /* they return the former id, and never fail */
		replaced = result != syscall(number, -1L);
	else if (sets_ids)
		replaced = replaced && ids_differ_from(&ids);
	else if (number == SYS_unshare)
		replaced = replaced && args[0] & CLONE_NEWUSER;
	else if (number == SYS_setns)
		replaced = replaced && (args[1] & CLONE_NEWUSER || (namespace && user_namespace() && namespace != user_namespace()));
	if (replaced)
		note_thread_change();
	return result;
}

void softib_note_prctl(int option, unsigned long first_arg)
{
	if (option == PR_SET_PTRACER)
		softib_note_ptracer(first_arg != 0);
	if (option == PR_SET_KEEPCAPS || option == PR_SET_SECUREBITS || option == PR_CAPBSET_DROP ||
	    (option == PR_CAP_AMBIENT && first_arg != PR_CAP_AMBIENT_IS_SET))
		note_thread_change();
}

EXPORT int prctl(int option, ...)
{
	unsigned long args[4];
	va_list list;

	va_start(list, option);
	for (int i = 0; i < 4; i++)
		args[i] = va_arg(list, unsigned long);
	va_end(list);

	int result = REAL(prctl)(option, args[0], args[1], args[2], args[3]);

	if (result == 0)
		softib_note_prctl(option, args[0]);
	return result;
}

EXPORT int setfsuid(uid_t user)
{
	return softib_syscall_watching_credentials(SYS_setfsuid, (long[6]){ user });
}

EXPORT int setfsgid(gid_t group)
{
	return softib_syscall_watching_credentials(SYS_setfsgid, (long[6]){ group });
}

EXPORT int capset(void *header, const void *data)
{
	return softib_syscall_watching_credentials(SYS_capset, (long[6]){ (long)header, (long)data });
}

/* What a new thread needs. It is not on the heap, since a sanitizer's allocator may not know the thread yet. */
struct start {
	uint64_t credentials, broadcasts_seen;
	void *routine, *arg;
};

/* Returns NULL if the thread can do without. */
static struct start *prepare_start(void *routine, void *arg)
{
	if (softib_current_credentials() == 0)
		return NULL;

	struct start *start = (void *)syscall(SYS_mmap, NULL, sizeof(*start), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0L);

	if (start == MAP_FAILED)
		return NULL; /* nor will there be room for its stack */
	*start = (struct start){ softib_credentials, broadcasts_seen, routine, arg };
	return start;
}

static struct start inherit(struct start *page)
{
	struct start start = *page;

	syscall(SYS_munmap, page, sizeof(*page));
	softib_credentials = start.credentials;
	broadcasts_seen = start.broadcasts_seen;
	return start;
}

static void *start_posix_thread(void *page)
{
	struct start start = inherit(page);
	void *(*routine)(void *) = start.routine;

	return routine(start.arg);
}

static int start_c11_thread(void *page)
{
	struct start start = inherit(page);
	thrd_start_t routine = start.routine;

	return routine(start.arg);
}

EXPORT int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *), void *arg)
{
	struct start *start = prepare_start(routine, arg);

	if (!start)
		return REAL(pthread_create)(thread, attributes, routine, arg);

	int error = REAL(pthread_create)(thread, attributes, start_posix_thread, start);

	if (error)
		syscall(SYS_munmap, start, sizeof(*start));
	return error;
}

EXPORT int thrd_create(thrd_t *thread, thrd_start_t routine, void *arg)
{
	struct start *start = prepare_start(routine, arg);

	if (!start)
		return REAL(thrd_create)(thread, routine, arg);

	int result = REAL(thrd_create)(thread, start_c11_thread, start);

	if (result != thrd_success)
		syscall(SYS_munmap, start, sizeof(*start));
	return result;
}
