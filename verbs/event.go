package verbs

import (
	"context"
	"errors"
	"strings"
	"syscall"

	"github.com/softib/softib/internal/adapter"
)

// EventType is the kind of an asynchronous event, numbered as in libibverbs.
type EventType uint8

// The asynchronous events.
const (
	EventCQError EventType = iota
	EventQPFatal
	EventQPRequestError
	EventQPAccessError
	EventEstablished
	EventSQDrained
	EventPathMigrated
	EventPathMigrationError
	EventDeviceFatal
	EventPortActive
	EventPortError
	EventLIDChange
	EventPKeyChange
	EventSMChange
	EventSRQError
	EventSRQLimitReached
	EventLastWQEReached
	EventClientReregister
	EventGIDChange
)

func (t EventType) String() string {
	if t > EventGIDChange {
		return nameOf(t)
	}
	return strings.TrimPrefix(adapter.EventType(t).String(), "IBV_EVENT_")
}

// Event is something that happened to one queue pair, CQ, SRQ or port.
type Event struct {
	Type  EventType
	QP    *QP
	CQ    *CQ
	SRQ   *SRQ
	Port  int
	Cause string // of an error
}

// NextEvent waits for an asynchronous event. Events need no acknowledgement, and those
// of an object go when it is closed. A device keeps the latest 65,536 that nobody has read.
func (d *Device) NextEvent(ctx context.Context) (Event, error) {
	for {
		n, err := d.events.take(ctx, d, "wait for an event")
		if errors.Is(err, syscall.EIO) { // a removed device's last events can still be read
			if last, ok := d.events.tryTake(); ok {
				n, err = last, nil
			}
		}
		if err != nil {
			return Event{}, err
		}
		e := Event{Type: EventType(n.Event.Type), Port: int(n.Event.Port), Cause: n.Event.Cause}
		switch o := d.find(n.Handle).(type) {
		case *QP:
			e.QP = o
		case *CQ:
			e.CQ = o
		case *SRQ:
			e.SRQ = o
		default:
			if n.Handle != 0 {
				continue
			}
		}
		return e, nil
	}
}
