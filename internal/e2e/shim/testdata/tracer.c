/* Names its own tracer, in one way or another, before it uses the fabric. */
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "rig.h"

static void none(void)
{
	check_context(open_device());
}

static void by_function(void)
{
	CHECK(prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY) == 0);
	none();
}

static void by_number(void)
{
	CHECK(syscall(SYS_prctl, PR_SET_PTRACER, PR_SET_PTRACER_ANY) == 0);
	none();
}

int main(int argc, char **argv)
{
	static const struct scenario all[] = { SCENARIO(none), SCENARIO(by_function), SCENARIO(by_number) };

	return run_scenario(all, LENGTH(all), argv[argc - 1]);
}
