/* Does two things that the shim complains of, twice each. */
#include <fts.h>
#include <stdio.h>

int main(void)
{
	char *paths[] = { "/sys/class/infiniband", NULL };

	for (int i = 0; i < 2; i++) {
		fopen("/dev/infiniband/umad0", "r+");
		fts_open(paths, FTS_PHYSICAL, NULL);
	}
	return 0;
}
