package umad

import (
	"testing"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/why"
)

func TestUnreadMessagesAreBoundedInBytesAndNumber(t *testing.T) {
	l := loop.NewVirtual()
	net := fabric.New(l, fabric.InfiniBand)
	port := net.AddNode(fabric.NodeInfo{Kind: fabric.Adapter, Name: "a"}, 1).Port(1)
	f := newFile(&agent.Layer{Fabric: net}, port, &why.Program{}, linux.DeviceNumber{})
	arrive := func() {
		l.Do(func() { (&fileAgent{file: f}).receive(&agent.Message{Port: port, MAD: make([]byte, 256)}) })
	}
	f.inbox.Push(make([]byte, maxUnreadBytes))
	arrive()
	if f.inbox.Len() != 1 {
		t.Fatal("a full inbox took another message")
	}
	if _, err := f.Read(nil, maxUnreadBytes); err != nil {
		t.Fatal(err)
	}
	arrive()
	if f.inbox.Len() != 1 || f.inbox.Bytes() != f.headerLen+256 {
		t.Fatalf("after a read and an arrival the inbox has %d messages of %d bytes", f.inbox.Len(), f.inbox.Bytes())
	}
	for f.inbox.Len() < 200000-1 {
		f.inbox.Push([]byte{0})
	}
	arrive()
	arrive()
	if f.inbox.Len() != 200000 {
		t.Errorf("the inbox has %d messages, want its limit", f.inbox.Len())
	}
}
