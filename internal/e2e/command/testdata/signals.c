/* Prints each signal that it gets and who sent it, until SIGTERM. */
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int main(void)
{
	const int wanted[] = { SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGTERM, SIGWINCH, SIGPWR };
	sigset_t set;
	siginfo_t info;

	sigemptyset(&set);
	for (size_t i = 0; i < sizeof(wanted) / sizeof(*wanted); i++)
		sigaddset(&set, wanted[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	setlinebuf(stdout);
	printf("ready %d below %d.\n", getpid(), getppid());
	for (;;) {
		if (sigwaitinfo(&set, &info) < 0)
			continue;
		printf("got %s from %s\n", sigabbrev_np(info.si_signo), info.si_code == SI_KERNEL ? "terminal" : "process");
		if (info.si_signo == SIGTERM)
			return 42;
	}
}
