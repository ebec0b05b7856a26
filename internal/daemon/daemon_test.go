package daemon

import (
	"net"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/softib/softib/internal/daemon/control"
)

var pair = control.Shape{Topology: "star:2"}

func TestAnOnDemandFabricEndsWithItsLastHolder(t *testing.T) {
	d := runDaemon(t, "lab", pair)
	holder, watcher := must(control.Dial(d.place, true)), d.dial()
	watcher.do(hello, nil)
	d.starter.Close()
	d.wantRunning(2)
	holder.Close()
	watcher.wantEnded("ended after its last program")
	d.awaitEnd()
	if exists(string(d.place)) {
		t.Error("the place is still there")
	}
}

func TestAProgramKeepsAnOnDemandFabric(t *testing.T) {
	d := runDaemon(t, "lab", pair)
	_, closeDevice := d.openDevice("node1")
	d.starter.Close()
	d.wantRunning(0)
	closeDevice()
	d.awaitEnd()
}

func TestAnOnDemandFabricLeavesItsLog(t *testing.T) {
	d := runDaemon(t, "lab", pair)
	d.starter.wantRefusal(control.Request{Op: control.OpHello, Version: 99}, "another version of softib")
	d.starter.Close()
	d.awaitEnd()
	if log, err := d.place.LoadLog(); len(log) != 1 || !strings.Contains(log[0].Text, "the command speaks protocol 99") {
		t.Errorf("the saved log is %v, %v", log, err)
	}
}

func TestAKeptFabricEndsWhenToldTo(t *testing.T) {
	d := runDaemon(t, "lab", pair)
	d.starter.do(control.Request{Op: control.OpKeep}, nil)
	d.starter.Close()
	d.wantRunning(0)
	c := d.dial()
	c.send(control.Request{Op: control.OpStop})
	c.wantEnded("was ended by softib down")
	d.awaitEnd()
}

func TestAPrivateFabricEndsWithItsStarter(t *testing.T) {
	d := runDaemon(t, "private-test", pair)
	d.starter.wantRefusal(control.Request{Op: control.OpKeep}, "ends with its command")
	holder := d.dial()
	holder.do(control.Request{Op: control.OpStatus, Hold: true}, nil)
	d.openDevice("node1")
	d.starter.Close()
	holder.wantEnded("ended with the command that it was made for")
}

func TestAFabricThatHasLostItsPlaceEndsAndSparesItsSuccessor(t *testing.T) {
	d := runDaemon(t, "lab", pair)
	d.starter.do(control.Request{Op: control.OpKeep}, nil)
	d.starter.Close()
	d.poller.Do(d.checkPlace)
	d.wantRunning(0)
	check(os.Remove(d.place.ControlSocket()))
	successor := must(net.Listen("unix", d.place.ControlSocket()))
	defer successor.Close()
	d.poller.Do(d.checkPlace)
	d.awaitEnd()
	if !exists(d.place.ControlSocket()) {
		t.Error("the successor's socket was removed")
	}
}

func TestOnlyTheStarterHearsWhyAFabricCannotBeBuilt(t *testing.T) {
	for cause, shape := range map[string]control.Shape{
		"/no/such/file":        {Topology: "/no/such/file"},
		"abacus":               {Adapter: "abacus"},
		"no link layer":        {LinkLayer: "RoCE"},
		"no subnet manager":    {SM: "opensm"},
		"read the seed":        {Seed: "x"},
		"so it cannot go with": {Netdev: "lo", LinkLayer: InfiniBand},
	} {
		d := startDaemon(t, "lab", shape)
		other := d.dial()
		other.send(hello)
		d.starter.wantRefusal(hello, cause)
		d.wantRunning(2)
		d.starter.Close()
		other.wantEnded("could not be built")
	}
}

func TestASlowBuildReportsProgress(t *testing.T) {
	loading := make(chan struct{})
	finishLoading := sync.OnceFunc(func() { close(loading) })
	defer finishLoading()
	d := startDaemon(t, "lab", pair, func() { <-loading })
	d.starter.send(hello)
	var reply control.Reply
	check(d.starter.replies.Decode(&reply))
	if reply.Progress == nil || reply.Progress.Stage != "loading the topology" {
		t.Errorf("got %+v", reply)
	}
	finishLoading()
	if reply := d.starter.next(); reply.Result == nil {
		t.Errorf("got %+v", reply)
	}
}

func TestDefaultsOfAShape(t *testing.T) {
	want := DefaultShape
	want.Seed, want.Strict, want.Memlock = "7", true, true
	if got := withDefaults(control.Shape{Seed: "7", Strict: true}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := withDefaults(control.Shape{Netdev: "lo"}); got.Topology != netdevTopology || got.LinkLayer != RoCE || got.Seed == "" {
		t.Errorf("on an interface, got %+v", got)
	}
}
