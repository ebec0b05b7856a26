// Package verbs tests softib with C programs that use libibverbs and check data, statuses and events.
package verbs
