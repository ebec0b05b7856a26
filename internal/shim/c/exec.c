/*
 * Keeps the programs that a launcher starts on the node where it starts them. MPICH's launcher, for one, gives each rank
 * the environment of mpirun, which names the node of mpirun.
 *
 * softib run, ssh and env each set SOFTIB_DEPTH to one more than they found. So an environment that names another
 * node, and is no deeper than this process's own, was made before this process came to its node: it is a copy.
 */
#include "shim.h"

#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* No launcher has started a process at this depth, so its children may go wherever their environment says. */
enum { OUTERMOST = 1 };

static long own_depth;
/* The variables that tell the node, as this process got them. Programs overwrite the originals to set their titles. */
static char *own[32], own_text[8192];

static char *find(char *const *environment, const char *name, size_t length)
{
	for (; environment && *environment; environment++)
		if (strncmp(*environment, name, length) == 0 && (*environment)[length] == '=')
			return *environment;
	return NULL;
}

static const char *value_of(char *const *environment, const char *name)
{
	const char *variable = find(environment, name, strlen(name));

	return variable ? variable + strlen(name) + 1 : "";
}

static long depth_of(char *const *environment)
{
	long depth = 0;

	for (const char *digit = value_of(environment, "SOFTIB_DEPTH"); *digit >= '0' && *digit <= '9' && depth < INT_MAX; digit++)
		depth = 10 * depth + *digit - '0';
	return depth;
}

static bool starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool tells_node(const char *variable)
{
	return starts_with(variable, "HOSTNAME=") || (starts_with(variable, "SOFTIB_") && !starts_with(variable, "SOFTIB_SCHED="));
}

__attribute__((constructor)) static void remember_node(void)
{
	size_t count = 0, used = 0;

	own_depth = depth_of(environ);
	for (char **variable = environ; own_depth > OUTERMOST && *variable; variable++) {
		size_t size = strlen(*variable) + 1;

		if (tells_node(*variable) && count + 1 < COUNT(own) && used + size <= sizeof(own_text)) {
			own[count++] = memcpy(own_text + used, *variable, size);
			used += size;
		}
	}
}

static bool is_copy(char *const *environment)
{
	if (own_depth <= OUTERMOST)
		return false;

	long depth = depth_of(environment);

	return depth > 0 && depth <= own_depth && strcmp(value_of(environment, "SOFTIB_NODE"), value_of(own, "SOFTIB_NODE")) != 0;
}

static void restore(char **environment)
{
	for (; *environment; environment++)
		*environment = find(own, *environment, strcspn(*environment, "=")) ?: *environment;
}

/* For the functions that pass on the process's own environment. */
static void restore_environ(void)
{
	if (is_copy(environ))
		restore(environ);
}

/* Returns how many pointers restored needs room for. */
static size_t room_for(char *const *environment)
{
	size_t count = 0;

	if (is_copy(environment))
		while (environment[count])
			count++;
	return count + 1;
}

/* The room is on the stack, because these functions are called after vfork. */
static char *const *restored(char *const *environment, char **room, size_t size)
{
	if (size == sizeof(*room))
		return environment;
	restore(memcpy(room, environment, size));
	return room;
}

/* A wrapper that has nothing to do but to restore its parameter named environment. */
#define RESTORING(function, parameters, arguments)                       \
	EXPORT int function parameters                                   \
	{                                                                \
		char *room[room_for(environment)];                       \
		environment = restored(environment, room, sizeof(room)); \
		return REAL(function) arguments;                         \
	}

RESTORING(execve, (const char *path, char *const argv[], char *const environment[]), (path, argv, environment))
RESTORING(execvpe, (const char *file, char *const argv[], char *const environment[]), (file, argv, environment))
RESTORING(fexecve, (int fd, char *const argv[], char *const environment[]), (fd, argv, environment))
RESTORING(posix_spawn,
	  (pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
	   char *const argv[], char *const environment[]),
	  (pid, path, actions, attributes, argv, environment))
RESTORING(posix_spawnp,
	  (pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
	   char *const argv[], char *const environment[]),
	  (pid, file, actions, attributes, argv, environment))

EXPORT int execv(const char *path, char *const argv[])
{
	restore_environ();
	return REAL(execv)(path, argv);
}

EXPORT int execvp(const char *file, char *const argv[])
{
	restore_environ();
	return REAL(execvp)(file, argv);
}

EXPORT int system(const char *command)
{
	restore_environ();
	return REAL(system)(command);
}

EXPORT FILE *popen(const char *command, const char *mode)
{
	restore_environ();
	return REAL(popen)(command, mode);
}

/* Does the work of execl and its like, whose arguments end with a null pointer, and for execle the environment. */
static int exec_list(__typeof__(execve) *exec, const char *path, const char *first, va_list rest, bool has_environment)
{
	size_t count = 0;
	va_list again;

	va_copy(again, rest);
	for (const char *argument = first; argument; argument = va_arg(again, const char *))
		count++;
	va_end(again);

	char *argv[count + 1];

	argv[0] = (char *)first;
	for (size_t i = 1; i <= count; i++)
		argv[i] = va_arg(rest, char *);
	return exec(path, argv, has_environment ? va_arg(rest, char *const *) : environ);
}

#define LISTING(function, exec, has_environment)                                  \
	EXPORT int function(const char *path, const char *first, ...)             \
	{                                                                         \
		va_list rest;                                                     \
		MAY_BE_NULL(first);                                               \
		va_start(rest, first);                                            \
		int result = exec_list(exec, path, first, rest, has_environment); \
		va_end(rest);                                                     \
		return result;                                                    \
	}

LISTING(execl, execve, false)
LISTING(execle, execve, true)
LISTING(execlp, execvpe, false)
