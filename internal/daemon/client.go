package daemon

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"github.com/softib/softib/internal/capture"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fault"
	"github.com/softib/softib/internal/quota"
	"github.com/softib/softib/internal/why"
)

const (
	maxRequest       = 4 << 10
	sendEndedTimeout = time.Second
)

// client is a connection to the control socket. It has a goroutine to itself, so it cannot stall the loop.
type client struct {
	*daemon
	conn          *net.UnixConn
	isStarter     bool
	isOtherUser   bool
	pid           int
	refusal       error
	descriptorErr error    // set if the daemon is short of descriptors, so that it may not hold the fabric
	attached      *os.File // came with the request that is being served

	// warnings holds what the client's faults could not do, until it asks.
	warnings []string

	// The loop owns the rest.
	servesScript bool                  // it has made one of scriptOps
	holds        bool                  // it keeps an on-demand fabric from ending
	rules        []func() fault.Status // end with the connection
	capture      *capture.Capture      // ends with the connection
	guest        *guest                // ends with the connection
	// cachedGraph is nil until graph is called.
	cachedGraph *graph
	// descendants holds the ids of the programs that ran below the client.
	descendants map[int]struct{}
	// logBefore is the log's serial number when the client came.
	logBefore uint64
	// logRead is the log's serial number when the client last asked for its entries, or nil.
	logRead *uint64
	// These are set for a client that runs a command.
	host    *cluster.Host
	traffic *runTraffic
	outer   *client // the run that this one is in, or nil
	isSSH   bool
}

func (d *daemon) newClient(conn *net.UnixConn) *client {
	c := &client{daemon: d, conn: conn, descendants: map[int]struct{}{}}
	if peer, err := control.Peer(conn); err != nil {
		c.refusal = err
	} else {
		c.pid, c.isOtherUser, c.refusal = int(peer.Pid), !isOwner(peer.Uid), d.admitUser(peer.Uid)
	}
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { c.descriptorErr = quota.DescriptorsOfProcess().Admit(int(fd)) }) // it is open
	}
	if d.fabric != nil {
		c.logBefore = d.fabric.log().Serial()
	}
	d.clients[c] = struct{}{}
	return c
}

// errEnding means that a request gets no reply: the client sees the daemon end instead.
var errEnding = errors.New("the fabric is ending")

