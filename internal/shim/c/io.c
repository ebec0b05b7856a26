/* The wrappers that use a descriptor. */
#include <linux/sockios.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

#include "core.h"
#include "pin.h"

#define RDMA_IOCTL_TYPE 0x1b
#define ENDED_READ_NANOSECONDS 20000000

/* Once the fabric has ended every read fails. A program that logs that and tries again would soon fill the disk. */
static void pause_if_fabric_ended(int fd)
{
	struct softib_file *file = softib_file(fd);

	if (file && softib_daemon_died(file))
		nanosleep(&(struct timespec){ 0, ENDED_READ_NANOSECONDS }, NULL);
	errno = EIO;
}

static ssize_t read_any(int fd, void *buffer, size_t size)
{
	if (!softib_file_or_adopted(fd))
		return REAL(read)(fd, buffer, size);

	ssize_t length = softib_read(fd, buffer, size, 0);

	if (length < 0 && errno == EIO)
		pause_if_fabric_ended(fd);
	return length;
}

EXPORT ssize_t read(int fd, void *buffer, size_t size)
{
	return read_any(fd, buffer, size);
}

/* libc's own reports an overflow. */
EXPORT ssize_t __read_chk(int fd, void *buffer, size_t size, size_t capacity)
{
	return size <= capacity ? read_any(fd, buffer, size) : REAL(__read_chk)(fd, buffer, size, capacity);
}

EXPORT ssize_t write(int fd, const void *data, size_t length)
{
	struct softib_file *file = softib_file_unchecked(fd);

	if (file && softib_fast_write(file, data, length))
		return length;
	return softib_file_or_adopted(fd) ? softib_write(fd, data, length, 0) : REAL(write)(fd, data, length);
}

/* These files take one part at a time, until one fails or comes short: see do_loop_readv_writev in Linux. */
static ssize_t transfer_parts(int fd, const struct iovec *parts, int count, bool writing)
{
	ssize_t total = 0;

	if (count < 0 || count > IOV_MAX)
		return softib_fail(EINVAL);
	for (const struct iovec *part = parts; part < parts + count; part++) {
		if (part->iov_len == 0)
			continue;

		ssize_t done = writing ? softib_write(fd, part->iov_base, part->iov_len, 0) :
					 softib_read(fd, part->iov_base, part->iov_len, 0);

		if (done < 0)
			return total ?: -1;
		total += done;
		if ((size_t)done != part->iov_len)
			break;
	}
	return total;
}

/* A netlink socket is not among those files. */
static bool takes_parts(int fd)
{
	const struct softib_file *file = softib_file_or_adopted(fd);

	return file && !file->tag;
}

EXPORT ssize_t readv(int fd, const struct iovec *parts, int count)
{
	return takes_parts(fd) ? transfer_parts(fd, parts, count, false) : REAL(readv)(fd, parts, count);
}

EXPORT ssize_t writev(int fd, const struct iovec *parts, int count)
{
	return takes_parts(fd) ? transfer_parts(fd, parts, count, true) : REAL(writev)(fd, parts, count);
}

bool softib_is_generic_ioctl(uint32_t request)
{
	return request == FIONBIO || request == FIOASYNC || request == FIOCLEX || request == FIONCLEX;
}

EXPORT int ioctl(int fd, unsigned long request, ...)
{
	struct softib_file *file = softib_file_unchecked(fd);
	va_list list;
	int result;

	va_start(list, request);
	void *arg = va_arg(list, void *);
	va_end(list);
	if (file && softib_fast_ioctl(file, request, arg))
		return 0;
	if ((uint32_t)request == FIOASYNC && softib_lacks_sigio(fd) && arg) /* see ioctl_fioasync in Linux */
		return *(const int *)arg ? softib_fail(ENOTTY) : 0;
	if (_IOC_TYPE(request) == SOCK_IOC_TYPE && softib_interface_ioctl(fd, request, arg, &result))
		return result;
	if (!softib_is_generic_ioctl(request) && (softib_file(fd) || (_IOC_TYPE(request) == RDMA_IOCTL_TYPE && softib_adopt(fd))))
		return softib_ioctl(fd, request, arg, 0);
	softib_note_ioctl(request, arg);
	return REAL(ioctl)(fd, request, arg);
}

static int describe(int fd, struct stat *st)
{
	int result = REAL(fstat)(fd, st);

	if (result == 0)
		softib_correct_stat(fd, st);
	return result;
}

EXPORT int fstat(int fd, struct stat *st)
{
	return describe(fd, st);
}
EXPORT_ALIAS(fstat64, fstat);

/*
 * What fstat is called in programs built before glibc 2.33. 64-bit Linux has one version of the struct.
 * It must not call fstat by name: a sanitizer's comes first, and calls this.
 */
EXPORT int __fxstat(int version, int fd, struct stat *st)
{
	(void)version;
	return describe(fd, st);
}
EXPORT_ALIAS(__fxstat64, __fxstat);
