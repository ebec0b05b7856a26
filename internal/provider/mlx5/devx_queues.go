package mlx5

import (
	"cmp"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/prm"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/provider/mellanox"
)

// A command names the context's other objects by their numbers, whether verbs or DEVX has made them.

func numbered[T any](handles *provider.Handles[T], id func(*T) adapter.ID, kind string, b []byte, f prm.Field) (*T, error) {
	for _, object := range handles.All() {
		if mellanox.NumberOf(id(object)) == f.Uint32(b) {
			return object, nil
		}
	}
	return nil, refuse(prm.StatusBadResource, "%s is %#x, and this context has no %s with that number", f.Name, f.Uint(b), kind)
}

func (c *context) pdNamedBy(b []byte, f prm.Field) (*adapter.PD, error) {
	return numbered(&c.File.PDs, func(pd *adapter.PD) adapter.ID { return pd.ID }, "protection domain", b, f)
}

func (c *context) cqNamedBy(b []byte, f prm.Field) (*adapter.CQ, error) {
	if object, ok := c.devx.byNumber[devxName{prm.OpCreateCQ, f.Uint32(b)}]; ok {
		return object.cq, nil
	}
	return numbered(&c.File.CQs, func(cq *adapter.CQ) adapter.ID { return cq.ID }, "completion queue", b, f)
}

func (c *context) srqNamedBy(b []byte, f prm.Field) (*adapter.SRQ, error) {
	if object, ok := c.devx.byNumber[devxName{prm.OpCreateRMP, f.Uint32(b)}]; ok {
		return object.srq, nil
	}
	return numbered(&c.File.SRQs, func(srq *adapter.SRQ) adapter.ID { return srq.ID }, "shared receive queue", b, f)
}

func (c *context) uarNamedBy(b []byte, f prm.Field) (*uar, error) {
	page, err := c.uarNumbered(f.Uint32(b))
	if err != nil {
		return nil, refuse(prm.StatusBadResource, "%s: %v", f.Name, err)
	}
	return page, nil
}

// ringEntries returns the entries of a ring whose logarithm is in a field.
func ringEntries(b []byte, f prm.Field) uint32 { return 1 << f.Uint(b) }

func (c *context) createDevxCQ(cmd *command, object *devxObject) error {
	cqc, m := prm.CreateCQContext.Of(cmd.in), &c.File.Adapter.Model
	_, err := c.uarNamedBy(cqc, prm.CQUAR)
	err = cmp.Or(err, checkUnset(cqc, prm.CQForAPU, prm.CQCollapsed, prm.CQCompression, prm.CQPeriod, prm.CQMaxCount),
		checkAtMost(cqc, prm.CQEntrySize, prm.CQE128Padded), checkAtMost(cqc, prm.CQLogSize, logMaxCQSize(m)))
	if err != nil {
		return err
	}
	vector := prm.CQEQ.Int(cqc) - firstEQN
	if vector < 0 || vector >= m.NumCompVectors {
		return refuse(prm.StatusBadResource, "cqc.c_eqn is %d, which mlx5dv_devx_query_eqn gives for no vector", prm.CQEQ.Int(cqc))
	}
	ring := cqRing{context: c, shift: cqeShift + min(prm.CQEntrySize.Uint8(cqc), 1), ignoreOverrun: prm.CQIgnoreOverrun.IsSet(cqc)}
	entries := ringEntries(cqc, prm.CQLogSize)
	ringRange := ringIn(cmd.in, prm.CreateCQUmemID, prm.CreateCQUmemOffset, uint64(entries)<<ring.shift)
	ringRange.written = true
	if ring.buffer, err = c.devx.locateBuffer(object, ringRange, recordIn(cqc, prm.CQRecordUmemID, prm.CQRecordOffset)); err != nil {
		return err
	}
	cq, err := c.File.Context.CreateCQ(int(entries)-1, vector, ring)
	if err != nil {
		return err
	}
	cq.Owner = object
	object.cq, object.number, object.destroy = cq, mellanox.NumberOf(cq.ID), cq.Destroy
	return nil
}

func checkRMP(rmpc, wq []byte) error {
	const minStride = 5 // for the header and one SGE
	switch {
	case prm.RMPState.Int(rmpc) != prm.RMPReady:
		return badParameter("%s is %d, and must be %d, for ready", prm.RMPState.Name, prm.RMPState.Int(rmpc), prm.RMPReady)
	case prm.WQLogStride.Int(wq) < minStride:
		return badParameter("%s is %d, and an entry takes at least %d bytes", prm.WQLogStride.Name, prm.WQLogStride.Int(wq), 1<<minStride)
	}
	return cmp.Or(checkUnset(rmpc, prm.RMPBasicCyclic), checkUnset(wq, prm.WQSignature), checkAtMost(wq, prm.WQType, prm.WQCyclic),
		checkAtMost(wq, prm.WQLogStride, maxRecvWQEShift), checkAtMost(wq, prm.WQLogSize, floorLog2(maxRingEntries)))
}

func (c *context) createRMP(cmd *command, object *devxObject) error {
	rmpc := prm.RMPContext.Of(cmd.in)
	wq := prm.RMPWQ.Of(rmpc)
	pd, err := c.pdNamedBy(wq, prm.WQPD)
	if err := cmp.Or(err, checkRMP(rmpc, wq)); err != nil {
		return err
	}
	ring := srqRing{context: c, shift: prm.WQLogStride.Uint8(wq), count: ringEntries(wq, prm.WQLogSize), cyclic: prm.WQType.Int(wq) == prm.WQCyclic}
	ringRange := ringIn(wq, prm.WQUmemID, prm.WQUmemOffset, uint64(ring.count)<<ring.shift)
	if ring.buffer, err = c.devx.locateBuffer(object, ringRange, recordIn(wq, prm.WQRecordUmemID, prm.WQRecordOffset)); err != nil {
		return err
	}
	depth, limit := int(ring.count)-1, prm.WQLimit.Int(wq)
	if ring.cyclic && depth < c.File.Adapter.Model.MaxSRQWR { // only a list has a spare entry
		depth++
	}
	if err := checkAtMost(wq, prm.WQLimit, depth); err != nil {
		return err
	}
	srq, err := pd.CreateSRQ(depth, 1<<ring.shift/segmentSize-1, ring)
	if err != nil {
		return err
	}
	srq.Owner = object
	srq.ArmLimit(limit)
	object.srq, object.number, object.destroy = srq, mellanox.NumberOf(srq.ID), srq.Destroy
	return nil
}
