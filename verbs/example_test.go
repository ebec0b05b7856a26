package verbs_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/softib/softib/verbs"
)

// check stands for a program's handling of errors.
func check[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// peer is what each end of the examples has.
type peer struct {
	device *verbs.Device
	pd     *verbs.PD
	cq     *verbs.CQ
	qp     *verbs.QP
}

func newPeer(f *verbs.Fabric, node string) peer {
	device := check(f.Open(context.Background(), node))
	pd, cq := check(device.AllocPD()), check(device.CreateCQ(16))
	return peer{device, pd, cq, check(pd.CreateQP(verbs.QPConfig{SendCQ: cq, SignalAll: true, Pages: 2}))}
}

// connectedPeers exchanges the endpoints, which two programs would do over a socket.
func connectedPeers(f *verbs.Fabric) (a, b peer) {
	a, b = newPeer(f, "node1"), newPeer(f, "node2")
	endA, endB := check(a.qp.Bind(0)), check(b.qp.Bind(0))
	if err := errors.Join(a.qp.Connect(endA, endB), b.qp.Connect(endB, endA)); err != nil {
		log.Fatal(err)
	}
	return a, b
}

// do posts a request, and waits for its completion.
func (p peer) do(request verbs.SendRequest) error {
	if err := p.qp.PostSend(request); err != nil {
		return err
	}
	var done [1]verbs.Completion
	if _, err := p.cq.Wait(context.Background(), done[:]); err != nil {
		return err
	}
	return done[0].Err
}

// One node writes into another's memory, and then past its end.
func Example() {
	f := check(verbs.NewFabric(verbs.FabricConfig{}))
	defer f.Close()
	a, b := connectedPeers(f)

	target := make([]byte, 5)
	mr := check(b.pd.Register(target, verbs.LocalWrite|verbs.RemoteWrite))
	err := a.do(verbs.SendRequest{Op: verbs.OpWrite, Inline: []byte("hello"), Remote: mr.Remote(0)})
	fmt.Println(string(target), err)

	err = a.do(verbs.SendRequest{Op: verbs.OpWrite, Inline: []byte("hello"), Remote: mr.Remote(1)})
	if failure, ok := errors.AsType[*verbs.CompletionError](err); ok {
		fmt.Println(failure.Status) // and failure.Cause says that it ends 1 byte past the region
	}
	// Output:
	// hello <nil>
	// remote access error
}

// The connection manager finds the path, and moves both queue pairs to RTS.
func ExampleQP_Dial() {
	ctx := context.Background()
	f := check(verbs.NewFabric(verbs.FabricConfig{LinkLayer: verbs.RoCE}))
	defer f.Close()
	client, server := newPeer(f, "node1"), newPeer(f, "node2")

	listener := check(server.device.Listen(":7471"))
	go func() {
		request := check(listener.Next(ctx))
		_, _ = request.Accept(ctx, server.qp, &verbs.ConnOptions{PrivateData: []byte("welcome")})
	}()
	conn := check(client.qp.Dial(ctx, "node2:7471", nil))
	fmt.Printf("%v says %.7s\n", conn.RemoteAddr(), conn.PrivateData())
	// Output: 127.77.0.2:7471 says welcome
}

// A work request makes two pages that lie apart look like one region.
func ExamplePD_AllocFastMR() {
	f := check(verbs.NewFabric(verbs.FabricConfig{}))
	defer f.Close()
	a, b := connectedPeers(f)

	memory := make([]byte, 8*4096)
	dma := check(b.device.MapDMA(memory))
	key := check(b.pd.AllocFastMR(2)).Key().Next()
	registered := b.do(verbs.SendRequest{Op: verbs.OpFastRegister, Bind: &verbs.Binding{
		Key: key, Length: 2 * 4096, Access: verbs.LocalWrite | verbs.RemoteWrite,
		Pages: []uint64{dma.Addr(5 * 4096), dma.Addr(0)}, PageSize: 4096,
	}})
	written := a.do(verbs.SendRequest{Op: verbs.OpWrite, Inline: []byte("headtail"), Remote: verbs.Remote{Addr: 4092, Key: key}})
	fmt.Printf("%v %v %s %s\n", registered, written, memory[6*4096-4:][:4], memory[:4])
	// Output: <nil> <nil> head tail
}
