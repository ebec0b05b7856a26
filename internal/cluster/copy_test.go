package cluster_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/cluster"
	"github.com/softib/softib/internal/cluster/clustertest"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/model"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// ethernetCard has no atomics, windows, path migration or implicit paging, and its second port is the one in use.
const ethernetCard = `hca_id:	roce0
	transport:			InfiniBand (0)
	vendor_id:			0x14e4
	phys_port_cnt:			2
	page_size_cap:			0x201000
	max_qp:				1000
	device_cap_flags:		0x00301c00
					XRC
	max_sge_rd:			0
	atomic_cap:			ATOMIC_NONE (0)
	max_ee:				0
	max_mw:				77
	max_pkeys:			1
	general_odp_caps:
					ODP_SUPPORT
	rc_odp_caps:
					SUPPORT_SEND
					SUPPORT_READ
					Unknown flags: 0x40
	uc_odp_caps:
					NO SUPPORT
	device_cap_flags_ex:		0x301C00
					Unknown flags: 0x3
	tso_caps:
		max_tso:			65536
		port:	1
			state:			PORT_DOWN (1)
			active_mtu:		256 (1)
			link_layer:		InfiniBand
		port:	2
			state:			PORT_ACTIVE (4)
			max_mtu:		4096 (5)
			active_mtu:		1024 (3)
			link_layer:		Ethernet
			pkey_tbl_len:		1
			gid_tbl_len:		1024
`

// withCard builds a YAML topology, in a directory that has the text as card.txt.
func withCard(t *testing.T, devinfo, yaml string, shape cluster.Shape) clustertest.Cluster {
	t.Helper()
	dir := t.TempDir()
	for name, text := range map[string]string{"in.yaml": "version: 1\n" + yaml, "card.txt": devinfo} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return clustertest.New(t, filepath.Join(dir, "in.yaml"), shape)
}

func wantWarning(t *testing.T, c clustertest.Cluster, text string, wanted bool) {
	t.Helper()
	if slices.ContainsFunc(c.Warnings, func(w string) bool { return strings.Contains(w, text) }) != wanted {
		t.Errorf("the warnings are %q; want %q among them: %v", c.Warnings, text, wanted)
	}
}

const twoCopies = "hosts: {a: {devinfo: card.txt}, b: {devinfo: card.txt}}\nswitches: s\ncables: [a s, b s]\n"

func TestACopyHasTheCardsFeaturesAndIsSavedWithThem(t *testing.T) {
	first := withCard(t, ethernetCard, twoCopies, cluster.Shape{})
	var saved strings.Builder
	if err := first.Topology().Write(&saved); err != nil {
		t.Fatal(err)
	}
	for _, c := range []clustertest.Cluster{first, clustertest.New(t, saved.String(), cluster.Shape{})} {
		port, m := c.At("a:1"), c.Hosts[0].Adapters()[0].Model
		if !port.IsRoCE() || port.State != fabric.Active || port.MTU != wire.MTU1024 || port.MaxMTU != wire.MTU4096 || port.Node.PKeyTableLen != 1 {
			t.Errorf("the port is %+v", port)
		}
		if want := work.TransferOpcodes | work.InvalidateOpcodes | 1<<work.FastRegister | 1<<work.Nop; m.Opcodes != want {
			t.Errorf("the opcodes are %#x, want %#x", m.Opcodes, want)
		}
		if m.Capabilities != 0x201c00 || m.MaxMW != 0 || m.PageSizeCap != 0x201000 {
			t.Errorf("the model is %+v", m)
		}
		if want := (model.ODPCaps{RC: abi.ODPSend | abi.ODPRead | abi.ODPFlush, UD: model.Soft.ODP.UD}); !m.OnDemandPaging || m.ODP != want {
			t.Errorf("on-demand paging has %+v, want %+v", m.ODP, want)
		}
	}
}

