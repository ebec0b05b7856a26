/* Loads libplugin.so, which only this program's RUNPATH or $ORIGIN can find, in each of the loader's ways. */
#include <dlfcn.h>
#include <pthread.h>

#include "rig.h"

#define PLUGIN "libplugin.so"

/* More than glibc has namespaces. */
enum { ROUNDS = 40 };

/* They are libplugin0.so and so on. */
enum { COPIES = 4 };

const char *whose(void)
{
	return "program";
}

static void use(void *plugin, const char *bound_to)
{
	CHECK(plugin && !dlerror());

	const char *(*ask)(void) = MADE(dlsym(plugin, "bound_to"));
	void (*use_fabric)(void) = MADE(dlsym(plugin, "use_fabric"));

	CHECK(strcmp(ask(), bound_to) == 0);
	use_fabric();
}

static void plainly(void)
{
	use(dlopen(PLUGIN, RTLD_NOW), "program");
}

static void deeply(void)
{
	use(dlopen(PLUGIN, RTLD_NOW | RTLD_DEEPBIND), "plugin");
}

static void deeply_and_lazily(void)
{
	use(dlopen("$ORIGIN/plugins/" PLUGIN, RTLD_LAZY | RTLD_DEEPBIND), "plugin");
}

static void into_namespaces(void)
{
	use(dlmopen(LM_ID_NEWLM, PLUGIN, RTLD_NOW), "plugin");
	use(dlmopen(LM_ID_NEWLM, PLUGIN, RTLD_LAZY), "plugin");
	use(dlmopen(LM_ID_BASE, PLUGIN, RTLD_NOW), "program");
}

static void into_a_namespace_that_exists(void)
{
	Lmid_t namespace;

	CHECK(dlinfo(MADE(dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW)), RTLD_DI_LMID, &namespace) == 0);
	use(dlmopen(namespace, PLUGIN, RTLD_NOW), "plugin");
}

static void again_and_again(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		CHECK(dlclose(MADE(dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW))) == 0);
		CHECK(dlclose(MADE(dlopen(PLUGIN, RTLD_NOW | RTLD_DEEPBIND))) == 0);
	}
	deeply();
}

static void *load_a_copy(void *number)
{
	char name[32];

	snprintf(name, sizeof(name), "libplugin%ld.so", (long)number);
	for (int i = 0; i < ROUNDS; i++)
		CHECK(dlclose(MADE(dlopen(name, RTLD_NOW | RTLD_DEEPBIND))) == 0);
	return NULL;
}

/* Each thread also meets the copies that the others have just loaded. */
static void from_many_threads(void)
{
	pthread_t threads[COPIES];

	for (long i = 0; i < COPIES; i++)
		CHECK(pthread_create(&threads[i], NULL, load_a_copy, (void *)i) == 0);
	for (int i = 0; i < COPIES; i++)
		CHECK(pthread_join(threads[i], NULL) == 0);
	deeply();
}

static void what_is_absent(void)
{
	CHECK(!dlopen("libabsent.so", RTLD_NOW | RTLD_DEEPBIND) && strstr(dlerror(), "libabsent.so: cannot open"));
	CHECK(!dlmopen(LM_ID_NEWLM, "libabsent.so", RTLD_NOW) && strstr(dlerror(), "libabsent.so: cannot open"));
}

int main(int argc, char **argv)
{
	static const struct scenario all[] = {
		SCENARIO(plainly), SCENARIO(deeply), SCENARIO(deeply_and_lazily), SCENARIO(into_namespaces),
		SCENARIO(into_a_namespace_that_exists), SCENARIO(again_and_again), SCENARIO(from_many_threads),
		SCENARIO(what_is_absent),
	};

	return run_scenario(all, LENGTH(all), argv[argc - 1]);
}
