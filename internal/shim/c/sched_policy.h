/*
 * How the program's threads share the machine's cores with the daemon. The files sched_*.c hold every spin, yield,
 * nap and move that the shim makes for speed, and internal/sched is the daemon's side. None of it changes a result.
 */
#ifndef SOFTIB_SCHED_POLICY_H
#define SOFTIB_SCHED_POLICY_H

#include <sched.h>

#include "core.h"

/* sched_switch.c */

/*
 * A word that holds the number of the daemon's CPU plus one, or 0 while the daemon sleeps. It is NULL while
 * scheduling is off: before the process connects, and with SOFTIB_SCHED=off in the program or in the daemon.
 */
extern const uint32_t *softib_daemon_cpu __attribute__((visibility("hidden")));

/* Whether the daemon is awake on the calling thread's core, and so is waiting for it. */
static inline bool softib_daemon_runs_here(void)
{
	const uint32_t *daemon_cpu = LOAD(softib_daemon_cpu);

	return daemon_cpu && LOAD(*daemon_cpu) == sched_getcpu() + 1U;
}

/* Fails with EINVAL, and prints why, if SOFTIB_SCHED has an unknown value. */
int softib_sched_check_environment(void);

/* Takes the memfd of softib_daemon_cpu from the daemon's greeting, or -1 if the daemon sent none. */
void softib_sched_attach(int fd);

/* sched_move.c. Neither changes the thread's affinity, nor goes against it. */

void softib_move_to_cpu(unsigned cpu);
void softib_move_off_cpu(unsigned cpu);

/* sched_nap.c */

/* Sleeps through half of a backlog, if the thread has been waiting for completions since its previous post. */
void softib_nap_through_backlog(uint32_t microseconds);

/* sched_poll.c */

/* Yields the core, unless a recent yield cost the thread a whole time slice. */
void softib_yield(void);

/* Comes before a provider takes a lock or UCX polls, and now and then yields the core. */
void softib_take_turns(void);

/* Notes that the thread is at work, and not just polling. */
void softib_note_post(bool in_ping_pong);

/* sched_post.c. Each rings a bell, and wakes the daemon if it sleeps. */

void softib_sched_post(struct softib_file *file, struct softib_page *page, uint32_t bell);

/* For a message in the outbox. */
void softib_sched_write(struct softib_file *file, struct softib_page *page);

/* sched_uar.c */

/* Every file record that has ever had UARs. */
extern struct softib_file *softib_files_with_uars __attribute__((visibility("hidden")));

/* Maps the file's UARs from the memfd that its mappings come from. Returns false if it has none, or they are mapped already. */
bool softib_sched_map_uars(struct softib_file *file, int fd);

/* Takes the doorbells that have been rung in the process's UARs, and passes them on as posts. */
void softib_announce_doorbells(void);

/* sched_locks.c */

/* Notes that the code at an address maps a device, and so belongs to a provider, whose spin locks then come to the shim. */
void softib_sched_note_provider(void *address);

/* sched_progress.c */

/* Notes that the process has mapped a context's UARs. If it has loaded UCX, its calls for progress then come to the shim. */
void softib_sched_note_uars(void);

/* sched_call.c */

/* Leaves the daemon's core if it has asked for that, and tells it which CPU a call comes from. */
void softib_sched_note_call(struct softib_call_slot *slot);

/* Spins briefly while the slot holds a request and the daemon runs on another core. Returns the slot's state. */
uint32_t softib_sched_spin_for_reply(const struct softib_call_slot *slot);

#endif
