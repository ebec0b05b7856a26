package work

// SendQueue is where a program posts sends. It lies in the program's reach, so
// an implementation copies a request before looking at it, and survives anything.
type SendQueue interface {
	// Pending looks once at the queue, and returns how many requests Fetch can give.
	Pending() int
	// Fetch copies the next request into one that has been Reset.
	Fetch(*SendRequest)
	// Release frees the slots of the n oldest fetched requests.
	Release(n int)
	// Clear drops every request, fetched or not.
	Clear()
}

// ReceiveQueue is where a program posts receives. It rings no doorbell.
type ReceiveQueue interface {
	// Pending looks once at the queue, and returns how many requests Fetch can give.
	Pending() int
	// Fetch copies the next request, reusing its SGEs' room, and frees its slot.
	Fetch(*ReceiveRequest)
	// Clear drops every request.
	Clear()
}

// CompletionQueue is where a program polls.
type CompletionQueue interface {
	// Push adds a completion, or reports false if the queue is full.
	Push(*Completion) bool
	// Publish makes what was pushed visible.
	Publish()
	// Unpolled returns how many completions the program has yet to take.
	Unpolled() int
}
