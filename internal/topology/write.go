package topology

import (
	"bufio"
	"fmt"
	"io"
	"slices"

	"github.com/softib/softib/internal/wire"
)

// membersPerLine keeps a partition's lines within the 255 bytes that ibsim reads.
const membersPerLine = 8

var spelling = [...]struct{ record, guid, id string }{
	Adapter: {"Ca", "caguid", "H"},
	Switch:  {"Switch", "switchguid", "S"},
	Router:  {"Rt", "rtguid", "R"},
}

// Write prints t in ibnetdiscover's format. Parse reads it back without loss.
func (t *Topology) Write(w io.Writer) error {
	out := bufio.NewWriter(w)
	cables := make(map[End]*Cable, 2*len(t.Cables))
	for i := range t.Cables {
		c := &t.Cables[i]
		cables[c.A], cables[c.B] = c, c
	}
	fmt.Fprint(out, "#\n# Topology file: written by softib\n#\n")
	for i := range t.Nodes {
		n := &t.Nodes[i]
		writeHeader(out, n)
		t.Traits[int32(i)].write(out)
		for port := uint8(1); port <= n.Ports; port++ {
			end := End{int32(i), port}
			cable := cables[end]
			if cable != nil {
				t.writeCable(out, end, cable)
			} else if n.Kind != Switch {
				a := n.Address(port)
				fmt.Fprintf(out, "%s port [%d](%x) lid %d lmc %d\n", extensionPrefix, port, uint64(a.GUID), a.LID, a.LMC)
			}
		}
	}
	for _, p := range t.Partitions {
		fmt.Fprintf(out, "\n%s partition %v\n", extensionPrefix, p.Key)
		if p.AtIndex0 {
			fmt.Fprintf(out, "%s indx0 true\n", extensionPrefix)
		}
		writeMembers(out, "full", p.Full)
		writeMembers(out, "limited", p.Limited)
	}
	return out.Flush()
}

func (n *Node) id() string { return fmt.Sprintf(`"%s-%016x"`, spelling[n.Kind].id, uint64(n.GUID)) }

func writeHeader(out *bufio.Writer, n *Node) {
	fmt.Fprintf(out, "\nvendid=%#x\ndevid=%#x\nsysimgguid=%#x\n%s=%#x",
		n.VendorID, n.DeviceID, uint64(n.SystemGUID), spelling[n.Kind].guid, uint64(n.GUID))
	if n.Kind == Switch {
		fmt.Fprintf(out, "(%x)", uint64(n.Address(0).GUID))
	}
	fmt.Fprintf(out, "\n%s\t%d %s\t\t# \"%s\"", spelling[n.Kind].record, n.Ports, n.id(), cleanDescription(n.Description))
	if n.Kind == Switch {
		port0 := "base"
		if n.EnhancedPort0 {
			port0 = "enhanced"
		}
		fmt.Fprintf(out, " %s port 0 lid %d lmc %d", port0, n.Address(0).LID, n.Address(0).LMC)
	}
	fmt.Fprintln(out)
	if n.MaxMAD != StandardMAD {
		fmt.Fprintf(out, "%s max_mad %d\n", extensionPrefix, n.MaxMAD)
	}
}

func (t *Topology) writeCable(out *bufio.Writer, near End, cable *Cable) {
	far := cable.farEnd(near)
	node, peer := &t.Nodes[near.Node], &t.Nodes[far.Node]
	writePort := func(n *Node, port uint8) {
		fmt.Fprintf(out, "[%d]", port)
		if n.Kind != Switch {
			fmt.Fprintf(out, "(%x) ", uint64(n.Address(port).GUID))
		}
	}
	if cable.Pulled {
		fmt.Fprintf(out, "%s pulled ", extensionPrefix)
	}
	writePort(node, near.Port)
	fmt.Fprintf(out, "\t%s", peer.id())
	writePort(peer, far.Port)
	fmt.Fprint(out, "\t\t# ")
	own := node.Address(near.Port)
	if node.Kind != Switch {
		fmt.Fprintf(out, "lid %d lmc %d ", own.LID, own.LMC)
	}
	fmt.Fprintf(out, "\"%s\" lid %d %v\n", cleanDescription(peer.Description), peer.Address(far.Port).LID, cable.Rate)
}

func writeMembers(out *bufio.Writer, kind string, members []wire.GUID) {
	for line := range slices.Chunk(members, membersPerLine) {
		fmt.Fprintf(out, "%s %s", extensionPrefix, kind)
		for _, guid := range line {
			fmt.Fprintf(out, " %v", guid)
		}
		fmt.Fprintln(out)
	}
}
