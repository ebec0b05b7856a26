/*
 * The wrappers that list directories. Those that both the machine and the node have entries
 * in, such as /sys/class/net, stay the machine's own, with the node's entries added at the end.
 */
#include "node.h"

#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

/* A directory of the machine to which the node adds entries. */
struct shared_directory {
	const char *path;
	/* Stores the name and type of one of the node's entries. Returns false after the last. */
	bool (*entry_at)(const char *path, size_t position, struct dirent *out);
};

static bool name_entry(struct dirent *out, const char *name, unsigned char type)
{
	strcpy(out->d_name, name);
	out->d_type = type;
	return true;
}

static bool class_at(const char *path, size_t position, struct dirent *out)
{
	static const char *const classes[] = { "infiniband", "infiniband_mad", "infiniband_verbs" };
	(void)path;
	return position < COUNT(classes) && name_entry(out, classes[position], DT_DIR);
}

static bool interface_at(const char *path, size_t position, struct dirent *out)
{
	const struct softib_interface *interface = softib_interface_at(position);
	(void)path;
	return interface && name_entry(out, interface->name, DT_LNK);
}

/* Unlike the two above, this one asks the daemon, since adapters come and go. */
static bool tree_entry_at(const char *path, size_t position, struct dirent *out)
{
	struct dirent records[4];
	ssize_t length;
	bool found = false;
	int fd = softib_open_tree_directory(path);
	if (fd < 0)
		return false;
	while (!found && (length = syscall(SYS_getdents64, fd, records, sizeof(records))) > 0) {
		for (ssize_t offset = 0; !found && offset < length;) {
			const struct dirent *record = (const struct dirent *)((const char *)records + offset);
			if (record->d_name[0] != '.' && position-- == 0)
				found = name_entry(out, record->d_name, record->d_type);
			offset += record->d_reclen;
		}
	}
	syscall(SYS_close, fd);
	return found;
}

static const struct shared_directory shared_directories[] = {
	{ "/sys/class", class_at },
	{ "/sys/class/net", interface_at },
	{ "/sys/class/pci_bus", tree_entry_at },
	{ "/sys/bus/pci/devices", tree_entry_at },
	{ "/sys/bus/pci/drivers", tree_entry_at },
	{ "/sys/devices", tree_entry_at },
};

static struct listing {
	DIR *directory;
	const struct shared_directory *shared;
	size_t position;
	struct dirent entry;
} listings[64];
static int open_listings;

static struct listing *find_listing(const DIR *directory)
{
	if (__atomic_load_n(&open_listings, __ATOMIC_RELAXED) == 0)
		return NULL;
	for (size_t i = 0; i < COUNT(listings); i++)
		if (__atomic_load_n(&listings[i].directory, __ATOMIC_RELAXED) == directory)
			return &listings[i];
	return NULL;
}

static const struct shared_directory *shared_directory_of(int fd)
{
	struct statfs filesystem;
	char path[SOFTIB_PATH_SIZE];
	if (fstatfs(fd, &filesystem) != 0 || filesystem.f_type != SYSFS_MAGIC || !softib_directory_path(fd, path))
		return NULL;
	for (size_t i = 0; i < COUNT(shared_directories); i++)
		if (strcmp(path, shared_directories[i].path) == 0)
			return &shared_directories[i];
	return NULL;
}

static DIR *start_listing(DIR *directory)
{
	if (!directory || !softib_has_node())
		return directory;
	int saved = errno;
	const struct shared_directory *shared = shared_directory_of(dirfd(directory));
	errno = saved;
	for (size_t i = 0; shared && i < COUNT(listings); i++) {
		DIR *none = NULL;
		if (__atomic_compare_exchange_n(&listings[i].directory, &none, directory, false, __ATOMIC_ACQUIRE,
						__ATOMIC_RELAXED)) {
			listings[i].shared = shared;
			listings[i].position = 0;
			__atomic_add_fetch(&open_listings, 1, __ATOMIC_RELAXED);
			break;
		}
	}
	return directory;
}

EXPORT DIR *opendir(const char *path)
{
	struct softib_place place;
	return start_listing(REAL(opendir)(softib_locate(AT_FDCWD, path, &place)));
}

EXPORT DIR *fdopendir(int fd)
{
	return start_listing(REAL(fdopendir)(fd));
}

static size_t record_length(const char *name)
{
	return (offsetof(struct dirent, d_name) + strlen(name) + sizeof(uint64_t)) / sizeof(uint64_t) * sizeof(uint64_t);
}

/* Stores the node's next entry that the machine's directory, fd, lacks. Returns false after the last. */
static bool next_added(int fd, const struct shared_directory *shared, size_t *position, struct dirent *out)
{
	int saved = errno;
	bool found = false;
	while (!found && shared->entry_at(shared->path, *position, out)) {
		out->d_ino = UINT32_MAX - 1 - (*position)++;
		out->d_reclen = (unsigned short)record_length(out->d_name);
		found = syscall(SYS_faccessat, fd, out->d_name, F_OK) != 0;
	}
	errno = saved;
	return found;
}

static struct dirent *next_entry(DIR *directory)
{
	struct listing *listing = find_listing(directory);
	struct dirent *entry = REAL(readdir)(directory);
	if (entry || !listing)
		return entry;
	return next_added(dirfd(directory), listing->shared, &listing->position, &listing->entry) ? &listing->entry : NULL;
}

