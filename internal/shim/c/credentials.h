/*
 * Linux takes a write to a uverbs or rdma_cm file only from a thread that has the very credentials that opened it:
 * ib_safe_file_access compares two pointers. The shim has a number where the kernel has the pointer.
 */
#ifndef SOFTIB_CREDENTIALS_H
#define SOFTIB_CREDENTIALS_H

#include "core.h"

/* Openers that no thread can be. */
#define SOFTIB_OTHER_PROCESS UINT64_MAX
#define SOFTIB_FORMER_CREDENTIALS (UINT64_MAX - 1)

/* The thread's number. It may be out of date, but then it is no file's. */
extern __thread uint64_t softib_credentials __attribute__((tls_model("initial-exec"), visibility("hidden")));

uint64_t softib_current_credentials(void);

/* Makes no call. It misses only a child of vfork. */
static inline bool softib_is_opener(const struct softib_file *file)
{
	return LOAD(file->opener) == softib_credentials && *LOAD(softib_original);
}

enum softib_writer softib_writer_of(const struct softib_file *file);

/* Notes that the process is a new child, with credentials of its own. */
void softib_fork_credentials(void);

/* Makes a system call, and notes if it has replaced the thread's credentials. */
long softib_syscall_watching_credentials(long number, const long args[6]);

/* Notes what a prctl that has succeeded did to the thread's credentials, or to the process's tracer. */
void softib_note_prctl(int option, unsigned long first_arg);

#endif