func (c *client) serve() {
	defer c.leave()
	if c.refusal != nil {
		c.send(control.Reply{Error: c.refusal.Error()})
		return
	}
	lines := bufio.NewScanner(requestReader{c})
	lines.Buffer(nil, maxRequest)
	for lines.Scan() {
		result, err := c.answer(lines.Bytes())
		switch {
		case errors.Is(err, errEnding):
		case err != nil:
			c.send(control.Reply{Error: err.Error()})
		default:
			c.send(control.Reply{Result: result})
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		c.send(control.Reply{Error: fmt.Sprintf("a request is at most %d bytes", maxRequest)})
	}
}

func (c *client) leave() {
	c.conn.Close()
	c.attach(nil)
	c.poller.Do(func() {
		delete(c.clients, c)
		c.releaseNode()
		c.endRun()
		c.endFaults()
		c.endCapture()
		switch {
		case c.isStarter && c.buildErr != nil:
			c.stop("could not be built")
		case c.isStarter && c.lifetime == control.Private:
			c.stop("ended with the command that it was made for")
		}
		c.updateIdleTimer()
	})
}

// send reports whether the client is still there.
func (c *client) send(reply control.Reply) bool { return json.NewEncoder(c.conn).Encode(reply) == nil }

// endedReply runs within the loop.
func (c *client) endedReply(reason string) control.Reply {
	reply := control.Reply{Ended: reason}
	if c.fabric != nil {
		reply.Bugs = c.fabric.log().Bugs()
		if len(c.ownRules()) > 0 {
			reply.Faults = new(c.listFaults())
		}
	}
	if c.logRead != nil {
		reply.Unread = c.fabric.log().After(*c.logRead)
	}
	return reply
}

func (c *client) sendEnded(ended control.Reply) {
	_ = c.conn.SetWriteDeadline(time.Now().Add(sendEndedTimeout)) // fails only if the client has gone
	c.send(ended)
}

func (c *client) answer(line []byte) (json.RawMessage, error) {
	var request control.Request
	if err := json.Unmarshal(line, &request); err != nil {
		return nil, fmt.Errorf("malformed request: %w", err)
	}
	if err := c.permit(request); err != nil {
		return nil, err
	}
	if request.Op == control.OpStop {
		c.poller.Do(func() { c.stop("was ended by softib down") })
		c.awaitCaptures()
		return nil, errEnding
	}
	if err := c.awaitFabric(); err != nil {
		return nil, err
	}
	var result any
	err := errEnding
	c.poller.Do(func() {
		if !c.ending {
			c.holds = c.holds || request.Hold
			c.updateIdleTimer()
			result, err = c.performSafely(request)
		}
	})
	if later, ok := result.(deferred); ok && err == nil {
		result, err = c.finishSafely(later)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(result)
}

// deferred is a result that takes long to finish, and needs nothing more from the loop.
type deferred func() (any, error)

// awaitFabric reports progress, but only once a person would notice the wait.
func (c *client) awaitFabric() error {
	const quiet, interval = 150 * time.Millisecond, 50 * time.Millisecond
	for wait := quiet; ; wait = interval {
		select {
		case <-c.built:
			return c.failedBuild()
		case <-time.After(wait):
			if !c.send(control.Reply{Progress: c.progress.latest()}) {
				return net.ErrClosed
			}
		}
	}
}

// awaitCaptures shows the client that the daemon has not stalled, for as long as captures take to be written out.
func (c *client) awaitCaptures() {
	for {
		select {
		case <-c.flushed:
			return
		case <-time.After(time.Second):
			c.poller.Do(func() {}) // only a loop that answers can finish
			c.send(control.Reply{Progress: &control.Progress{Stage: "writing captures", Total: 1}})
		}
	}
}

// failedBuild gives the cause only to the starter. Other clients wait for the exit, and start a fabric of their own shape.
func (c *client) failedBuild() error {
	if c.buildErr == nil {
		return nil
	}
	if c.isStarter {
		return c.buildErr
	}
	return errEnding
}

// perform runs within the loop.
func (c *client) perform(request control.Request) (any, error) {
	c.noteScript(request)
	switch request.Op {
	case control.OpHello:
		return c.hello(request.Version)
	case control.OpKeep:
		return nil, c.keep()
	case control.OpNode:
		return c.describeNode(request)
	case control.OpBeginRun:
		return c.beginRun(request)
	case control.OpNamespaces:
		return c.sendNamespaces(request.Node)
	case control.OpReserve:
		return c.reserveNode(request.Node)
	case control.OpServe:
		return nil, c.serveGuest(request.Own)
	case control.OpRelease:
		c.releaseNode()
		return nil, nil
	case control.OpTraffic:
		return c.describeTraffic(), nil
	case control.OpStatus:
		return c.status(), nil
	case control.OpPrograms:
		return c.programs(), nil
	case control.OpRuntime:
		return deferred(describeRuntime), nil
	case control.OpGraph:
		return deferred(c.graph().describe), nil
	case control.OpSample:
		return c.sample(), nil
	case control.OpDetail:
		return c.graph().detail(request)
	case control.OpWhy:
		c.logRead = new(c.fabric.log().Serial())
		return c.fabric.log().After(request.After), nil
	case control.OpRefusals:
		return c.refusals(), nil
	case control.OpViolations:
		return c.violations(), nil
	case control.OpBugs:
		return c.fabric.log().Bugs(), nil
	case control.OpLink:
		return c.afterFaults(nil, c.fabric.setLink(request.Port, request.Up))
	case control.OpCapture:
		return nil, c.startCapture(request.Capture)
	case control.OpEndCapture:
		c.endCapture()
		return nil, nil
	case control.OpAddFault:
		return c.afterFaults(c.addFault(request))
	case control.OpFaults:
		return c.listFaults(), nil
	case control.OpClearFaults:
		return c.afterFaults(nil, c.clearFaults(request.Fault))
	case control.OpNodeFault:
		return c.afterFaults(nil, c.fabric.faults.Node(request.Action, request.Node))
	case control.OpFaultWarnings:
		warnings := c.warnings
		c.warnings = nil
		return warnings, nil
	case control.OpProcesses:
		return c.listProcesses(request.Node)
	case control.OpIsListening:
		return c.isListening(request.Node, request.IPPort)
	case control.OpRecord:
		return c.fabric.recording()
	case control.OpExploration:
		return c.exploration(), nil
	case control.OpIsWaiting:
		return c.fabric.faults.IsWaiting(), nil
	case control.OpCheck:
		return deferred(c.check), nil
	case control.OpTopology:
		return c.fabric.topologyText(), nil
	}
	return nil, fmt.Errorf("this fabric's daemon has no operation %q", request.Op)
}

func (c *client) hello(version int) (any, error) {
	if version != control.Version {
		c.fabric.log().Record(&why.Program{Name: "softib", PID: c.pid}, why.Refusal, 0, fmt.Sprintf(
			"the command speaks protocol %d and the fabric %d: use one release of softib for both", version, control.Version))
		return nil, control.OtherVersion(c.place)
	}
	hello := control.Hello{Version: control.Version, Shape: c.shape, Lifetime: c.lifetime}
	if c.isStarter {
		hello.Warnings = c.fabric.warnings
	} else {
		hello.EarlierBugs = c.fabric.log().Bugs().Count
	}
	return hello, nil
}

func (d *daemon) keep() error {
	if d.lifetime == control.Private {
		return fmt.Errorf("fabric %s ends with its command: name another with --fabric", d.place.Name())
	}
	d.lifetime = control.Kept
	d.updateIdleTimer()
	return nil
}
