package verbs

import (
	"context"
	"sync"
)

const mailboxSize = 1 << 16

// mailbox is a channel whose sender never waits, and that takes memory only as it fills.
type mailbox[T any] struct {
	filled chan struct{}
	closed chan struct{}
	mu     sync.Mutex
	items  []T
}

func newMailbox[T any]() *mailbox[T] {
	return &mailbox[T]{filled: make(chan struct{}, 1), closed: make(chan struct{})}
}

func (m *mailbox[T]) put(item T) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.items = append(m.items[max(0, len(m.items)+1-mailboxSize):], item)
	nudge(m.filled)
}

func (m *mailbox[T]) tryTake() (item T, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if ok = len(m.items) > 0; ok {
		item, m.items = m.items[0], m.items[1:]
		nudge(m.filled) // there may be more, and another taker
	}
	return item, ok
}

func (m *mailbox[T]) take(ctx context.Context, d *Device, op string) (item T, err error) {
	for err == nil {
		if err = d.check(op); err != nil {
			break
		}
		if item, ok := m.tryTake(); ok {
			return item, nil
		}
		err = d.await(ctx, op, m.filled, m.closed)
	}
	return item, err
}

// await waits to receive from ready, unless the context, the object or the device ends first.
func (d *Device) await(ctx context.Context, op string, ready, closed <-chan struct{}) error {
	select {
	case <-ready:
		return nil
	case <-closed:
		return closedError(op)
	case <-d.done:
		return d.check(op)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// nudge makes a channel with room for one ready.
func nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
