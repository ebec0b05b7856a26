package uverbs

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/provider/ioctl"
	"github.com/softib/softib/internal/why"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

func (f *file) allocPD(r *request, _ linux.Address) error {
	pd, err := f.driver.AllocPD(&r.UData)
	if err == nil {
		respond(r, f.PDs.Add(pd))
	}
	return err
}

func (f *file) deallocPD(handle uint32) error {
	_, err := f.PDs.Destroy(handle, (*adapter.PD).Dealloc)
	return err
}

// checkPageOffset comes first in ib_uverbs_reg_mr and ib_uverbs_rereg_mr, whatever the access flags.
func checkPageOffset(verb string, addr, iova uint64) error {
	if (addr^iova)%uint64(unix.Getpagesize()) != 0 {
		return why.Errorf(unix.EINVAL, "%s: the iova %#x lies at another offset in its page than the address %#x does", verb, iova, addr)
	}
	return nil
}

func (f *file) registerMR(r *request, in abi.RegMR) error {
	if err := checkPageOffset("register memory", in.Start, in.HCAVA); err != nil {
		return err
	}
	pd, err := f.PDs.Get("register memory", in.PDHandle)
	if err != nil {
		return err
	}
	mr, err := pd.RegisterMR(r.Memory(), in.Start, in.Length, in.HCAVA, work.Access(in.AccessFlags))
	if err == nil {
		respond(r, abi.RegMRResp{MRHandle: f.MRs.Add(mr), LKey: uint32(mr.Key()), RKey: uint32(mr.Key())})
	}
	return err
}

// registerDMABufMethod fails as a method that the kernel lacks. UCX and libfabric pass the descriptor -1
// only to learn that, so theirs is a bare errno, which is not recorded as a refusal.
func (*file) registerDMABufMethod(r *request) error {
	fd := abi.Decode[int32](r.Attrs.Input(abi.AttrDMABufFD))
	if fd < 0 {
		return unix.EPROTONOSUPPORT
	}
	return why.Errorf(unix.EPROTONOSUPPORT, "register the dma-buf of descriptor %d: softib has no dma-buf, so map the memory and use ibv_reg_mr", fd)
}

func (f *file) deregisterMR(handle uint32) error {
	_, err := f.MRs.Destroy(handle, f.driver.DeregisterMR)
	return err
}

func (f *file) queryMRMethod(r *request) error {
	mr, err := f.MRs.Get("import MR", r.Attrs.Handle(abi.AttrHandle))
	if err != nil {
		return err
	}
	iova, length := mr.Range()
	ioctl.SetOutput(r.Attrs, abi.AttrQueryMRLKey, mr.Key())
	ioctl.SetOutput(r.Attrs, abi.AttrQueryMRRKey, mr.Key())
	ioctl.SetOutput(r.Attrs, abi.AttrQueryMRLength, length)
	ioctl.SetOutput(r.Attrs, abi.AttrQueryMRIOVA, iova)
	return nil
}

func (f *file) adviseMRMethod(r *request) error {
	pd, err := f.PDs.Get("advise MR", r.Attrs.Handle(abi.AttrAdvisePD))
	advice, flags, list := r.Attrs.Number(abi.AttrAdviseAdvice), r.Attrs.Number(abi.AttrAdviseFlags), r.Attrs.Input(abi.AttrAdviseSGEs)
	switch {
	case err != nil:
		return err
	case advice > abi.AdvicePrefetchNoFault:
		return why.Errorf(unix.EOPNOTSUPP, "advise MR: there is no advice %d", advice)
	case flags&^abi.AdviseFlush != 0:
		return why.Errorf(unix.EINVAL, "advise MR: flags are %#x, and only FLUSH is known", flags)
	case len(list)%abi.Size[abi.SGE]() != 0:
		return why.Errorf(unix.EINVAL, "advise MR: %d bytes are not a whole number of SGEs", len(list))
	}
	var sges []work.SGE
	for bytes := range slices.Chunk(list, abi.Size[abi.SGE]()) {
		sge := abi.Decode[abi.SGE](bytes)
		sges = append(sges, work.SGE{Addr: sge.Addr, Length: sge.Length, Key: wire.Key(sge.LKey)})
	}
	return pd.Advise(sges, advice == abi.AdvicePrefetchWrite)
}

func (f *file) allocMW(r *request, in abi.AllocMW) error {
	pd, err := f.PDs.Get("allocate MW", in.PDHandle)
	if err != nil {
		return err
	}
	mw, err := pd.AllocMW(adapter.WindowType(in.MWType))
	if err == nil {
		respond(r, abi.AllocMWResp{MWHandle: f.MWs.Add(mw), RKey: uint32(mw.Key())})
	}
	return err
}

func (f *file) deallocMW(handle uint32) error {
	_, err := f.MWs.Destroy(handle, (*adapter.MW).Dealloc)
	return err
}

func (f *file) reregisterMR(r *request, in abi.ReregMR) error {
	const verb = "re-register memory"
	mr, err := f.MRs.Get(verb, in.MRHandle)
	if err != nil {
		return err
	}
	if in.Flags == 0 {
		return why.Errorf(unix.EINVAL, "%s: flags are 0, and must name the translation, the PD or the access", verb)
	}
	if in.Flags&^(abi.ReregTranslation|abi.ReregPD|abi.ReregAccess) != 0 {
		return why.Errorf(unix.EOPNOTSUPP, "%s: flags are %#x, and only the translation, the PD and the access can change", verb, in.Flags)
	}
	to := mr.Registration()
	if in.Flags&abi.ReregTranslation != 0 {
		if err := checkPageOffset(verb, in.Start, in.HCAVA); err != nil {
			return err
		}
		to.Addr, to.Length, to.IOVA = in.Start, in.Length, in.HCAVA
	}
	if in.Flags&abi.ReregAccess != 0 {
		to.Access = work.Access(in.AccessFlags)
	}
	if in.Flags&abi.ReregPD != 0 {
		if to.PD, err = f.PDs.Get(verb, in.PDHandle); err != nil {
			return err
		}
	}
	if in.Flags&abi.ReregTranslation != 0 {
		err = mr.Reregister(r.Memory(), to)
	} else {
		err = mr.Reassign(to.PD, to.Access)
	}
	if err == nil {
		respond(r, abi.ReregMRResp{LKey: uint32(mr.Key()), RKey: uint32(mr.Key())})
	}
	return err
}
