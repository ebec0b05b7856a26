/*
 * The wrappers of the loader. A library that is loaded with RTLD_DEEPBIND finds libc before the shim, and one in
 * another namespace finds only that namespace's libc. So their references are changed once they are loaded.
 * Another libc has its own errno and heap, and therefore another namespace gets its own copy of the shim.
 */
#include <dlfcn.h>

#include "loading.h"
#include "watch.h"

enum { NAMESPACES = 16 }; /* glibc's limit */

/* The copies that this shim has loaded, by namespace. */
static void *copies[NAMESPACES];

/* Whether the namespace has nothing but a copy of the shim and what that needs. */
static bool is_deserted(struct link_map *copy)
{
	return softib_count_libraries(copy) == 1;
}

/* Called in a copy, by the shim that has loaded it. */
EXPORT void softib_rebind_namespace(void *scope)
{
	softib_each_library(NULL, softib_rebind, scope);
}

static void enter_namespace(void *library)
{
	Lmid_t namespace = softib_namespace_of(library);
	void *copy = REAL(dlmopen)(namespace, softib_own_library()->l_name, RTLD_NOW), *none = NULL;

	if (!copy) {
		softib_complain("a library that was loaded by dlmopen will not see the fabric: %s", dlerror());
		return;
	}

	void (*rebind)(void *scope) = softib_definition(copy, "softib_rebind_namespace", SOFTIB_DEFAULT_VERSION);

	rebind(library);
	if (namespace < NAMESPACES && !__atomic_compare_exchange_n(&copies[namespace], &none, copy, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
		REAL(dlclose)(copy); /* it was there already */
}

/* If this fails, libc is asked once more for the caller, which may find the file, and leaves the right text in dlerror. */
static __attribute__((noinline)) void *load(Lmid_t namespace, const char *file, int flags, void *caller)
{
	char buffer[PATH_MAX];
	void *loaded = namespace == LM_ID_NEWLM ? NULL : REAL(dlmopen)(namespace, file, (flags & RTLD_BINDING_MASK) | RTLD_NOLOAD);

	/* A library that is there already is found by its name, wherever it came from, and stays bound as it is. */
	if (!loaded)
		file = softib_search_for(softib_library_at(caller), file, buffer);

	void *library = REAL(dlmopen)(namespace, file, flags);
	int saved = errno;

	if (loaded)
		REAL(dlclose)(loaded);
	if (!library || loaded)
		return library;
	if (softib_namespace_of(library) == softib_own_namespace()) /* those that it has brought in follow it */
		softib_each_library(library, softib_rebind, library);
	else
		enter_namespace(library);
	dlerror(); /* the program must not find our failures there */
	errno = saved;
	return library;
}

/* libc's dlopen and dlmopen look at who has called them, so these two must end in tail calls, and have no locals on the stack. */

EXPORT void *dlopen(const char *file, int flags)
{
	bool binds_past_us = flags & RTLD_DEEPBIND || softib_own_namespace() != LM_ID_BASE;
	void *library = NULL;

	if (file && binds_past_us && !(flags & RTLD_NOLOAD))
		library = load(softib_own_namespace(), file, flags, __builtin_return_address(0));
	return library ? library : REAL(dlopen)(file, flags);
}

EXPORT void *dlmopen(Lmid_t namespace, const char *file, int flags)
{
	bool binds_past_us = flags & RTLD_DEEPBIND || namespace != LM_ID_BASE;
	void *library = NULL;

	if (file && binds_past_us && !(flags & RTLD_NOLOAD))
		library = load(namespace, file, flags, __builtin_return_address(0));
	return library ? library : REAL(dlmopen)(namespace, file, flags);
}

/* Namespaces are few, so a copy must not keep one in use. */
EXPORT int dlclose(void *library)
{
	int result = softib_watch_dlclose(library);

	for (int namespace = 0; result == 0 && namespace < NAMESPACES; namespace++) {
		void *copy = __atomic_exchange_n(&copies[namespace], NULL, __ATOMIC_ACQ_REL);

		if (copy && is_deserted(copy))
			REAL(dlclose)(copy);
		else if (copy)
			STORE(copies[namespace], copy);
	}
	return result;
}
