/*
 * The pages that glibc's allocator gives back. Its calls to munmap, madvise and brk stay within libc,
 * so they are inferred from a block's header and from the size of its heap. Other allocators call
 * the wrappers in watch.c.
 */
#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "move.h"

/* What precedes a block. For one that is a mapping of its own, before is the padding ahead of this. */
struct chunk {
	size_t before, size;
};

enum { OWN_MAPPING = 2, THREAD_ARENA = 4, CHUNK_FLAGS = 7 };

/* What starts each heap of a thread's arena. */
struct thread_heap {
	void *arena, *previous;
	size_t size;
};

/* Where system_mem, the size of all of an arena's heaps, lies in the struct malloc_state of glibc 2.27 to 2.42. */
#define SYSTEM_MEM_OFFSET 2184
#define LAST_KNOWN_GLIBC "2.42"

#define THREAD_HEAP_BYTES ((uintptr_t)64 << 20)

extern void *__curbrk;

static bool heap_is_glibcs, arena_is_known;

__attribute__((constructor)) static void identify_allocator(void)
{
	const char *preloaded = getenv("LD_PRELOAD") ?: "", *tunables = getenv("GLIBC_TUNABLES") ?: "";
	Dl_info allocator, libc;

	/* valgrind swaps the allocator under its symbols, and with huge pages a thread's heap has another size. */
	heap_is_glibcs = !strstr(preloaded, "vgpreload") && !strstr(tunables, "malloc.hugetlb") &&
			 dladdr(REAL(free), &allocator) && dladdr(gnu_get_libc_version(), &libc) &&
			 allocator.dli_fbase == libc.dli_fbase;
	arena_is_known = strverscmp(gnu_get_libc_version(), LAST_KNOWN_GLIBC) <= 0;
}

/* The memory that may shrink when a block is freed. */
struct extent {
	const struct thread_heap *heap; /* or NULL for the one that ends at the break */
	bool may_vanish;
	uintptr_t end;
};

static struct extent main_heap(void)
{
	return (struct extent){ .end = (uintptr_t)LOAD(__curbrk) };
}

static inline __attribute__((always_inline)) struct extent heap_of(const struct chunk *chunk)
{
	if (!(chunk->size & THREAD_ARENA))
		return main_heap();

	const struct thread_heap *heap = (void *)((uintptr_t)chunk & -THREAD_HEAP_BYTES);

	return (struct extent){ heap, heap->previous != NULL, (uintptr_t)heap + LOAD(heap->size) };
}

static uintptr_t present_end(const struct extent *extent)
{
	uintptr_t start = (uintptr_t)extent->heap;
	size_t size;

	if (!extent->heap)
		return main_heap().end;
	if (!extent->may_vanish)
		return start + LOAD(extent->heap->size);
	if (!softib_may_be_registered(start, THREAD_HEAP_BYTES))
		return extent->end;

	/* Another thread may unmap it at any moment, so the kernel does the reading. */
	struct iovec to = { &size, sizeof(size) }, from = { (void *)&extent->heap->size, sizeof(size) };
	int saved = errno;

	if (syscall(SYS_process_vm_readv, getpid(), &to, 1L, &from, 1L, 0L) < 0)
		size = errno == EFAULT ? 0 : extent->end - start;
	errno = saved;
	return start + size;
}

static void report_shrinking(uint64_t serial, struct extent before, const char *by)
{
	uintptr_t end = present_end(&before);

	if (end >= before.end)
		return;
	end = softib_page_up(end);
	if (end < before.end)
		softib_lose(serial, end, before.end - end, by);
}

static uintptr_t mapping_start(const struct chunk *chunk)
{
	return (uintptr_t)chunk - chunk->before;
}

static size_t mapping_length(const struct chunk *chunk)
{
	return chunk->before + (chunk->size & ~(size_t)CHUNK_FLAGS);
}

/* Returns a word that changes whenever the heap shrinks, and stays mapped if the heap vanishes. NULL if none is known. */
static const size_t *size_indicator(const struct extent *extent)
{
	if (!extent->heap)
		return (const size_t *)&__curbrk;
	if (!extent->may_vanish)
		return &extent->heap->size;
	return arena_is_known ? (const size_t *)((char *)extent->heap->arena + SYSTEM_MEM_OFFSET) : NULL;
}

