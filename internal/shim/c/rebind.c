/*
 * Points a loaded library's references to glibc at the shim's wrappers, as LD_PRELOAD would have. It is for the
 * libraries that the loader binds without looking at the shim.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "areas.h"
#include "loading.h"

#ifdef __x86_64__
enum { JUMP_SLOT = R_X86_64_JUMP_SLOT, GLOBAL_DATA = R_X86_64_GLOB_DAT, ABSOLUTE = R_X86_64_64 };
#else
enum { JUMP_SLOT = R_AARCH64_JUMP_SLOT, GLOBAL_DATA = R_AARCH64_GLOB_DAT, ABSOLUTE = R_AARCH64_ABS64 };
#endif

struct link_map *softib_library_at(void *address)
{
	struct link_map *library;
	Dl_info unused;

	return address && GLIBC(dladdr1)(address, &unused, (void **)&library, RTLD_DL_LINKMAP) ? library : NULL;
}

/* A program that is linked with libc asks for libc's version of a function, which the shim may have apart. */
static void *wrapper_named(const char *name)
{
	const struct link_map *own = softib_own_library();

	return softib_definition(own, name, SOFTIB_HIDDEN_VERSION) ?: softib_definition(own, name, SOFTIB_DEFAULT_VERSION);
}

static bool should_wrap(const char *name, void *function)
{
	/* The library's blocks come from glibc's malloc, and the wrappers may pass them to another allocator. */
	if (strcmp(name, "free") == 0 || strcmp(name, "realloc") == 0 || strcmp(name, "malloc_trim") == 0)
		return function == softib_glibc_definition(name) && REAL(free) == GLIBC(free) && malloc == GLIBC(malloc);

	const struct link_map *home = softib_library_at(function);

	/* A library that has an open of its own keeps it. The shim also wraps one function of libibverbs. */
	return home && (softib_is_glibc(home) || strncmp(name, "ibv_", strlen("ibv_")) == 0);
}

static void note_protection(const struct softib_area *area, void *arg)
{
	*(int *)arg = area->protection;
}

/* The loader has made most of these tables read-only. */
static bool overwrite_alone(void **slot, void *value)
{
	uintptr_t size = getpagesize(), page = (uintptr_t)slot & -size;
	int protection = -1;

	if (!softib_each_area(page, page + size, note_protection, &protection) || protection < 0)
		return false;
	if (!(protection & PROT_WRITE) && syscall(SYS_mprotect, page, size, protection | PROT_WRITE) < 0)
		return false;
	STORE(*slot, value);
	return protection & PROT_WRITE || syscall(SYS_mprotect, page, size, protection) == 0;
}

/* One thread must not make a page read-only again under another. The guard is a pid, so that a child does not find it taken. */
static bool overwrite(void **slot, void *value)
{
	static pid_t writer;
	pid_t self = getpid();
	sigset_t saved;

	softib_defer_signals(&saved);
	while (__atomic_exchange_n(&writer, self, __ATOMIC_ACQUIRE) == self)
		syscall(SYS_sched_yield);

	bool done = overwrite_alone(slot, value);

	STORE(writer, 0);
	softib_restore_signals(&saved);
	return done;
}

struct rebinding {
	const struct link_map *library;
	void *scope;
	wrapper_fn *wrapper_of;
	may_change_fn *may_change;
};

static void rebind_table(const struct rebinding *how, ElfW(Sxword) table_tag, ElfW(Sxword) size_tag)
{
	const struct link_map *library = how->library;
	const ElfW(Rela) *table = softib_dynamic_table(library, table_tag);
	const ElfW(Sym) *symbols = softib_dynamic_table(library, DT_SYMTAB);
	const char *names = softib_dynamic_table(library, DT_STRTAB);
	size_t count = softib_dynamic_value(library, size_tag) / sizeof(*table);

	for (const ElfW(Rela) *reference = table; reference < table + count; reference++) {
		int type = ELF64_R_TYPE(reference->r_info);

		if ((type != JUMP_SLOT && type != GLOBAL_DATA && type != ABSOLUTE) || reference->r_addend)
			continue;

		const char *name = names + symbols[ELF64_R_SYM(reference->r_info)].st_name;
		void **slot = (void **)(library->l_addr + reference->r_offset), *wrapper = how->wrapper_of(name);

		if (!wrapper || *slot == wrapper)
			continue;

		/* Until its first call, a lazy reference leads back into the library. */
		bool is_lazy = type == JUMP_SLOT && softib_library_at(*slot) == library;

		if (how->may_change(name, is_lazy ? dlsym(how->scope, name) : *slot) && !overwrite(slot, wrapper))
			softib_complain("%s will not reach softib through %s, since its reference cannot be changed: %m", library->l_name, name);
	}
}

void softib_rebind_some(const struct link_map *library, void *scope, wrapper_fn *wrapper_of, may_change_fn *may_change)
{
	const struct rebinding how = { library, scope, wrapper_of, may_change };

	rebind_table(&how, DT_RELA, DT_RELASZ);
	rebind_table(&how, DT_JMPREL, DT_PLTRELSZ);
}

void softib_rebind(const struct link_map *library, void *scope)
{
	softib_rebind_some(library, scope, wrapper_named, should_wrap);
}
