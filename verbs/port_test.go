package verbs_test

import (
	"errors"
	"net/netip"
	"syscall"
	"testing"

	"github.com/softib/softib/internal/goapi/goapitest"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/verbs"
)

func TestPartitionMembership(t *testing.T) {
	each(t, func(t *testing.T, f *fabric) {
		const full, limited, other = 0x8010, 0x0010, 0x8020
		var violations uint64
		for _, c := range []struct {
			from, to wire.PKey
			arrives  bool
		}{{full, full, true}, {full, limited, true}, {limited, full, true}, {limited, limited, false}, {full, other, false}} {
			for _, kind := range []verbs.QPType{verbs.UD, verbs.UC} {
				a, b := newPair(t, f, verbs.QPConfig{Type: kind})
				a.ok(errors.Join(f.SetPKeys("node1:1", []wire.PKey{c.from}), f.SetPKeys("node2:1", []wire.PKey{c.to})))
				equal(t, "event's port", b.event(verbs.EventPKeyChange).Port, 1)
				b.receive(1, 0, 100)
				a.do(datagramTo(a, b, "hello"))
				if c.arrives {
					b.succeed()
				} else {
					b.idle()
					violations++
				}
				port := must(b.device.Port(1))
				equal(t, "violations", port.PKeyViolations, violations)
				equal(t, "table", port.PKeys[0], verbs.PKey(c.to))
			}
		}
	})
}

// connectByHand is Connect with a short timeout, and with whatever adjust adds to the move to RTS.
func connectByHand(s *side, peer verbs.Endpoint, adjust func(*verbs.QPAttr) verbs.AttrMask) {
	attr := verbs.QPAttr{
		State: verbs.StateRTR, Path: peer.Address(1), PathMTU: 1024, DestQP: peer.QPN, ReceivePSN: peer.PSN, SendPSN: s.own.PSN,
		Timeout: 8, RetryCount: 1, MaxReads: 1, MaxDestReads: 1,
	}
	s.ok(s.qp.Modify(attr, verbs.AttrState|verbs.AttrPath|verbs.AttrPathMTU|verbs.AttrDestQP|verbs.AttrReceivePSN|verbs.AttrMaxDestReads|verbs.AttrMinRNRTimer))
	attr.State = verbs.StateRTS
	mask := adjust(&attr)
	s.ok(s.qp.Modify(attr, mask|verbs.AttrState|verbs.AttrSendPSN|verbs.AttrTimeout|verbs.AttrRetryCount|verbs.AttrRNRRetry|verbs.AttrMaxReads))
}

func asItIs(*verbs.QPAttr) verbs.AttrMask { return 0 }

func TestRCInAnotherPartitionTimesOutAndSaysWhy(t *testing.T) {
	each(t, func(t *testing.T, f *fabric) {
		a, b := newSide(t, f, "node1", verbs.QPConfig{}), newSide(t, f, "node2", verbs.QPConfig{})
		a.ok(f.SetPKeys("node1:1", []wire.PKey{0xffff, 0x8010}))
		a.ok(a.qp.Modify(verbs.QPAttr{PKeyIndex: 1}, verbs.AttrPKeyIndex))
		connectByHand(a, b.own, asItIs)
		connectByHand(b, a.own, asItIs)
		wantError(t, a.try(a.write(0, 1, b.mr.Remote(0))), verbs.RetryExceeded, "P_Key")
		equal(t, "violations of the first try and one retry", must(b.device.Port(1)).PKeyViolations, 2)
	})
}

func TestPortEvents(t *testing.T) {
	goapitest.Each(t, twoPorts, func(t *testing.T, f *fabric) {
		a := newSide(t, f, "node1", verbs.QPConfig{})
		equal(t, "ports", a.device.Info().Ports, 2)
		a.ok(f.SetLink("node1:1", false))
		if e := a.event(verbs.EventPortError); e.Port != 1 || e.Cause == "" {
			t.Errorf("got %+v, want port 1 and a cause", e)
		}
		equal(t, "state", must(a.device.Port(1)).State, verbs.PortDown)
		equal(t, "first active port", must(a.device.Port(0)).Port, 2)
		a.ok(f.SetLink("node1:1", true))
		equal(t, "port that came back", a.event(verbs.EventPortActive).Port, 1)
		equal(t, "state", must(a.device.Port(1)).State, verbs.PortActive)
	})
}

