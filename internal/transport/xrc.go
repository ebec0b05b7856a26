package transport

import "github.com/softib/softib/internal/wire"

// Selector is the Receives of an XRC target, whose requests each name the queue to take from.
type Selector interface {
	Receives
	Selected(wire.SRQN) bool
	Select(wire.SRQN) error
}

// selectSRQ first finishes the messages for the queue that it leaves.
func (r *Responder) selectSRQ(n wire.SRQN) *refusal {
	s, ok := r.receives.(Selector)
	if !ok {
		return invalid("%v is an XRC queue pair that only sends", r.Host)
	}
	if s.Selected(n) {
		return nil
	}
	r.settle()
	if err := s.Select(n); err != nil {
		return invalid("%v", err)
	}
	return nil
}
