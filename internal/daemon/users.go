package daemon

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/why"
)

// readingOps are the operations that another user may use, which only read. The others
// would let that user end or signal the owner's programs, or capture their traffic.
var readingOps = []control.Op{
	control.OpHello, control.OpNode, control.OpStatus, control.OpPrograms, control.OpGraph, control.OpSample, control.OpDetail,
	control.OpWhy, control.OpRefusals, control.OpViolations, control.OpBugs, control.OpTopology, control.OpFaults,
	control.OpBeginRun, control.OpTraffic, control.OpProcesses, control.OpIsListening, control.OpCheck,
}

func isOwner(uid uint32) bool { return int(uid) == os.Geteuid() }

// admitUser returns the reason why a user may not connect to any of the daemon's sockets, or nil.
func (d *daemon) admitUser(uid uint32) error {
	if isOwner(uid) || d.shape.AllowUsers.Has(uid) {
		return nil
	}
	return why.Errorf(unix.EACCES, "the fabric belongs to user %d, not to user %d: its owner can start it with --allow-user %[2]d", os.Geteuid(), uid)
}

// permit refuses a request that is not this client's to make.
func (c *client) permit(request control.Request) error {
	if c.isOtherUser && !slices.Contains(readingOps, request.Op) {
		return fmt.Errorf("only the owner of fabric %s, user %d, may end, change or capture it", c.place.Name(), os.Geteuid())
	}
	if request.Hold { // it would keep its descriptor for long
		return c.descriptorErr
	}
	return nil
}
