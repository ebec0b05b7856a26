// Package goapitest runs one test against each way in which a Go program can have a fabric.
package goapitest

import (
	"context"
	"os"
	"testing"
	"time"

	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/goapi"
	"github.com/softib/softib/internal/goapi/attach"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/program"
	"github.com/softib/softib/verbs"
)

// patience bounds every wait. Only a hang reaches it.
const patience = time.Minute

// Fabric is a fabric with both its public face and its insides.
type Fabric struct {
	*verbs.Fabric
	*goapi.Local
	// Ctx ends when the test has hung.
	Ctx context.Context
	// Server, Programs and Place are set if the program is attached.
	Server   *attach.Server
	Programs *program.Registry
	Place    control.Place
}

// Each runs a test in the process and attached, on both link layers.
func Each(t *testing.T, topology string, test func(*testing.T, *Fabric)) {
	for _, layer := range []verbs.LinkLayer{verbs.InfiniBand, verbs.RoCE} {
		t.Run(layer.String(), func(t *testing.T) { Both(t, verbs.FabricConfig{Topology: topology, LinkLayer: layer}, test) })
	}
}

// Both runs a test in the process and attached.
func Both(t *testing.T, config verbs.FabricConfig, test func(*testing.T, *Fabric)) {
	t.Run("inside", func(t *testing.T) { test(t, Inside(t, config)) })
	t.Run("attached", func(t *testing.T) { test(t, Attached(t, config)) })
}

// Inside returns a fabric in the process.
func Inside(t testing.TB, config verbs.FabricConfig) *Fabric {
	public := Must(verbs.NewFabric(config))
	return finish(t, &Fabric{Fabric: public, Local: goapi.LocalOf(public)})
}

// Attached returns a fabric that is reached as a daemon's is: by its socket, with
// rings in a mapped file and memory by address. Its loop runs on a thread of the test.
func Attached(t testing.TB, config verbs.FabricConfig) *Fabric {
	layer := fabric.InfiniBand
	if config.LinkLayer == verbs.RoCE {
		layer = fabric.Ethernet
	}
	dir := Must(os.MkdirTemp("", "go")) // t.TempDir can be too long for a socket
	t.Cleanup(func() { os.RemoveAll(dir) })
	poller := Must(loop.NewPoller())
	f := &Fabric{Local: Must(goapi.NewLocal(poller.Loop, config.Topology, config.Adapter, cluster.Shape{LinkLayer: layer})), Place: control.Place(dir)}
	f.Programs = program.NewRegistry(program.Config{Log: f.Cluster.Fabric.Why})
	f.Server = Must(attach.Listen(f.Place.GoSocket(), attach.Config{Poller: poller, Cluster: f.Cluster, Programs: f.Programs}))
	stopped := make(chan struct{})
	go func() {
		poller.Run()
		close(stopped)
	}()
	t.Cleanup(func() {
		poller.Do(f.Server.Close)
		poller.Stop()
		<-stopped
		poller.Close()
	})
	t.Setenv(control.FabricVariable, dir)
	f.Fabric = Must(verbs.Attach(""))
	return finish(t, f)
}

func finish(t testing.TB, f *Fabric) *Fabric {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	f.Ctx = ctx
	t.Cleanup(func() {
		cancel()
		for _, e := range f.Why() {
			if t.Failed() {
				t.Log(e)
			}
		}
		_ = f.Close() // the test may have
	})
	return f
}

// Device opens a device.
func (f *Fabric) Device(name string) *verbs.Device { return Must(f.Open(f.Ctx, name)) }

// Must returns the value of a call that cannot fail in a sound test.
func Must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
