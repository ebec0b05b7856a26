// Pingpong bounces messages over RC. Either end can be rdma-core's ibv_rc_pingpong:
//
//	softib run --node node1 -- ibv_rc_pingpong &
//	softib run --node node2 -- go run ./examples/pingpong "$(softib addr node1)"
//
// On RoCE, give ibv_rc_pingpong -g 1.
package main

import (
	"context"
	"encoding/hex"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/netip"
	"strconv"
	"time"

	"github.com/softib/softib/verbs"
)

var (
	port       = flag.Int("p", 18515, "the TCP `port` on which the ends exchange their endpoints")
	size       = flag.Int("s", 4096, "the message size in `bytes`")
	iterations = flag.Int("n", 1000, "the `number` of round trips")
	mtu        = flag.Int("m", 1024, "the path MTU in `bytes`")
)

func main() {
	log.SetFlags(0)
	flag.Usage = func() {
		log.Print("usage: pingpong [flags] [SERVER]")
		flag.PrintDefaults()
	}
	flag.Parse()
	if *size < 1 || *iterations < 1 {
		log.Fatal("pingpong: -s and -n must be at least 1")
	}
	if err := run(context.Background(), flag.Arg(0)); err != nil {
		log.Fatal("pingpong: ", err)
	}
}

func run(ctx context.Context, server string) error {
	device, err := verbs.Open(ctx)
	if err != nil {
		return err
	}
	defer device.Close()
	p, err := newPingpong(device)
	if err != nil {
		return err
	}
	if server == "" {
		err = p.acceptClient()
	} else {
		err = p.dialServer(server)
	}
	if err != nil {
		return err
	}
	start := time.Now()
	if err := p.bounce(ctx, server != ""); err != nil {
		return err
	}
	elapsed := time.Since(start).Seconds()
	fmt.Printf("%d bytes in %.2f seconds\n", 2**size**iterations, elapsed)
	fmt.Printf("%d iters in %.2f seconds = %.2f usec/iter\n", *iterations, elapsed, elapsed*1e6/float64(*iterations))
	return nil
}

// pingpong sends back what it has received, from the one buffer.
type pingpong struct {
	cq     *verbs.CQ
	qp     *verbs.QP
	own    verbs.Endpoint
	ip     netip.Addr
	buffer []verbs.SGE
}

func newPingpong(device *verbs.Device) (*pingpong, error) {
	pd, err := device.AllocPD()
	if err != nil {
		return nil, err
	}
	mr, err := pd.Register(make([]byte, *size), verbs.LocalWrite)
	if err != nil {
		return nil, err
	}
	info, err := device.Port(0)
	if err != nil {
		return nil, err
	}
	p := &pingpong{ip: info.IP, buffer: []verbs.SGE{mr.SGE(0, *size)}}
	if p.cq, err = device.CreateCQ(4); err != nil {
		return nil, err
	}
	if p.qp, err = pd.CreateQP(verbs.QPConfig{SendCQ: p.cq, SignalAll: true}); err != nil {
		return nil, err
	}
	if p.own, err = p.qp.Bind(0); err != nil {
		return nil, err
	}
	p.own.MTU = *mtu
	return p, p.qp.PostReceive(verbs.ReceiveRequest{SGEs: p.buffer})
}

func (p *pingpong) bounce(ctx context.Context, begins bool) error {
	var done [1]verbs.Completion
	for posted, sent, received := 0, 0, 0; sent < *iterations || received < *iterations; {
		isOurTurn := received > posted || begins && received == posted
		if isOurTurn && posted < *iterations {
			if err := p.qp.PostSend(verbs.SendRequest{SGEs: p.buffer}); err != nil {
				return err
			}
			posted++
		}
		_, err := p.cq.Wait(ctx, done[:])
		switch c := done[0]; {
		case err != nil || c.Err != nil:
			return errors.Join(err, c.Err)
		case c.Op == verbs.OpSend:
			sent++
		case c.Bytes != *size:
			return fmt.Errorf("a message has %d bytes, not %d", c.Bytes, *size)
		default:
			received++
			if err := p.qp.PostReceive(verbs.ReceiveRequest{SGEs: p.buffer}); err != nil {
				return err
			}
		}
	}
	return nil
}

// The ends send over TCP what ibv_rc_pingpong's do: the client's endpoint, the server's, and "done".
const (
	endpointSize = len("0000:000000:000000:00000000000000000000000000000000\x00")
	doneMessage  = "done\x00"
)

func (p *pingpong) dialServer(host string) error {
	conn, err := net.Dial("tcp", net.JoinHostPort(host, strconv.Itoa(*port)))
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := p.sendEndpoint(conn); err != nil {
		return err
	}
	if err := p.connect(conn); err != nil {
		return err
	}
	_, err = io.WriteString(conn, doneMessage)
	return err
}

func (p *pingpong) acceptClient() error {
	listener, err := net.Listen("tcp", net.JoinHostPort(p.ip.String(), strconv.Itoa(*port)))
	if err != nil {
		return err
	}
	defer listener.Close()
	conn, err := listener.Accept()
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := p.connect(conn); err != nil {
		return err
	}
	if err := p.sendEndpoint(conn); err != nil {
		return err
	}
	_, err = io.ReadFull(conn, make([]byte, len(doneMessage)))
	return err
}

func (p *pingpong) sendEndpoint(peer io.Writer) error {
	gid := p.own.GID
	if p.own.LID != 0 { // a GID would have the peer send global route headers
		gid = verbs.GID{}
	}
	_, err := fmt.Fprintf(peer, "%04x:%06x:%06x:%s\x00", p.own.LID, p.own.QPN, p.own.PSN, hex.EncodeToString(gid[:]))
	return err
}

func (p *pingpong) connect(from io.Reader) error {
	text := make([]byte, endpointSize)
	if _, err := io.ReadFull(from, text); err != nil {
		return fmt.Errorf("read the peer's endpoint: %w", err)
	}
	peer := verbs.Endpoint{MTU: *mtu}
	var gid []byte
	if _, err := fmt.Sscanf(string(text), "%x:%x:%x:%x", &peer.LID, &peer.QPN, &peer.PSN, &gid); err != nil {
		return fmt.Errorf("the peer's endpoint %q: %w", text, err)
	}
	copy(peer.GID[:], gid)
	return p.qp.Connect(p.own, peer)
}
