package mellanox

import (
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/work"
)

// ArmRequest is a request for a completion event, as a doorbell record holds it.
type ArmRequest struct {
	Serial         uint32 // two bits of the count of events that the program has read, plus FirstArmSerial
	Index          uint32 // the consumer index at the time of the request
	Any, Solicited bool
}

func (q *CQ) common() *CQ { return q }

func cqOf(queue work.CompletionQueue) *CQ {
	return queue.(interface{ common() *CQ }).common()
}

// RaiseEvents has raise called for each completion event of one of the context's CQs.
func (m *Context) RaiseEvents(cq *adapter.CQ, raise func()) {
	cq.Notify = m.WatchCQ(cq.Queue, raise)
	cq.NotifyEmpty = cqOf(cq.Queue).raiseIfArmed
	m.Doorbells.expectArming()
}

// WatchCQ calls raise for each event that is due on one of the context's queues.
// Call what it returns whenever completions have been published.
func (m *Context) WatchCQ(queue work.CompletionQueue, raise func()) (notify func(bool)) {
	q := cqOf(queue)
	q.raise = raise
	m.cqs.Add(q)
	return func(bool) {
		if q.armedForAny {
			q.fire()
		} else {
			q.raiseIfDue(q.readArmRecord())
		}
	}
}

// raiseIfArmed raises the event of a queue that is armed, with no completion behind it.
func (q *CQ) raiseIfArmed() {
	if q.isNew(q.readArmRecord()) {
		q.fire()
	}
}

// ScanArmRecords raises the events that are due after a store to a CQ doorbell.
func (m *Context) ScanArmRecords() {
	m.locations = m.locations[:0]
	for _, q := range m.cqs.Items {
		m.locations = append(m.locations, q.armRecord)
	}
	m.Copier.ReadEach(m.locations, armRecordSize, func(i int, record []byte) { m.cqs.Items[i].raiseIfDue(m.config.ReadArmRequest(record)) })
}

// RingCQDoorbell takes a request for an event from a doorbell that traps. The record may have a later one by now.
func RingCQDoorbell(cq *adapter.CQ, request ArmRequest) { cqOf(cq.Queue).raiseIfDue(request) }

func (q *CQ) readArmRecord() ArmRequest {
	record := q.Context.Copier.Scratch(armRecordSize)
	if ok := q.Context.Copier.Read(q.armRecord, record); ok {
		return q.Context.config.ReadArmRequest(record)
	}
	return ArmRequest{}
}

func (q *CQ) isNew(a ArmRequest) bool {
	return a.Serial&3 == q.armSerial&3 && (a.Any || a.Solicited)
}

// raiseIfDue raises an event if the request is a new one, and a completion of its kind
// lies past the index that it names. So arming behind the producer fires at once.
func (q *CQ) raiseIfDue(a ArmRequest) {
	if !q.isNew(a) {
		return
	}
	// A later request for solicited completions overwrites the record, and does not narrow this one.
	q.armedForAny = q.armedForAny || a.Any
	since := q.published - (q.published-a.Index)&cqIndexMask
	if q.armedForAny && int32(q.newest-since) > 0 || a.Solicited && int32(q.newestSolicited-since) > 0 {
		q.fire()
	}
}

func (q *CQ) fire() {
	q.armSerial++
	q.armedForAny = false
	q.raise()
}
