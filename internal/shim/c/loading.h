/* Finding the loaded libraries, and changing their references. */
#ifndef SOFTIB_LOADING_H
#define SOFTIB_LOADING_H

#include <dlfcn.h>

#include "lookup.h"

/* libraries.c. None counts or visits glibc's own. */

Lmid_t softib_namespace_of(void *library);
Lmid_t softib_own_namespace(void);

/* Returns how many libraries the namespace of this one has. */
size_t softib_count_libraries(struct link_map *member);

typedef void library_fn(const struct link_map *library, void *arg);

/* Visits the libraries of the shim's namespace: all, or first and those that were loaded after it. Each is held meanwhile. */
void softib_each_library(struct link_map *first, library_fn *visit, void *arg);

/* Returns a function if exactly one library of the shim's namespace defines it, and else NULL. */
void *softib_only_definition(const char *name);

/* rebind.c */

/* Returns the library that holds an address, or NULL. */
struct link_map *softib_library_at(void *address);

/* Has a library call this shim where it would call glibc. scope is the handle of the library whose loading brought it. */
void softib_rebind(const struct link_map *library, void *scope);

/* Returns what a reference to a name should lead to, or NULL to leave it alone. */
typedef void *wrapper_fn(const char *name);

/* Whether a reference that leads to this function may be changed. */
typedef bool may_change_fn(const char *name, void *function);

/* The same for the references that two functions choose. */
void softib_rebind_some(const struct link_map *library, void *scope, wrapper_fn *wrapper_of, may_change_fn *may_change);

/* search.c */

/* Returns what to give dlopen, so that it finds the file that it would have found for the library that called it. */
const char *softib_search_for(struct link_map *caller, const char *file, char buffer[PATH_MAX]);

#endif