// A RoCE port loses its addresses with its network interface's.
func TestAPortWithNoIPAddressStillHasItsFirstGID(t *testing.T) {
	goapitest.Both(t, verbs.FabricConfig{LinkLayer: verbs.RoCE}, func(t *testing.T, f *fabric) {
		f.Loop.Do(func() {
			for _, h := range f.Cluster.Hosts {
				h.Ports[0].SetAddresses(h.Ports[0].GUID, nil)
			}
		})
		a, b := newSide(t, f, "node1", verbs.QPConfig{}), newSide(t, f, "node2", verbs.QPConfig{})
		equal(t, "the address", must(a.device.Port(1)).IP, netip.IPv4Unspecified())
		wantError(t, errorOf(a.qp.Dial(f.Ctx, "192.0.2.1:7", nil)), syscall.ENODEV, "192.0.2.1")
		connect(a, b)
		a.do(a.write(0, 100, b.mr.Remote(0)))
		sameBytes(t, "data", b.buf[:100], a.buf[:100])
	})
}

// pathOver returns the way from one of a side's ports to the peer's port of the same number.
func pathOver(port int, peer *side) verbs.Address {
	info := must(peer.device.Port(port))
	return verbs.Endpoint{LID: info.LID, GID: info.IP.As16()}.Address(port)
}

func armedPair(t *testing.T, f *fabric) (a, b *side) {
	a, b = newSide(t, f, "node1", verbs.QPConfig{}), newSide(t, f, "node2", verbs.QPConfig{})
	for s, peer := range map[*side]*side{a: b, b: a} {
		connectByHand(s, peer.own, func(attr *verbs.QPAttr) verbs.AttrMask {
			attr.AltPath, attr.AltTimeout, attr.Migration = pathOver(2, peer), 8, verbs.Rearm
			return verbs.AttrAlternate | verbs.AttrMigration
		})
	}
	a.do(a.write(0, 1, b.mr.Remote(0)))
	equal(t, "migration states", [...]verbs.Migration{must(a.qp.Query()).Migration, must(b.qp.Query()).Migration}, [...]verbs.Migration{verbs.Armed, verbs.Armed})
	return a, b
}

func wantMigrated(t *testing.T, port int, a, b *side) {
	t.Helper()
	offset := port * 4 * page
	a.do(a.write(offset, 3*page, b.mr.Remote(offset)))
	sameBytes(t, "data", b.buf[offset:][:3*page], a.buf[offset:][:3*page])
	for _, s := range []*side{a, b} {
		equal(t, "event", s.event(verbs.EventPathMigrated).QP, s.qp)
		attr := must(s.qp.Query())
		equal(t, "after migrating", [...]any{attr.Port, attr.Path.Port, attr.Migration}, [...]any{port, port, verbs.Migrated})
	}
}

func TestMigrationByCablePull(t *testing.T) {
	for _, pulled := range []string{"node1:1", "node2:1"} {
		goapitest.Both(t, verbs.FabricConfig{Topology: twoPorts}, func(t *testing.T, f *fabric) {
			a, b := armedPair(t, f)
			a.ok(f.SetLink(pulled, false))
			wantMigrated(t, 2, a, b)

			a.ok(f.SetLink(pulled, true))
			for s, peer := range map[*side]*side{a: b, b: a} {
				s.ok(s.qp.Modify(verbs.QPAttr{AltPath: pathOver(1, peer), AltTimeout: 8, Migration: verbs.Rearm}, verbs.AttrAlternate|verbs.AttrMigration))
			}
			a.do(a.write(0, 1, b.mr.Remote(0)))
			a.ok(f.SetLink("node2:2", false))
			wantMigrated(t, 1, a, b)

			a.ok(f.SetLink("node1:1", false))
			wantError(t, a.try(a.write(0, 1, b.mr.Remote(0))), verbs.RetryExceeded, "node1")
		})
	}
}

func TestMigrationOnRequest(t *testing.T) {
	goapitest.Both(t, verbs.FabricConfig{Topology: twoPorts}, func(t *testing.T, f *fabric) {
		a, b := armedPair(t, f)
		a.ok(a.qp.Modify(verbs.QPAttr{Migration: verbs.Migrated}, verbs.AttrMigration))
		wantMigrated(t, 2, a, b)
	})
}

func TestMigrationToAPathThatThePeerDoesNotExpect(t *testing.T) {
	goapitest.Both(t, verbs.FabricConfig{Topology: twoPorts}, func(t *testing.T, f *fabric) {
		a, b := armedPair(t, f)
		crossed := pathOver(1, b)
		crossed.Port = 2
		a.ok(a.qp.Modify(verbs.QPAttr{AltPath: crossed, AltTimeout: 8, Migration: verbs.Migrated}, verbs.AttrAlternate|verbs.AttrMigration))
		wantError(t, a.try(a.write(0, 1, b.mr.Remote(0))), verbs.RetryExceeded, "alternate path")
		equal(t, "event", b.event(verbs.EventPathMigrationError).QP, b.qp)
	})
}
