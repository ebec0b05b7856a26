// Package daemon is the process that holds a fabric: it builds the fabric, serves
// programs and the command line, and ends when it is no longer wanted.
package daemon

import (
	"net"
	"os"
	"sync"
	"time"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/host"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/process"
	"github.com/softib/softib/internal/quota"
	"github.com/softib/softib/internal/topology"
	"github.com/softib/softib/internal/why"
)

const (
	// defaultIdleTimeout is how long an on-demand fabric outlasts its last user.
	// It lets the next command of a script find the fabric that the last one used.
	defaultIdleTimeout = time.Second
	// placeCheckInterval is how often the daemon checks that it can still be found.
	placeCheckInterval = 10 * time.Second
)

type daemon struct {
	place  control.Place
	shape  control.Shape
	id     process.Fabric // in the marks of its nodes' processes
	socket os.FileInfo    // the control socket's, to tell it from a successor's
	poller *loop.Poller
	end    chan string // why to end

	built    chan struct{} // closed once fabric or buildErr is set
	fabric   *fabricState
	buildErr error
	progress progress
	captures sync.WaitGroup // those not yet written out and reported
	flushed  chan struct{}  // closed once the ending daemon has done that

	// The loop owns the rest.
	idleTimeout time.Duration
	lifetime    control.Lifetime
	clients     map[*client]struct{}
	lastRun     process.Run
	scripts     map[process.Run]bool // see scriptOps
	ending      bool
	idle        loop.Timer
	placeCheck  loop.Timer
}

func newDaemon(place control.Place, shape control.Shape) (d *daemon, err error) {
	d = &daemon{
		place: place, shape: withDefaults(shape), lifetime: control.OnDemand, idleTimeout: defaultIdleTimeout,
		end: make(chan string, 1), built: make(chan struct{}), flushed: make(chan struct{}), clients: map[*client]struct{}{},
		id: process.NewFabric(), scripts: map[process.Run]bool{},
	}
	if place.IsPrivate() {
		d.lifetime = control.Private
	}
	d.idle.Fire = func() { d.stop("ended after its last program") }
	d.placeCheck.Fire = d.checkPlace

	if d.socket, err = os.Stat(place.ControlSocket()); err == nil {
		d.poller, err = loop.NewPoller()
	}
	return d, err
}

// start runs the loop, builds the fabric and serves clients, all in the background. The starter is
// the client that asked for the fabric. It calls onLoaded once the topology has been read.
func (d *daemon) start(listener *net.UnixListener, starter *net.UnixConn, onLoaded func()) {
	d.poller.OnPanic = d.recordPanic
	d.checkPlace()
	first := d.newClient(starter)
	first.isStarter, first.holds = true, true
	go d.poller.Run()
	go d.build(first, onLoaded)
	go first.serve()
	go d.accept(listener)
}

func (d *daemon) build(starter *client, onLoaded func()) {
	t, err := topology.Load(d.shape.Topology)
	onLoaded()
	d.poller.Do(func() {
		if err == nil {
			d.fabric, err = d.buildFabric(t)
		}
		if d.fabric != nil {
			d.fabric.log().OnBug = d.announceBug
			d.fabric.cluster.Driver().OnOpen = d.deviceOpened
		}
		d.buildErr = quota.ExplainDiskFull(err)
		close(d.built)
		if _, waiting := d.clients[starter]; err != nil && !waiting {
			d.stop("could not be built")
		}
		d.updateIdleTimer()
	})
}

func (d *daemon) accept(listener *net.UnixListener) {
	for conn := range quota.Connections(listener.AcceptUnix) {
		var c *client
		d.poller.Do(func() { c = d.newClient(conn) })
		go c.serve()
	}
}

// updateIdleTimer starts or stops the wait that ends an unused fabric.
func (d *daemon) updateIdleTimer() {
	wanted := d.lifetime == control.Kept || d.fabric != nil && d.fabric.programs.Len() > 0
	for c := range d.clients {
		wanted = wanted || c.holds
	}
	if wanted {
		d.poller.Loop.Stop(&d.idle)
	} else if !d.idle.Running() {
		d.poller.Set(&d.idle, d.idleTimeout)
	}
}

// checkPlace turns a fabric that nobody can find, or tell to end, into one that ends with its last program.
func (d *daemon) checkPlace() {
	if !d.ownsPlace() && d.lifetime == control.Kept {
		d.lifetime = control.OnDemand
		d.updateIdleTimer()
	}
	d.poller.Set(&d.placeCheck, placeCheckInterval)
}

func (d *daemon) ownsPlace() bool {
	socket, err := os.Stat(d.place.ControlSocket())
	return err == nil && os.SameFile(socket, d.socket)
}

// stop is for code within the loop.
func (d *daemon) stop(reason string) {
	if !d.ending {
		d.ending = true
		d.end <- reason
	}
}

// finish leaves the clients' connections for the process's exit to close. By then
// the place has gone, so a client that sees the end can start the fabric afresh.
func (d *daemon) finish(reason string) {
	endings := map[*client]control.Reply{}
	var log []why.Entry
	var faults *nodeFaults
	d.poller.Do(func() {
		d.ending = true
		for c := range d.clients {
			endings[c] = c.endedReply(reason)
		}
		if d.fabric != nil {
			faults = d.fabric.nodeFaults
		}
		if d.fabric != nil && d.lifetime == control.OnDemand && !d.place.IsShared() {
			log = d.fabric.log().Entries()
		}
	})
	d.killExplored()
	if faults != nil {
		faults.close()
	}
	d.finishCaptures()
	close(d.flushed)
	var sends sync.WaitGroup
	for c, ended := range endings {
		sends.Go(func() { c.sendEnded(ended) })
	}
	sends.Wait()
	d.poller.Do(func() {
		if d.fabric != nil {
			d.fabric.shimServer.Close()
			d.fabric.goServer.Close()
		}
		for c := range d.clients {
			c.releaseNode()
		}
	})
	if unlock, err := d.place.Lock(); err == nil {
		defer unlock()
		d.leavePlace(log)
	}
}

func (d *daemon) leavePlace(log []why.Entry) {
	if !d.ownsPlace() {
		return
	}
	if d.shape.Namespaces {
		host.Close(d.place.Trees())
	}
	d.place.Remove()
	if len(log) > 0 {
		_ = d.place.SaveLog(log) // nobody is left to tell
	}
}
