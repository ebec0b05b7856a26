/* The libraries of a loader's namespace, which other threads may load and unload meanwhile. */
#include <stdlib.h>
#include <string.h>

#include "loading.h"

Lmid_t softib_namespace_of(void *library)
{
	Lmid_t namespace = LM_ID_BASE;

	GLIBC(dlinfo)(library, RTLD_DI_LMID, &namespace);
	return namespace;
}

Lmid_t softib_own_namespace(void)
{
	struct link_map *own = softib_own_library();

	return softib_first_library(own) == _r_debug.r_map ? LM_ID_BASE : softib_namespace_of(own);
}

/* The names of a namespace's libraries, but for glibc's own. */
struct listing {
	struct link_map *from; /* the first to list, or any in the namespace */
	bool whole;
	char **names;
	size_t count;
};

/* dl_iterate_phdr runs this with the loader's list locked, so that no other thread changes it. */
static int fill_listing(struct dl_phdr_info *unused, size_t size, void *arg)
{
	struct listing *listing = arg;
	struct link_map *first = listing->whole ? softib_first_library(listing->from) : listing->from;
	size_t room = 0;

	(void)unused, (void)size;
	for (struct link_map *library = first; library; library = library->l_next)
		room++;
	listing->names = calloc(room, sizeof(*listing->names));
	for (struct link_map *library = first; library && listing->names; library = library->l_next)
		if (!softib_is_glibc(library))
			listing->names[listing->count++] = strdup(library->l_name);
	return true;
}

static void free_listing(struct listing *listing)
{
	while (listing->count > 0)
		free(listing->names[--listing->count]);
	free(listing->names);
}

size_t softib_count_libraries(struct link_map *member)
{
	struct listing listing = { .from = member, .whole = true };

	dl_iterate_phdr(fill_listing, &listing);

	size_t count = listing.count;

	free_listing(&listing);
	return count;
}

void softib_each_library(struct link_map *first, library_fn *visit, void *arg)
{
	struct listing listing = { .from = first ?: softib_own_library(), .whole = !first };

	dl_iterate_phdr(fill_listing, &listing);
	for (size_t i = 0; i < listing.count; i++) {
		void *held = listing.names[i] ? REAL(dlmopen)(softib_own_namespace(), listing.names[i], RTLD_LAZY | RTLD_NOLOAD) : NULL;

		if (held) {
			visit(held, arg);
			REAL(dlclose)(held);
		}
	}
	free_listing(&listing);
}

struct definitions {
	const char *name;
	void *last;
	unsigned count;
};

static int find_definitions(struct dl_phdr_info *unused, size_t size, void *arg)
{
	struct definitions *found = arg;

	(void)unused, (void)size;
	for (struct link_map *library = softib_first_library(softib_own_library()); library; library = library->l_next) {
		void *function = softib_definition(library, found->name, SOFTIB_DEFAULT_VERSION);

		if (function) {
			found->last = function;
			found->count++;
		}
	}
	return true;
}

void *softib_only_definition(const char *name)
{
	struct definitions found = { .name = name };

	dl_iterate_phdr(find_definitions, &found);
	return found.count == 1 ? found.last : NULL;
}
