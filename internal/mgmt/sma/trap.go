package sma

import (
	"slices"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/loop"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/wire"
)

// A trap is sent again until a TrapRepress arrives, though never sooner than the subnet
// timeout (o14-2, as qib_send_trap quotes it; qib itself sends each trap only once). The interval
// doubles within these bounds, so that a fabric whose SM has gone stays idle.
const (
	shortestResend = 100 * time.Millisecond
	longestResend  = time.Minute
)

// trap is the latest notice of one number from one port.
type trap struct {
	number    mad.TrapNumber
	about     *fabric.Port // the end port, or for a threshold the port that reached it
	smp       [mad.Size]byte
	timer     loop.Timer // runs until the trap is repressed
	interval  time.Duration
	notBefore loop.Time // a notice that packets cause waits until then, since they may come in floods
}

// raiseTrap replaces the port's notice of that number. It returns the notice, whose
// details the caller fills in; it is sent afterwards, from the loop.
func (s *Agents) raiseTrap(about *fabric.Port, number mad.TrapNumber, kind mad.NoticeKind) []byte {
	end := about.EndPort()
	g, l := s.security(end), end.Node.Fabric.Loop
	i := slices.IndexFunc(g.traps, func(t *trap) bool { return t.number == number && t.about == about })
	if i < 0 {
		t := &trap{number: number, about: about}
		t.timer.Fire = func() { s.sendTrap(end, t) }
		i, g.traps = len(g.traps), append(g.traps, t)
	}
	t := g.traps[i]
	smp := mad.MAD(t.smp[:]).Init(mad.ClassSubnLIDRouted, mad.SMPVersion, mad.Trap, mad.AttrNotice, 0)
	s.lastTID++
	smp.SetTID(s.lastTID)
	notice := smp.Data()
	mad.NoticeGeneric.Set(notice, true)
	mad.NoticeType.Set(notice, kind)
	mad.NoticeProducer.Set(notice, uint32(end.Node.Kind))
	mad.NoticeTrap.Set(notice, number)
	mad.NoticeIssuerLID.Set(notice, end.LID)

	t.interval = resendInterval(end)
	switch {
	case end.SMLID == 0: // the first manager will find out for itself
	case kind == mad.NoticeSecurity, number >= mad.TrapLinkIntegrity && number <= mad.TrapFlowControlWatchdog:
		l.Set(&t.timer, max(0, t.notBefore.Sub(l.Now())))
	default:
		l.Set(&t.timer, 0)
	}
	return notice
}

func resendInterval(end *fabric.Port) time.Duration {
	return min(max(end.SubnetTimeout.Duration(), shortestResend), longestResend)
}

// sendTrap sends a trap to the SM, routed by LID (qib_send_trap). qib requires an Active port; here any port with
// a link sends.
func (s *Agents) sendTrap(end *fabric.Port, t *trap) {
	l := end.Node.Fabric.Loop
	if end.State != fabric.Down {
		s.layer.SendTrap(end, t.smp[:])
	}
	t.notBefore = l.Now().Add(resendInterval(end))
	l.Set(&t.timer, t.interval)
	t.interval = min(2*t.interval, longestResend)
}

// repressTrap stops the trap with the TrapRepress's TID, and reports whether the port had one. No response is sent
// (subn_trap_repress).
func (s *Agents) repressTrap(end *fabric.Port, tid mad.TID) bool {
	for _, t := range s.security(end).traps {
		if mad.MAD(t.smp[:]).TID() == tid {
			end.Node.Fabric.Loop.Stop(&t.timer)
			return true
		}
	}
	return false
}

// portChanged raises trap 128 for a switch's link, 129 to 131 for a port's thresholds, 144 for a local change,
// and 145 for a system image GUID (qib_sys_guid_chg).
func (s *Agents) portChanged(p *fabric.Port, e fabric.Event) {
	end := p.EndPort()
	switch {
	case p.IsRoCE():
	case (e == fabric.LinkUp || e == fabric.LinkDown) && p.Node.Kind == fabric.Switch:
		s.node(p.Node).portStateChangeCleared = false
		mad.LinkChangeLID.Set(s.raiseTrap(end, mad.TrapLinkChange, mad.NoticeUrgent), end.LID)
	case e == fabric.IntegrityThresholdReached:
		s.raiseThreshold(p, mad.TrapLinkIntegrity)
	case e == fabric.OverrunThresholdReached:
		s.raiseThreshold(p, mad.TrapBufferOverrun)
	case e == fabric.FlowControlTimedOut && p.Node.Kind == fabric.Switch:
		s.raiseThreshold(p, mad.TrapFlowControlWatchdog)
	case e == fabric.CapabilitiesChanged, e == fabric.DescriptionChanged, e == fabric.EnabledWidthsChanged, e == fabric.EnabledSpeedsChanged:
		s.raiseLocalChange(end, e)
	case e == fabric.SystemGUIDChanged:
		notice := s.raiseTrap(end, mad.TrapSystemGUID, mad.NoticeInfo)
		mad.SystemGUIDChangeLID.Set(notice, end.LID)
		mad.SystemGUIDChangeGUID.Set(notice, end.Node.SystemGUID)
	}
}

