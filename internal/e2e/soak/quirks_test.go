package soak

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// A quirk is a race in a program's own ending, by which one end fails now and then on hardware too.
type quirk int

const (
	_            quirk = iota
	needsLastAck       // an end leaves once it has the last message, so it cannot repeat an ACK that was lost
	overruns           // an end posts until enough sends have completed, so its last ones may find the peer gone
)

// explains reports whether an end has failed in just that way. The other must still succeed.
func (q quirk) explains(r harness.Result, d disturbance) bool {
	mayLoseItsPeer := q == overruns || q == needsLastAck && d == loss
	return mayLoseItsPeer && strings.Contains(r.Stderr, "Failed status transport retry counter exceeded")
}

func TestALostLastAckFailsOneEndButNotTheJob(t *testing.T) {
	harness.Slow(t)
	p := programs[slices.IndexFunc(programs, func(p program) bool { return p.quirk == needsLastAck })]
	p.line = "ibv_rc_pingpong -e -n 1 -s 20" // one packet, which needs no credit
	j := newJob(p, undisturbed, shapes[0], 0, rand.New(rand.NewPCG(*seed, 0)))
	f := harness.Start(t)
	f.Softib("fault", "add", "drop,opcode=ack,direction=out,node="+j.client)
	processes := j.begin(t, f)
	processes[0].Wait().Want("retry counter exceeded")
	j.disturbance = loss // in place of the usual rules
	j.wantSuccess(processes)
}
