package adapter

import (
	"fmt"
	"slices"

	"github.com/softib/softib/internal/wire"
)

// tombstone remembers a destroyed queue pair, for a peer that goes on sending to it.
type tombstone struct {
	num     wire.QPN
	program string
	pid     int
	closed  bool
}

const maxTombstones = 256

func (a *Adapter) addTombstone(qp *QP) {
	t := tombstone{num: qp.Num, program: "its program", closed: qp.Context.closed}
	p := qp.Context.Program
	if p != nil {
		t.program, t.pid = p.Name, p.PID
	}
	if len(a.tombstones) == maxTombstones {
		a.tombstones = a.tombstones[1:]
	}
	a.tombstones = append(a.tombstones, t)
}

// whyNoQP looks at the latest tombstones first, since a number may have been used again.
func (a *Adapter) whyNoQP(num wire.QPN) string {
	for _, t := range slices.Backward(a.tombstones) {
		if t.num != num {
			continue
		}
		how := "destroyed it"
		if t.closed {
			how = "ended or closed the device"
		}
		return fmt.Sprintf("%v qp %v is gone: %s (pid %d) %s", a.Node, num, t.program, t.pid, how)
	}
	return fmt.Sprintf("%v has no qp %v", a.Node, num)
}