func TestWhatACopySkipsIsNamedOnce(t *testing.T) {
	c := withCard(t, ethernetCard, twoCopies, cluster.Shape{})
	wantWarning(t, c, "card.txt: the copy on the model soft skips vendor_id, phys_port_cnt, max_sge_rd, max_tso, gid_tbl_len (gid_tbl_len is 1024,", true)
	wantWarning(t, c, "card.txt: the copy skips what the model soft lacks of device_cap_flags", true)
	if len(c.Warnings) != 2 {
		t.Errorf("the warnings are %q, want two", c.Warnings)
	}
	for text, want := range map[string]string{
		strings.Replace(ethernetCard, "ATOMIC_NONE", "SOME", 1):                                            `atomic_cap is "SOME"`,
		strings.Replace(ethernetCard, "InfiniBand (0)", "iWARP (1)", 1):                                    "skips transport",
		strings.Replace(ethernetCard, "PORT_ACTIVE", "PORT_DOWN", 1):                                       "that is down has no active MTU",
		ethernetCard + strings.NewReplacer("roce0", "roce1", "1024 (3)", "4096 (5)").Replace(ethernetCard): `"roce0" is copied`,
	} {
		wantWarning(t, withCard(t, text, twoCopies, cluster.Shape{}), want, true)
	}
}

func TestACopysLinkLayerGivesWayToTheTopologyAndFlags(t *testing.T) {
	const beside = "hosts: {a: {devinfo: card.txt}, b: {model: MODEL}}\nswitches: [s, far]\ncables: [a s, s far, b far]\n"
	ibCard := strings.Replace(ethernetCard, "Ethernet", "InfiniBand", 1)
	for name, test := range map[string]struct {
		card, yaml string
		shape      cluster.Shape
		want       fabric.LinkLayer
		skipped    bool
	}{
		"the network follows":  {ethernetCard, strings.Replace(beside, "MODEL", "mlx4", 1), cluster.Shape{}, fabric.Ethernet, false},
		"a model without RoCE": {ethernetCard, strings.Replace(beside, "MODEL", "qib", 1), cluster.Shape{}, fabric.InfiniBand, true},
		"the switch's key":     {ethernetCard, strings.Replace(twoCopies, "switches: s", "switches: {s: {link_layer: ib}}", 1), cluster.Shape{}, fabric.InfiniBand, true},
		"the adapters' keys":   {ethernetCard, strings.ReplaceAll(twoCopies, "card.txt", "card.txt, link_layer: ib"), cluster.Shape{}, fabric.InfiniBand, false},
		"partitions":           {ethernetCard, twoCopies + "partitions: {key: 5, full: a}", cluster.Shape{}, fabric.InfiniBand, true},
		"an adapter's LID":     {ethernetCard, strings.Replace(twoCopies, "card.txt", "card.txt, lid: 16", 1), cluster.Shape{}, fabric.InfiniBand, true},
		"a switch's LID":       {ethernetCard, strings.Replace(twoCopies, "switches: s", "switches: {s: {lid: 16}}", 1), cluster.Shape{}, fabric.InfiniBand, true},
		"no manager":           {ethernetCard, twoCopies, cluster.Shape{NoSM: true}, fabric.InfiniBand, true},
		"the flag":             {ibCard, twoCopies, cluster.Shape{LinkLayer: fabric.Ethernet}, fabric.Ethernet, true},
	} {
		t.Run(name, func(t *testing.T) {
			c := withCard(t, test.card, test.yaml, test.shape)
			if a, b := c.At("a:1").Layer, c.At("b:1").Layer; a != test.want || b != test.want {
				t.Errorf("the ports are %v and %v, want %v", a, b, test.want)
			}
			wantWarning(t, c, "skips link_layer", test.skipped)
		})
	}
}

func TestACopyOfARoCECardJoinsPartitions(t *testing.T) {
	c := withCard(t, ethernetCard, twoCopies+"partitions: {key: 5, full: a}", cluster.Shape{})
	got, want := c.At("a:1").PKeys, []wire.PKey{wire.DefaultPKey, 0x8005}
	if !slices.Equal(got, want) {
		t.Errorf("the P_Keys are %v, want %v", got, want)
	}
	wantWarning(t, c, "pkey_tbl_len (1 leaves no room for partitions)", true)
}

func TestACopyWithAllItsPortsHasEachOnesLinkLayer(t *testing.T) {
	c := withCard(t, ethernetCard, "hosts: {a: {devinfo: card.txt, ports: 2}}\nswitches: [s, e]\ncables: [a s, a e]\n", cluster.Shape{})
	if c.At("a:1").IsRoCE() || !c.At("a:2").IsRoCE() {
		t.Errorf("the ports are %v and %v", c.At("a:1").Layer, c.At("a:2").Layer)
	}
}
