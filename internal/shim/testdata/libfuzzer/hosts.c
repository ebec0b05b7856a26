/* The first lines of the fabric's hosts file. A line that is known follows them. */
#include <arpa/inet.h>
#include <sys/mman.h>

#include "identity.h"
#include "target.h"

static const char known_line[] = "\n127.77.0.9 known.example known\n";
static int file = -1;

/* In the place of the daemon's file. */
const char *softib_hosts_path(char buffer[SOFTIB_PATH_SIZE])
{
	snprintf(buffer, SOFTIB_PATH_SIZE, "/proc/self/fd/%d", file);
	return buffer;
}

/* Nothing may depend on what the caller has left on its stack. */
static __attribute__((noinline, no_sanitize("address"))) void fill_stack(void)
{
	volatile uint64_t words[1024];

	for (size_t i = 0; i < COUNT(words); i++)
		words[i] = UINT64_MAX;
}

static void try_input(struct input input)
{
	struct in_addr known = { inet_addr("127.77.0.9") };
	struct softib_host host;

	file = memfd_create("hosts", 0);
	CHECK(write(file, input.bytes, input.size) == (ssize_t)input.size && write(file, known_line, strlen(known_line)) > 0);
	for (size_t offset = 0; softib_next_host(&offset, &host);)
		CHECK(memmem(host.names, sizeof(host.names), "\0", 2)); /* the names end */
	fill_stack();
	CHECK(softib_host_named("KNOWN.example.", &host));
	CHECK(softib_host_at(AF_INET, &known, &host) && host.address.s_addr == known.s_addr);
	close(file);
}
