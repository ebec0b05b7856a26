package netlink

import (
	"maps"
	"slices"
	"testing"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cluster/clustertest"
	"github.com/softib/softib/internal/linux/machine"
	"github.com/softib/softib/internal/why"
)

// FuzzRequests sends any datagram. Whatever is answered must be well formed.
func FuzzRequests(f *testing.F) {
	kind := netlink.Attribute{Type: uint16(attrChardevType), Data: []byte("uverbs\x00")}
	for _, c := range slices.Sorted(maps.Keys(commands)) {
		f.Add(message(c, unix.NLM_F_DUMP, number(attrDevIndex, 0)))
		f.Add(slices.Concat(message(c, unix.NLM_F_ACK, number(attrDevIndex, 0), number(attrResPDN, 2), kind),
			message(c, 0, number(attrDevIndex, 0), number(attrPortIndex, 1))))
	}
	c := clustertest.New(f, "star:2", cluster.Shape{})
	m := machine.New(c.Hosts[0], machine.NewDrivers(c.Cluster)) // no request changes it
	if _, err := m.Devices[0].Open(adapter.Client{Program: &why.Program{}}).AllocPD(); err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, datagram []byte) {
		s := Open(m)
		if n, err := s.Write(nil, datagram); (n != len(datagram) || err != nil) && why.Errno(err) != unix.ENOBUFS {
			t.Fatalf("wrote %d of %d: %v", n, len(datagram), err)
		}
		for _, reply := range drain(s) {
			h := abi.Decode[unix.NlMsghdr](reply)
			if align(int(h.Len)) != len(reply) || h.Len > maxDatagram {
				t.Fatalf("a reply of %d bytes says that it has %d", len(reply), h.Len)
			}
			if _, err := netlink.UnmarshalAttributes(reply[unix.SizeofNlMsghdr:]); err != nil && h.Type >= unix.NLMSG_MIN_TYPE {
				t.Fatalf("the attributes of the reply %x: %v", reply, err)
			}
		}
	})
}