// raiseThreshold raises a trap with the layout ntc_129_131 of OpenSM's ib_types.h.
func (s *Agents) raiseThreshold(p *fabric.Port, number mad.TrapNumber) {
	notice := s.raiseTrap(p, number, mad.NoticeUrgent)
	mad.ThresholdLID.Set(notice, p.EndPort().LID)
	mad.ThresholdPort.Set(notice, uint8(p.Num))
}

var localChangeFlags = map[fabric.Event]mad.Flag{
	fabric.DescriptionChanged:   mad.LocalChangeDescription,
	fabric.EnabledWidthsChanged: mad.LocalChangeWidths,
	fabric.EnabledSpeedsChanged: mad.LocalChangeSpeeds,
}

// raiseLocalChange raises trap 144 (qib_cap_mask_chg, qib_node_desc_chg). It keeps the flags of a notice that the manager has yet to repress.
func (s *Agents) raiseLocalChange(end *fabric.Port, e fabric.Event) {
	earlier := make([]byte, mad.SMPDataLen)
	for _, t := range s.security(end).traps {
		if t.number == mad.TrapLocalChange && t.timer.Running() {
			copy(earlier, mad.MAD(t.smp[:]).Data())
		}
	}
	notice := s.raiseTrap(end, mad.TrapLocalChange, mad.NoticeInfo)
	mad.LocalChangeLID.Set(notice, end.LID)
	mad.LocalChangeCapabilities.Set(notice, end.CapabilityMask)
	mad.LocalChangeCapabilities2.Set(notice, Capabilities2(end))
	for change, flag := range localChangeFlags {
		if change == e || flag.Get(earlier) {
			flag.Set(notice, true)
			mad.LocalChangeOther.Set(notice, true)
		}
	}
}

// keyViolated raises trap 257 for a P_Key (qib_bad_pkey), or 258, which has the same layout, for a Q_Key.
func (s *Agents) keyViolated(p *fabric.Port, v fabric.Violation, t *wire.Train) {
	if p.IsRoCE() {
		return
	}
	number, key := mad.TrapBadPKey, uint32(t.PKey)
	if v == fabric.BadQKey {
		number, key = mad.TrapBadQKey, uint32(t.QKey)
	}
	notice := s.raiseTrap(p.EndPort(), number, mad.NoticeSecurity)
	mad.BadKeySourceLID.Set(notice, t.SLID)
	mad.BadKeyDestLID.Set(notice, t.DLID)
	mad.BadKeyValue.Set(notice, key)
	mad.BadKeySL.Set(notice, t.SL)
	mad.BadKeySourceQP.Set(notice, t.SrcQP)
	mad.BadKeyDestQP.Set(notice, t.DestQP)
	if t.Global {
		mad.BadKeySourceGID.Set(notice, t.GRH.SGID)
		mad.BadKeyDestGID.Set(notice, t.GRH.DGID)
	}
}

// raiseBadMKey raises trap 256, with as much of a directed route's return path as fits (qib_bad_mkey). The
// offending LID is the sender's, where qib gives its own.
func (s *Agents) raiseBadMKey(end *fabric.Port, m *agent.Message) {
	smp, notice := m.MAD, s.raiseTrap(end, mad.TrapBadMKey, mad.NoticeSecurity)
	mad.BadMKeyLID.Set(notice, m.From.LID)
	mad.BadMKeyMethod.Set(notice, smp.Method())
	mad.BadMKeyAttribute.Set(notice, smp.Attribute())
	mad.BadMKeyModifier.Set(notice, smp.Modifier())
	mad.BadMKeyValue.Set(notice, mad.MKey.Get(smp))
	if smp.Class() != mad.ClassSubnDirectedRoute {
		return
	}
	hops := min(mad.HopCount.Get(smp), mad.MaxHops)
	kept := copy(mad.BadMKeyPath.Of(notice), mad.ReturnPath.Of(smp)[:hops+1]) - 1
	mad.BadMKeyDirected.Set(notice, true)
	mad.BadMKeyDirectLID.Set(notice, mad.DrSLID.Get(smp))
	mad.BadMKeyHopCount.Set(notice, uint8(kept))
	mad.BadMKeyTruncated.Set(notice, kept < int(hops))
}
