package ucma

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/cm/rdmacm"
	"github.com/softib/softib/internal/quota/quotatest"
)

func ownEvent(id uint32) []byte {
	const user = 18 // in rdma_cm_event_type
	return message(abi.UCMACmdWriteCMEvent, abi.UCMAWriteCMEvent{ID: id, Event: user})
}

func TestUnreadEventsAreBounded(t *testing.T) {
	ch := newChannel(t)
	id := ch.create(rdmacm.TCP, 1)
	event := ownEvent(id)
	for i := range 262144 {
		if err := ch.write(event); err != nil {
			t.Fatalf("event %d: %v", i, err)
		}
	}
	ch.want(unix.ENOMEM, event)
	ch.want(nil, ch.getEvent())
	ch.want(nil, event)
	ch.want(unix.ENOMEM, event)
	ch.want(nil, ch.destroy(id))
	ch.wantNoEvent()
}

func TestAFullHeapRefusesEvents(t *testing.T) {
	ch := newChannel(t)
	event := ownEvent(ch.create(rdmacm.TCP, 1))
	free := quotatest.FillHeap(t)
	ch.want(unix.ENOMEM, event)
	ch.wantNoEvent()
	free()
	ch.want(nil, event)
}
