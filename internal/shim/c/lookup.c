/*
 * dlsym(RTLD_NEXT) for wrappers that are called before the shim's constructor. Their caller may be an allocator
 * that is starting up, or dlerror, and dlsym would enter either again: jemalloc then hangs, and glibc 2.31 crashes.
 */
#include <link.h>
#include <string.h>

#include "shim.h"

enum { NOT_THE_DEFAULT_VERSION = 0x8000 };

/* What DT_GNU_HASH points to. A Bloom filter follows, then the buckets, then a hash for each symbol from first on. */
struct hash_table {
	uint32_t buckets, first, filter_words, filter_shift;
	ElfW(Addr) filter[];
};

struct search {
	const char *name;
	bool past_the_shim;
	void *address;
};

/* The loader has added the library's address to these entries. */
static const void *entry(const ElfW(Dyn) *dynamic, ElfW(Sxword) tag)
{
	for (; dynamic->d_tag != DT_NULL; dynamic++)
		if (dynamic->d_tag == tag)
			return (const void *)dynamic->d_un.d_ptr;
	return NULL;
}

static uint32_t hash_of(const char *name)
{
	uint32_t hash = 5381;

	while (*name)
		hash = hash * 33 + (unsigned char)*name++;
	return hash;
}

static const ElfW(Sym) *definition(const ElfW(Dyn) *dynamic, const char *name)
{
	const struct hash_table *table = entry(dynamic, DT_GNU_HASH);
	const ElfW(Sym) *symbols = entry(dynamic, DT_SYMTAB);
	const ElfW(Versym) *versions = entry(dynamic, DT_VERSYM);
	const char *names = entry(dynamic, DT_STRTAB);

	if (!table || !table->buckets)
		return NULL;

	const uint32_t *buckets = (const uint32_t *)(table->filter + table->filter_words), *hashes = buckets + table->buckets;

	for (uint32_t i = buckets[hash_of(name) % table->buckets]; i; i = hashes[i - table->first] & 1 ? 0 : i + 1)
		if (ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC && symbols[i].st_shndx != SHN_UNDEF &&
		    !(versions && versions[i] & NOT_THE_DEFAULT_VERSION) && !strcmp(names + symbols[i].st_name, name))
			return &symbols[i];
	return NULL;
}

static int search_library(struct dl_phdr_info *library, size_t size, void *data)
{
	struct search *search = data;

	(void)size;
	for (const ElfW(Phdr) *segment = library->dlpi_phdr; segment < library->dlpi_phdr + library->dlpi_phnum; segment++) {
		if (segment->p_type != PT_DYNAMIC || !(segment->p_flags & PF_W)) /* a read-only one is not relocated */
			continue;

		const ElfW(Dyn) *dynamic = (const void *)(library->dlpi_addr + segment->p_vaddr);
		const ElfW(Sym) *symbol = search->past_the_shim ? definition(dynamic, search->name) : NULL;

		if (symbol)
			search->address = (void *)(library->dlpi_addr + symbol->st_value);
		search->past_the_shim |= dynamic == _DYNAMIC;
	}
	return search->address != NULL;
}

void *softib_next_definition(const char *name)
{
	struct search search = { .name = name };

	dl_iterate_phdr(search_library, &search);
	return search.address;
}
