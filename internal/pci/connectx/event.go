package connectx

import (
	"errors"

	"github.com/softib/softib/internal/adapter"
)

// eventType is the kind of an EQE, as enum mlx4_event in Linux.
type eventType uint8

const (
	eventCompletion       eventType = 0x00
	eventPathMigrated     eventType = 0x01
	eventCommEstablished  eventType = 0x02
	eventSQDrained        eventType = 0x03
	eventCQError          eventType = 0x04
	eventWQCatastrophic   eventType = 0x05
	eventMigrationFailed  eventType = 0x07
	eventPortChange       eventType = 0x09
	eventCommand          eventType = 0x0a
	eventEQOverflow       eventType = 0x0f
	eventWQInvalidRequest eventType = 0x10
	eventWQAccessError    eventType = 0x11
	eventSRQCatastrophic  eventType = 0x12
	eventLastWQE          eventType = 0x13
	eventSRQLimit         eventType = 0x14

	eventTypes = 64 // a mask of MAP_EQ has a bit for each
)

// event is an EQE without its owner bit. The data is the union in struct mlx4_eqe.
type event struct {
	kind    eventType
	subtype uint8
	data    [24]byte
}

// eventAbout returns an event whose data is the number of a queue.
func eventAbout(kind eventType, number uint32) event {
	e := event{kind: kind}
	be.PutUint32(e.data[:], number)
	return e
}

func commandEvent(token uint16, result status, immediate uint64) event {
	e := event{kind: eventCommand}
	be.PutUint16(e.data[2:], token)
	e.data[11] = uint8(result)
	be.PutUint64(e.data[12:], immediate)
	return e
}

// numbered is the Owner of an adapter's QP, CQ or SRQ.
type numbered interface {
	// number returns the driver's number for it.
	number() uint32
}

var queueEvents = map[adapter.EventType]eventType{
	adapter.CQError: eventCQError, adapter.QPFatal: eventWQCatastrophic, adapter.QPRequestError: eventWQInvalidRequest,
	adapter.QPAccessError: eventWQAccessError, adapter.CommEstablished: eventCommEstablished, adapter.SQDrained: eventSQDrained,
	adapter.PathMigrated: eventPathMigrated, adapter.PathMigrationError: eventMigrationFailed,
	adapter.SRQError: eventSRQCatastrophic, adapter.SRQLimitReached: eventSRQLimit, adapter.LastWQEReached: eventLastWQE,
}

// onEvent takes the adapter's asynchronous events.
func (d *Device) onEvent(e adapter.Event) {
	kind, isAboutQueue := queueEvents[e.Type]
	switch {
	case e.Type == adapter.DeviceFatal:
		d.fail(errors.New(e.Cause))
	case !isAboutQueue:
		d.onPortEvent(e)
	default:
		if owner, ok := ownerOf(e).(numbered); ok {
			d.postQueueEvent(kind, owner.number())
		}
	}
}

func ownerOf(e adapter.Event) any {
	switch {
	case e.QP != nil:
		return e.QP.Owner
	case e.CQ != nil:
		return e.CQ.Owner
	case e.SRQ != nil:
		return e.SRQ.Owner
	}
	return nil
}

func (d *Device) postQueueEvent(kind eventType, number uint32) {
	const syndromeOverrun = 1
	e := eventAbout(kind, number)
	if kind == eventCQError {
		e.data[11] = syndromeOverrun
	}
	d.postAsync(e)
}
