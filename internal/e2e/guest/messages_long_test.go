//go:build long

package guest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/cm"
	"github.com/softib/softib/internal/e2e/harness"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
)

func init() { register("MessagesAreThoseOfLinux", checkMessagesAreThoseOfLinux) }

// capturedMAD is a packet for QP1.
type capturedMAD struct {
	wire.Train
	mad.MAD
}

// captureMADs returns the MADs for QP1 that are sent while a function runs.
func captureMADs(t *testing.T, f *harness.Fabric, during func()) (all []capturedMAD) {
	const packetBlock, packetAt = 6, 28 + 16 // an enhanced packet block, with an ERF header
	file := filepath.Join(harness.TempDir(t), "mads.pcapng")
	capture := f.Shell.Start("softib", "capture", "--fabric", f.Name, file)
	capture.AwaitOutput("capturing")
	during()
	capture.Signal(unix.SIGINT)
	capture.Succeed()
	data, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for ; len(data) > 0; data = data[binary.LittleEndian.Uint32(data[4:]):] {
		if binary.LittleEndian.Uint32(data) != packetBlock {
			continue
		}
		var p wire.Packet
		if err := p.ParseUnsummed(data[packetAt:][:wire.LRH(data[packetAt:]).PacketLen()]); err != nil {
			t.Fatal(err)
		}
		if p.Headers.DestQP == wire.QP1 {
			all = append(all, capturedMAD{p.Headers, p.Burst.Payload})
		}
	}
	return all
}

// A span is the bytes from one offset up to another, counted from the end of a MAD's headers.
type span struct{ from, to int }

// chosenFields has what must differ between two senders: ids, PSNs, and the addresses of ports, queue pairs and programs.
var chosenFields = map[mad.Attribute][]span{
	cm.REQ.Attribute():     {{0, 4}, {14, 24}, {32, 35}, {44, 47}, {52, 88}, {142, 176}},
	cm.MRA.Attribute():     {{0, 8}},
	cm.REJ.Attribute():     {{4, 8}},
	cm.REP.Attribute():     {{0, 8}, {12, 15}, {20, 23}, {28, 36}},
	cm.RTU.Attribute():     {{0, 8}},
	cm.DREQ.Attribute():    {{0, 11}},
	cm.DREP.Attribute():    {{0, 8}},
	cm.SIDRREQ.Attribute(): {{0, 4}, {18, 52}},
	cm.SIDRREP.Attribute(): {{0, 4}, {8, 11}},
	mad.AttrPathRecord:     {{6, 40}},
	mad.AttrMCMemberRecord: {{16, 32}, {36, 38}},
}

// kind tells apart the messages that need not be alike.
func (m capturedMAD) kind() string {
	data := m.Data()
	switch m.Attribute() {
	case mad.AttrPathRecord:
		return fmt.Sprintf("path, method %#x, components %#x, port space %x", m.Method(), mad.SAComponentMask.Get(m.MAD), data[:6])
	case mad.AttrMCMemberRecord:
		r := mad.DecodeMCMemberRecord(data)
		return fmt.Sprintf("group %v, method %#x, state %d", r.MGID, m.Method(), r.JoinState)
	}
	return cm.Message(m.Attribute() - cm.REQ.Attribute()).String()
}

// comparable returns the message, and what its packet's headers say of it, without the chosen fields.
func (m capturedMAD) comparable() string {
	blanked := slices.Clone(m.MAD)
	blanked.SetTID(0)
	for _, s := range chosenFields[m.Attribute()] {
		clear(blanked.Data()[s.from:s.to])
	}
	return fmt.Sprintf("%x, SL %d, GRH %t, P_Key %v, Q_Key %v", bytes.TrimRight(blanked, "\x00"), m.SL, m.Global, m.PKey, m.QKey)
}

// byKind returns the last message of each kind that matches.
func byKind(all []capturedMAD, matches func(capturedMAD) bool) map[string]string {
	found := map[string]string{}
	for _, m := range all {
		isRecord := m.Attribute() == mad.AttrPathRecord || m.Attribute() == mad.AttrMCMemberRecord
		if (m.Class() == mad.ClassCM || m.Class() == mad.ClassSA && isRecord) && matches(m) {
			found[m.kind()] = m.comparable()
		}
	}
	return found
}

// wantAlike compares the kinds of message that both sides have, of which there must be at least so many.
func wantAlike(t *testing.T, ours, theirs map[string]string, least int) {
	t.Helper()
	maps.DeleteFunc(ours, func(kind string, _ string) bool { return theirs[kind] == "" })
	kinds := slices.Sorted(maps.Keys(ours))
	if len(kinds) < least {
		t.Errorf("both have sent only %q, of %q", kinds, slices.Sorted(maps.Keys(theirs)))
	}
	for _, kind := range kinds {
		if ours[kind] != theirs[kind] {
			t.Errorf("%s: softib has sent\n%s\nin place of\n%s", kind, ours[kind], theirs[kind])
		}
	}
}

func checkMessagesAreThoseOfLinux(t *testing.T, r rig) {
	all := captureMADs(t, r.Fabric, func() {
		r.a.Script("ip link set ib0 down")
		r.Node(plainNode).Run("ip", "link", "set", "ib0", "down")
		r.Node(plainNode).Run("ip", "link", "set", "ib0", "up")
		r.a.StartIPoIB()
		r.eachWay(t, func(t *testing.T, p peers) {
			p.client.Try(harness.Argv("rping -c -a %s -p %d", p.server.addr, harness.FreePort(t))...).Want("REJECTED, error 8")
			rpingWithALateServer(p)
			checkUdaddy(t, p)
			checkMckey(t, p)
		})
	})
	linux := lidOf(r.a.Shell)
	node := lidOf(r.Node(plainNode))
	const connections, paths, groups = 9, 3, 5
	wantAlike(t, byKind(all, func(m capturedMAD) bool { return m.SLID == node }),
		byKind(all, func(m capturedMAD) bool { return m.SLID == linux }), connections+paths+groups)
}

// rpingWithALateServer stops the server until its CM has answered a repeated REQ with an MRA.
func rpingWithALateServer(p peers) {
	port := harness.FreePort(p.t)
	mras := func() string {
		return p.client.Run("sh", "-c", "cat /sys/class/infiniband/*/ports/1/cm_rx_msgs/mra").Stdout
	}
	announcing := p.server
	announcing.Shell = announcing.WithWrapper("sh", "-c", `echo pid $$; exec "$@"`, "sh")
	server := p.startRping(announcing, "-s -p %d", port)
	p.awaitListener(server, port)
	pid, before := server.AwaitOutput(`^pid (\d+)\n`)[1], mras()
	p.server.Run("sh", "-c", "kill -STOP "+pid)
	client := p.startRping(p.client, "-c -a %s -p %d", p.server.addr, port)
	client.Await("an MRA had come", func() bool { return mras() != before })
	p.server.Run("sh", "-c", "kill -CONT "+pid)
	p.wantRpings(client, server)
}
