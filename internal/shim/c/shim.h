/*
 * What the shim's files share. The shim is loaded into every program under
 * softib, so a wrapper leaves errno alone unless it fails, allocates nothing
 * for calls that are not ours, and starts no thread but that of lender.c.
 *
 * Every file is compiled with _GNU_SOURCE, without _FORTIFY_SOURCE, and with
 * hidden visibility. Only 64-bit Linux is supported.
 */
#ifndef SOFTIB_SHIM_H
#define SOFTIB_SHIM_H

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))

/* Exports a second name, such as open64, for a wrapper in the same file. */
#define EXPORT_ALIAS(name, target) __asm__(".globl " #name "\n.set " #name ", " #target)

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Keeps the compiler from dropping a test for null. libc's headers say that many arguments never are, but programs pass null. */
#define MAY_BE_NULL(pointer) __asm__("" : "+r"(pointer))

/* libc.c */

struct softib_symbol {
	const char *name;
	void *address;
};

void *softib_resolve(struct softib_symbol *symbol);
void *softib_resolve_in_glibc(struct softib_symbol *symbol);

/*
 * The function that a wrapper hides: REAL(close)(fd). All are looked up at load
 * time, because dlsym is not safe in a signal handler or after vfork.
 */
#define REAL(function)                                                                      \
	({                                                                                  \
		static struct softib_symbol symbol_                                         \
			__attribute__((section("softib_symbols"), used)) = { #function, NULL }; \
		void *address_ = __atomic_load_n(&symbol_.address, __ATOMIC_RELAXED);       \
		(__typeof__(function) *)(address_ ? address_ : softib_resolve(&symbol_));   \
	})

/*
 * glibc's own function, past any library that intercepts it, for what is the kernel's business on Linux.
 * ThreadSanitizer would see our copies but not the atomics that order them, and report races that there are not.
 * And it would take our lock for the program's, and miss races that there are.
 */
#define GLIBC(function)                                                                            \
	({                                                                                         \
		static struct softib_symbol symbol_ = { #function, NULL };                         \
		void *address_ = __atomic_load_n(&symbol_.address, __ATOMIC_RELAXED);              \
		(__typeof__(function) *)(address_ ? address_ : softib_resolve_in_glibc(&symbol_)); \
	})

/*
 * The shim's own system calls go past its wrapper of syscall. Where the kernel takes a long, pass one:
 * the sixth argument goes on the stack, and there clang leaves the upper half of an int as it was.
 */
void *softib_libc_syscall(void);
#define syscall(...) ((__typeof__(&syscall))softib_libc_syscall())(__VA_ARGS__)

static inline int softib_fail(int error)
{
	errno = error;
	return -1;
}

/* table.c */

/* An open file description in the daemon. Duplicates of a descriptor share one. */
struct softib_file;

/* Returns the file behind fd, or NULL for a foreign one, which costs no system call. */
struct softib_file *softib_file(int fd);

/* The tag that softib_open was given; 0 for devices and event files. */
int softib_tag(const struct softib_file *file);

/* descriptors.c */

/* Whether fd is a device of ours. On Linux only the event files have a fasync operation. */
bool softib_lacks_sigio(int fd);

/*
 * files.c and calls.c. These connect on first use, and return -1 with errno as libc does.
 * read, write, ioctl, close, dup and fcntl already work on what they open.
 */

/* Calls linux.System.Open. O_CLOEXEC and O_NONBLOCK in flags take effect. */
int softib_open(const char *name, int flags, int tag);

/* Calls linux.System.Query. Returns the answer's full length, which may exceed size. */
ssize_t softib_query(const void *request, size_t length, void *answer, size_t size);

/* Call the linux.File behind fd. On ErrWouldBlock they wait, unless O_NONBLOCK or MSG_DONTWAIT. */
ssize_t softib_read(int fd, void *buffer, size_t size, int msg_flags);
ssize_t softib_write(int fd, const void *data, size_t length, int msg_flags);
int softib_ioctl(int fd, unsigned long request, void *arg, int msg_flags);

/* message.c */

/* Prints a line on standard error. Programs retry, so each place does that only the first time. */
#define softib_complain(...)                                                    \
	({                                                                      \
		static bool complained_;                                        \
		if (!__atomic_exchange_n(&complained_, true, __ATOMIC_RELAXED)) \
			softib_print_line(__VA_ARGS__);                         \
	})

void softib_print_line(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* io.c */

/* Whether the kernel answers this request for any file. */
bool softib_is_generic_ioctl(uint32_t request);

/* lender.c */

/* The program has an IP socket, which the daemon may want to cut. */
void softib_start_lender(void);

/* Makes the system call unshare or setns, and ends the lender's thread if that is in the way. */
int softib_change_namespaces(long number, const long args[6]);

/* adopt.c */

/* Notes the descriptors that a message has brought. */
void softib_note_received(struct msghdr *message);

/* paths_file.c */

/* Corrects what the kernel said of fd, if it is ours or lies in the node's tree. */
void softib_correct_stat(int fd, struct stat *st);

/* interfaces_list.c */

/* Answers an interface ioctl that concerns one of our interfaces, and says whether it did. */
bool softib_interface_ioctl(int fd, unsigned long request, void *arg, int *result);

#endif