/* A block's heap as it was before a call that may trim it. */
struct trim_watch {
	struct extent heap;
	const size_t *indicator;
	size_t before;
};

static inline __attribute__((always_inline)) struct trim_watch watch_for_trim(const void *block)
{
	const struct extent heap = heap_of((const struct chunk *)block - 1);
	const size_t *indicator = size_indicator(&heap);

	return (struct trim_watch){ heap, indicator, indicator ? LOAD(*indicator) : 0 };
}

static inline __attribute__((always_inline)) void report_trim(struct trim_watch watch, uint64_t serial, const char *by)
{
	if (!watch.indicator || LOAD(*watch.indicator) != watch.before)
		report_shrinking(serial, watch.heap, by);
}

static inline bool is_watched(const void *block, uint64_t serial)
{
	return (serial || LOAD(softib_moved_end)) && block && heap_is_glibcs;
}

static inline bool has_own_mapping(const void *block)
{
	return ((const struct chunk *)block - 1)->size & OWN_MAPPING;
}

static __attribute__((noinline)) void free_mapping(void *block, uint64_t serial)
{
	const struct chunk *chunk = (struct chunk *)block - 1;

	softib_lose(serial, mapping_start(chunk), mapping_length(chunk), "free");
	softib_find_moved(mapping_start(chunk), mapping_length(chunk), true);
	REAL(free)(block);
}

static __attribute__((noinline)) void free_in_heap(void *block, uint64_t serial)
{
	const struct trim_watch watch = watch_for_trim(block);

	REAL(free)(block);
	report_trim(watch, serial, "free, which trimmed the heap");
}

EXPORT void softib_free(void *block)
{
	uint64_t serial = softib_serial();

	if (!is_watched(block, serial))
		REAL(free)(block);
	else if (has_own_mapping(block))
		free_mapping(block, serial);
	else
		free_in_heap(block, serial);
}
EXPORT_TO_LINKER(free);

static void *reallocate_mapping(void *block, size_t size)
{
	const struct chunk *chunk = (struct chunk *)block - 1;
	uintptr_t start = mapping_start(chunk);
	size_t length = mapping_length(chunk);
	uint64_t serial = softib_before_loss(start, length);

	if (softib_may_be_moved(start, length))
		softib_unmove(start, length);

	void *result = REAL(realloc)(block, size);
	size_t kept = result == block ? mapping_length(chunk) : 0;

	if ((result || !size) && kept < length)
		softib_lose(serial, start + kept, length - kept, "realloc");
	return result;
}

EXPORT void *softib_realloc(void *block, size_t size)
{
	uint64_t serial = softib_serial();

	if (!is_watched(block, serial))
		return REAL(realloc)(block, size);
	if (has_own_mapping(block))
		return reallocate_mapping(block, size);

	const struct trim_watch watch = watch_for_trim(block);
	void *result = REAL(realloc)(block, size);

	report_trim(watch, serial, "realloc, which trimmed the heap");
	return result;
}
EXPORT_TO_LINKER(realloc);

/* This discards free pages anywhere in any heap. The daemon finds them by which are no longer present. */
EXPORT int softib_malloc_trim(size_t pad)
{
	uint64_t serial = softib_serial();

	if (!serial)
		return REAL(malloc_trim)(pad);
	softib_notify(SOFTIB_OP_TRIMMING, 0);

	struct extent heap = main_heap();
	int result = REAL(malloc_trim)(pad);

	report_shrinking(serial, heap, "malloc_trim");
	softib_notify(SOFTIB_OP_TRIMMED, 0);
	return result;
}
EXPORT_TO_LINKER(malloc_trim);

EXPORT int softib_brk(void *end)
{
	struct extent heap = main_heap();
	uint64_t serial = (uintptr_t)end < heap.end ? softib_before_loss((uintptr_t)end, heap.end - (uintptr_t)end) : 0;
	int result = REAL(brk)(end);

	report_shrinking(serial, heap, "brk");
	return result;
}
EXPORT_TO_LINKER(brk);

EXPORT void *softib_sbrk(intptr_t increment)
{
	struct extent heap = main_heap();
	uint64_t serial = increment < 0 ? softib_before_loss(heap.end + increment, -(uintptr_t)increment) : 0;
	void *result = REAL(sbrk)(increment);

	report_shrinking(serial, heap, "sbrk");
	return result;
}
EXPORT_TO_LINKER(sbrk);