EXPORT struct dirent *readdir(DIR *directory)
{
	return next_entry(directory);
}
EXPORT_ALIAS(readdir64, readdir);

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
EXPORT int readdir_r(DIR *directory, struct dirent *out, struct dirent **result)
{
	if (!find_listing(directory))
		return REAL(readdir_r)(directory, out, result);
	const struct dirent *entry = next_entry(directory);
	*result = entry ? memcpy(out, entry, offsetof(struct dirent, d_name) + strlen(entry->d_name) + 1) : NULL;
	return 0;
}
#pragma GCC diagnostic pop
EXPORT_ALIAS(readdir64_r, readdir_r);

/* Returns the length of the records, with the node's after them as far as there is room. */
static size_t append_records(int fd, const struct shared_directory *shared, char *records, size_t length, size_t size, off_t next)
{
	struct dirent entry = { 0 };
	for (size_t position = 0; next_added(fd, shared, &position, &entry);) {
		if (entry.d_reclen > size - length)
			continue;
		entry.d_off = next;
		memcpy(records + length, &entry, entry.d_reclen);
		length += entry.d_reclen;
	}
	return length;
}

/* A bare descriptor has no listing to count in. So the node's entries come with ".", and the machine's with the next call. */
ssize_t softib_read_entries(int fd, void *buffer, size_t size)
{
	ssize_t length = syscall(SYS_getdents64, fd, buffer, size < INT_MAX ? size : INT_MAX);
	size_t dot_length = record_length(".");
	struct dirent first;
	if (length < (ssize_t)dot_length || !softib_has_node())
		return length;
	memcpy(&first, buffer, dot_length);

	int saved = errno;
	const struct shared_directory *shared = strncmp(first.d_name, ".", sizeof(".")) == 0 ? shared_directory_of(fd) : NULL;
	if (shared && syscall(SYS_lseek, fd, first.d_off, SEEK_SET) >= 0)
		length = (ssize_t)append_records(fd, shared, buffer, dot_length, size, first.d_off);
	errno = saved;
	return length;
}

EXPORT ssize_t getdents64(int fd, void *buffer, size_t size)
{
	return softib_read_entries(fd, buffer, size);
}

EXPORT void rewinddir(DIR *directory)
{
	struct listing *listing = find_listing(directory);
	if (listing)
		listing->position = 0;
	REAL(rewinddir)(directory);
}

EXPORT int closedir(DIR *directory)
{
	MAY_BE_NULL(directory);
	struct listing *listing = directory ? find_listing(directory) : NULL;
	if (listing) {
		__atomic_sub_fetch(&open_listings, 1, __ATOMIC_RELAXED);
		__atomic_store_n(&listing->directory, NULL, __ATOMIC_RELEASE);
	}
	return REAL(closedir)(directory);
}

typedef int entry_filter(const struct dirent *);
typedef int entry_order(const struct dirent **, const struct dirent **);

static int compare_entries(const void *a, const void *b, void *order)
{
	return (*(entry_order **)order)((const struct dirent **)a, (const struct dirent **)b);
}

/* libc's scandir reads the directory behind our back, so it would miss the added entries. */
static int scan(DIR *directory, struct dirent ***out, entry_filter *filter, entry_order *order)
{
	struct dirent **entries = NULL, *entry;
	size_t count = 0;
	while ((entry = readdir(directory))) {
		if (filter && !filter(entry))
			continue;
		struct dirent *copy = calloc(1, sizeof(*copy));
		struct dirent **longer = copy ? reallocarray(entries, count + 1, sizeof(*entries)) : NULL;
		if (!longer) {
			free(copy);
			while (count > 0)
				free(entries[--count]);
			free(entries);
			return softib_fail(ENOMEM);
		}
		entries = longer;
		entries[count++] = memcpy(copy, entry, offsetof(struct dirent, d_name) + strlen(entry->d_name) + 1);
	}
	if (order && count > 0)
		qsort_r(entries, count, sizeof(*entries), compare_entries, &order);
	*out = entries;
	return (int)count;
}

EXPORT int scandirat(int dirfd, const char *path, struct dirent ***out, entry_filter *filter, entry_order *order)
{
	if (strncmp(path, "/sys/", strlen("/sys/")) != 0) {
		struct softib_place place;
		return REAL(scandirat)(dirfd, softib_locate(dirfd, path, &place), out, filter, order);
	}
	DIR *directory = opendir(path);
	if (!directory)
		return -1;
	int count = scan(directory, out, filter, order);
	closedir(directory);
	return count;
}
EXPORT_ALIAS(scandirat64, scandirat);

EXPORT int scandir(const char *path, struct dirent ***out, entry_filter *filter, entry_order *order)
{
	return scandirat(AT_FDCWD, path, out, filter, order);
}
EXPORT_ALIAS(scandir64, scandir);

static void *glob_open(const char *path)
{
	return opendir(path);
}

static struct dirent *glob_read(void *directory)
{
	return readdir(directory);
}

static void glob_close(void *directory)
{
	closedir(directory);
}

bool softib_may_match_in_tree(const char *pattern)
{
	return pattern[0] == '/' ? strstr(pattern, "/sys/") || strstr(pattern, "/dev/infiniband") : softib_may_be_in_tree();
}

EXPORT int glob(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *out)
{
	if (!softib_may_match_in_tree(pattern) || (flags & GLOB_ALTDIRFUNC))
		return REAL(glob)(pattern, flags, on_error, out);
	out->gl_opendir = glob_open;
	out->gl_readdir = glob_read;
	out->gl_closedir = glob_close;
	out->gl_stat = stat;
	out->gl_lstat = lstat;
	int result = REAL(glob)(pattern, flags | GLOB_ALTDIRFUNC, on_error, out);
	out->gl_flags &= ~GLOB_ALTDIRFUNC;
	return result;
}
EXPORT_ALIAS(glob64, glob);
