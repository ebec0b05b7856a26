package mlx5

import (
	"cmp"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/prm"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// serviceCodes has the value of qpc.st for each service.
var serviceCodes = map[wire.Service]int{
	wire.RC: prm.ServiceRC, wire.UC: prm.ServiceUC, wire.UD: prm.ServiceUD, wire.XRC: prm.ServiceXRC, wire.DC: prm.ServiceDCI,
}

func serviceOf(qpc []byte) (wire.Service, error) {
	for service, code := range serviceCodes {
		if code == prm.QPService.Int(qpc) && service != wire.XRC {
			return service, nil
		}
	}
	return 0, badParameter("%s is %d, and softib's DEVX makes only RC, UC and UD queue pairs and DCIs", prm.QPService.Name, prm.QPService.Int(qpc))
}

func checkNewQP(in, qpc []byte) error {
	if prm.QPTimestampFormat.Int(qpc) >= prm.TimestampRealTime {
		return badParameter("%s is %d, and this adapter has only a free-running clock", prm.QPTimestampFormat.Name, prm.QPTimestampFormat.Int(qpc))
	}
	return cmp.Or(checkUnset(in, prm.CreateQPInputQPN),
		checkUnset(qpc, prm.QPOffloadType, prm.QPWritesDisabled, prm.QPSendRecordMode, prm.QPLogStreams, prm.QPOrdering0, prm.QPOrdering1,
			prm.QPManagedReceives, prm.QPManagedSends, prm.QPCrossChannel))
}

// scatterSize reads how many bytes a completion may carry. The code for 64 is twice that for 32.
func scatterSize(b []byte, f prm.Field, codeFor32 int) (int, error) {
	code := f.Int(b)
	if code != 0 && code != codeFor32 && code != 2*codeFor32 {
		return 0, badParameter("%s is %#x, and must be 0, %#x or %#x", f.Name, code, codeFor32, 2*codeFor32)
	}
	return code / codeFor32 * shortScatter, nil
}

// readQPRings reads the sizes of a queue pair's rings.
func (c *context) readQPRings(qpc []byte, service wire.Service) (rings qpRings, err error) {
	const minShift = 4
	rings = qpRings{context: c, signatures: prm.QPSignature.IsSet(qpc)}
	if !prm.QPNoSQ.IsSet(qpc) {
		rings.sendBlocks = ringEntries(qpc, prm.QPLogSQSize)
	}
	switch prm.QPRQType.Int(qpc) {
	case prm.RQOwn:
		if service != wire.DC {
			rings.receives, rings.receiveShift = ringEntries(qpc, prm.QPLogRQSize), minShift+prm.QPLogRQStride.Uint8(qpc)
		}
	case prm.RQShared, prm.RQNone:
	default:
		return rings, badParameter("%s is %d, and must be 0 for a ring, 1 for a shared queue or 3 for none", prm.QPRQType.Name, prm.QPRQType.Int(qpc))
	}
	rings.uar, err = c.uarNamedBy(qpc, prm.QPUAR)
	return rings, err
}

// readQPInit finds the queues that a queue pair uses. A program that places its own requests is held only to the size of its rings.
func (c *context) readQPInit(qpc []byte, service wire.Service, rings *qpRings) (init adapter.QPInit, err error) {
	m := &c.File.Adapter.Model
	init = adapter.QPInit{Service: service, NoOwnMulticast: prm.QPBlockOwnMulticast.IsSet(qpc)}
	init.SendDepth, init.SendSGEs, init.Inline = min(int(rings.sendBlocks), m.MaxQPWR), m.MaxSGE, m.MaxInlineData
	if rings.receives > 0 {
		init.ReceiveDepth, init.ReceiveSGEs = int(rings.receives), min(1<<rings.receiveShift/segmentSize, m.MaxSGE)
	}
	if init.SendCQ, err = c.cqNamedBy(qpc, prm.QPSendCQ); err != nil {
		return init, err
	}
	init.ReceiveCQ = init.SendCQ
	if service == wire.DC {
		return init, nil
	}
	if prm.QPRQType.Int(qpc) == prm.RQShared {
		if init.SRQ, err = c.srqNamedBy(qpc, prm.QPSRQ); err != nil {
			return init, err
		}
	}
	if prm.QPRQType.Int(qpc) != prm.RQNone || prm.QPReceiveCQ.IsSet(qpc) {
		init.ReceiveCQ, err = c.cqNamedBy(qpc, prm.QPReceiveCQ)
	}
	return init, err
}

func (c *context) createDevxQP(cmd *command, object *devxObject) error {
	qpc := prm.CreateQPContext.Of(cmd.in)
	pd, noPD := c.pdNamedBy(qpc, prm.QPPD)
	service, err := serviceOf(qpc)
	responses, badResponses := scatterSize(qpc, prm.QPScatterRequests, prm.ScatterRequests32)
	receives, badReceives := scatterSize(qpc, prm.QPScatterReceives, prm.ScatterReceives32)
	if err := cmp.Or(err, noPD, badResponses, badReceives, checkNewQP(cmd.in, qpc)); err != nil {
		return err
	}
	rings, err := c.readQPRings(qpc, service)
	if err != nil {
		return err
	}
	init, err := c.readQPInit(qpc, service, &rings)
	if err != nil {
		return err
	}
	size := uint64(rings.receives)<<rings.receiveShift + uint64(rings.sendBlocks)*blockSize
	ringRange := ringIn(cmd.in, prm.CreateQPUmemID, prm.CreateQPUmemOffset, size)
	if rings.buffer, err = c.devx.locateBuffer(object, ringRange, recordIn(qpc, prm.QPRecordUmemID, prm.QPRecordOffset)); err != nil {
		return err
	}
	create := pd.CreateQP
	if service == wire.DC {
		create = pd.CreateDCI
	}
	qp, err := create(init, rings)
	if err != nil {
		return err
	}
	c.adoptQP(cmd, object, qp, prm.QPUserIndex.Uint32(qpc))
	if service != wire.UD {
		qp.ScatterToCQE(fitScatter(qp, responses, receives))
	}
	prm.Set(cmd.out, prm.OutECE, prm.CreateQPECE.Uint32(cmd.in)&eceVersion)
	return nil
}

func (c *context) adoptQP(cmd *command, object *devxObject, qp *adapter.QP, userIndex uint32) {
	c.File.Context.Program = cmd.call.Program() // as for a queue pair of verbs
	c.attach(qp, userIndex)
	qp.Owner = object
	object.qp, object.number = qp, uint32(qp.Num)
	object.destroy = func() error { return c.DestroyQP(nil, qp) }
}

// accessFields are where a context has the rights that peers have through it.
type accessFields struct{ read, write, atomic, atomicMode prm.Field }

var (
	qpAccess  = accessFields{prm.QPRemoteRead, prm.QPRemoteWrite, prm.QPRemoteAtomic, prm.QPAtomicMode}
	dctAccess = accessFields{prm.DCTRemoteRead, prm.DCTRemoteWrite, prm.DCTRemoteAtomic, prm.DCTAtomicMode}
)

func accessIf(granted bool, right work.Access) work.Access {
	if granted {
		return right
	}
	return 0
}

// get reads the rights. Atomics need a mode as well as their flag: see set_qpc_atomic_flags.
func (f accessFields) get(b []byte) (work.Access, error) {
	atomics := f.atomic.IsSet(b) && f.atomicMode.Int(b) != prm.AtomicModeNone
	access := accessIf(f.read.IsSet(b), work.RemoteRead) | accessIf(f.write.IsSet(b), work.RemoteWrite) | accessIf(atomics, work.RemoteAtomic)
	return access, checkAtMost(b, f.atomicMode, prm.AtomicModeUpTo8B)
}

// readDCTAttr reads what verbs would give a DCT on its way to RTR.
func (c *context) readDCTAttr(dctc []byte) (attr adapter.QPAttr, err error) {
	port := fabric.PortNum(prm.DCTPort.Uint8(dctc))
	attr = adapter.QPAttr{
		Port: port, PKeyIndex: uint16(prm.DCTPKeyIndex.Uint(dctc)), PathMTU: wire.MTU(prm.DCTMTU.Uint8(dctc)),
		MinRNRTimer: wire.RNRTimer(prm.DCTMinRNRTimer.Uint8(dctc)),
		Path: adapter.AHAttr{
			Port: port, Global: c.IsRoCE(port), GIDIndex: prm.DCTGIDIndex.Uint8(dctc), HopLimit: prm.DCTHopLimit.Uint8(dctc),
			TrafficClass: cmp.Or(prm.DCTDSCP.Uint8(dctc)<<dscpShift, prm.DCTTrafficClass.Uint8(dctc)), FlowLabel: prm.DCTFlowLabel.Uint32(dctc),
		},
	}
	attr.Access, err = dctAccess.get(dctc)
	return attr, cmp.Or(err, checkUnset(dctc, prm.DCTOffloadType, prm.DCTOrdering0, prm.DCTOrdering1))
}

// createDevxDCT makes a DC target that is ready at once.
func (c *context) createDevxDCT(cmd *command, object *devxObject) error {
	dctc := prm.DCTContext.Of(cmd.in)
	pd, noPD := c.pdNamedBy(dctc, prm.DCTPD)
	srq, noSRQ := c.srqNamedBy(dctc, prm.DCTSRQ)
	cq, noCQ := c.cqNamedBy(dctc, prm.DCTCQ)
	attr, err := c.readDCTAttr(dctc)
	receives, badReceives := scatterSize(dctc, prm.DCTScatterReceives, prm.ScatterReceives32)
	if err := cmp.Or(noPD, noSRQ, noCQ, badReceives, err); err != nil {
		return err
	}
	qp, err := pd.CreateReadyDCT(srq, cq, prm.DCTKey.Uint(dctc), attr)
	if err != nil {
		return err
	}
	c.adoptQP(cmd, object, qp, prm.DCTUserIndex.Uint32(dctc))
	qp.ScatterToCQE(fitScatter(qp, 0, receives))
	prm.Set(cmd.out, prm.OutECE, prm.DCTECE.Uint32(dctc)&eceVersion)
	return nil
}
