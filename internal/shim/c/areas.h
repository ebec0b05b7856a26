/* The process's mappings, as the kernel lists them, and keeping other threads off one. */
#ifndef SOFTIB_AREAS_H
#define SOFTIB_AREAS_H

#include "watch.h"

#define SOFTIB_MOVED_NAME "softib-moved"

struct softib_area {
	uintptr_t start, end;
	uint64_t offset, inode;
	int protection;
	bool shared;
	bool anonymous; /* and neither the kernel's nor a stack */
	bool moved;     /* a mapping of a file of moved pages */
};

/* Calls visit with the part of each mapping that lies from start to end. False if they cannot be listed. */
bool softib_each_area(uintptr_t start, uintptr_t end, void (*visit)(const struct softib_area *, void *), void *arg);

/* Makes other threads that write to the range wait for softib_thaw. False if that cannot be done. */
bool softib_freeze(uintptr_t start, size_t length, bool anonymous, int *handle);
void softib_thaw(int handle);

#endif
