/* Uses the wrappers that an older glibc names, or finds, in another way. */
#include <assert.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <gnu/libc-version.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEVICE "/dev/infiniband/uverbs0"
#define IS_DEVICE(call) assert((st.st_mode = 0, call) == 0 && S_ISCHR(st.st_mode))

int main(void)
{
	struct stat st;
	glob_t found;
	int status;

	assert(!dlerror());
	int fd = open(DEVICE, O_RDWR);

	IS_DEVICE(stat(DEVICE, &st));
	IS_DEVICE(lstat(DEVICE, &st));
	IS_DEVICE(fstat(fd, &st));
	IS_DEVICE(fstatat(AT_FDCWD, DEVICE, &st, 0));

	/* Interpreters look functions up by name, and so find those that this glibc lacks. */
	IS_DEVICE(((__typeof__(stat) *)dlsym(RTLD_DEFAULT, "stat"))(DEVICE, &st));
	IS_DEVICE(((__typeof__(lstat) *)dlsym(RTLD_DEFAULT, "lstat"))(DEVICE, &st));
	IS_DEVICE(((__typeof__(fstat) *)dlsym(RTLD_DEFAULT, "fstat"))(fd, &st));
	IS_DEVICE(((__typeof__(fstatat) *)dlsym(RTLD_DEFAULT, "fstatat"))(AT_FDCWD, DEVICE, &st, 0));

	assert(glob("/sys/class/infiniband/*/ports/1", GLOB_MARK, NULL, &found) == 0 && found.gl_pathc == 1);
	assert(realpath("/sys/class/infiniband/softib0/device", NULL));

	if (fork() == 0)
		_exit(open(DEVICE, O_RDWR) < 0);
	assert(wait(&status) > 0 && status == 0);
	printf("all is well on glibc %s\n", gnu_get_libc_version());
}
