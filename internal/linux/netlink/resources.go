package netlink

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cm/rdmacm"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/linux/machine"
	"github.com/softib/softib/internal/linux/ucma"
	"github.com/softib/softib/internal/wire"
)

// resource is one line of rdma resource show.
type resource struct {
	number   uint32
	port     fabric.PortNum // 0 if it is not bound to one
	pid      int
	module   string // if set, this kernel module owns it, and the pid is not shown
	describe func(writer)
}

// kind is a kind of resource, with the attributes for its table, its entries and their numbers.
type kind struct {
	table, entry, number attribute
	list                 func(*machine.Device) []resource
}

// get describes the resource with the given number, or in a dump all of them. A missing number is EINVAL
// (res_get_common_doit).
func (k kind) get(r *request) error {
	d, err := r.device()
	if err != nil {
		return err
	}
	resources := k.list(d)
	if _, onePort := r.attributes[attrPortIndex]; onePort {
		p, err := r.port()
		if err != nil {
			return err
		}
		resources = slices.DeleteFunc(resources, func(res resource) bool { return res.port != p.Num })
	}
	if !r.dump {
		number, present := r.uint32(k.number)
		if !present || k.number == 0 {
			return unix.EINVAL
		}
		i := slices.IndexFunc(resources, func(res resource) bool { return res.number == number })
		if i < 0 {
			return unix.ENOENT
		}
		return r.replyAbout(d, func(w writer) { k.describe(w, resources[i]) })
	}
	for _, res := range resources {
		if err := r.replyAbout(d, func(w writer) { k.describeInTable(w, res) }); err != nil {
			return err
		}
	}
	return nil
}

func (k kind) describeInTable(w writer, res resource) {
	w.nest(k.table, func(w writer) {
		w.nest(k.entry, func(w writer) { k.describe(w, res) })
	})
}

func (k kind) describe(w writer, res resource) {
	if k.number != 0 {
		w.uint32(k.number, res.number)
	}
	if res.port != 0 {
		w.uint32(attrPortIndex, uint32(res.port))
	}
	if res.module != "" {
		w.string(attrResKernName, res.module)
	} else {
		w.uint32(attrResPID, uint32(res.pid))
	}
	res.describe(w)
}

// fillResInfo follows fill_res_info.
func fillResInfo(w writer, d *machine.Device) {
	counts := d.Counts()
	w.nest(attrResSummary, func(w writer) {
		for _, total := range []struct {
			name  string
			count int
		}{
			{"pd", counts.PDs}, {"cq", counts.CQs}, {"qp", counts.QPs}, {"cm_id", len(d.CMIDs())},
			{"mr", counts.MRs}, {"ctx", counts.Contexts}, {"srq", counts.SRQs},
		} {
			w.nest(attrResSummaryEntry, func(w writer) {
				w.string(attrResSummaryEntryName, total.name)
				w.uint64(attrResSummaryEntryCurr, uint64(total.count))
			})
		}
	})
}

// ofContexts lists one kind of object across a device's contexts.
func ofContexts[T any](objects func(*adapter.Context) []T, toResource func(T) resource) func(*machine.Device) []resource {
	return func(d *machine.Device) (all []resource) {
		for c := range d.Contexts() {
			for _, object := range objects(c) {
				res := toResource(object)
				res.pid = c.Program.PID
				all = append(all, res)
			}
		}
		return all
	}
}

var ctxKind = kind{attrResCtx, attrResCtxEntry, attrResCTXN, ofContexts(
	func(c *adapter.Context) []*adapter.Context { return []*adapter.Context{c} },
	func(c *adapter.Context) resource { return resource{number: uint32(c.ID), describe: func(writer) {}} },
)}

// pdKind follows fill_res_pd_entry.
var pdKind = kind{attrResPD, attrResPDEntry, attrResPDN, ofContexts((*adapter.Context).PDs, func(pd *adapter.PD) resource {
	return resource{number: uint32(pd.ID), describe: func(w writer) {
		w.uint64(attrResUseCount, uint64(pd.Users()))
		w.uint32(attrResCTXN, uint32(pd.Context.ID))
	}}
})}

// mrKind follows fill_res_mr_entry. Linux shows the keys only with CAP_NET_ADMIN; here every caller sees
// them.
var mrKind = kind{attrResMR, attrResMREntry, attrResMRN, ofContexts((*adapter.Context).MRs, func(mr *adapter.MR) resource {
	return resource{number: uint32(mr.ID), describe: func(w writer) {
		_, length := mr.Range()
		w.uint32(attrResRKey, uint32(mr.Key()))
		w.uint32(attrResLKey, uint32(mr.Key()))
		w.uint64(attrResMRLen, length)
		w.uint32(attrResPDN, uint32(mr.PD().ID))
	}}
})}

// cqKind follows fill_res_cq_entry.
var cqKind = kind{attrResCQ, attrResCQEntry, attrResCQN, ofContexts((*adapter.Context).CQs, func(cq *adapter.CQ) resource {
	return resource{number: uint32(cq.ID), describe: func(w writer) {
		w.uint32(attrResCQE, uint32(cq.Depth()))
		w.uint64(attrResUseCount, uint64(cq.Users()))
		w.uint32(attrResCTXN, uint32(cq.Context.ID))
	}}
})}

// srqKind follows fill_res_srq_entry.
var srqKind = kind{attrResSRQ, attrResSRQEntry, attrResSRQN, ofContexts((*adapter.Context).SRQs, func(srq *adapter.SRQ) resource {
	return resource{number: uint32(srq.ID), describe: func(w writer) {
		cq := srq.CQ()
		if cq == nil {
			w.uint8(attrResType, abi.SRQTypeBasic)
		} else {
			w.uint8(attrResType, abi.SRQTypeXRC)
			w.uint32(attrResCQN, uint32(cq.ID))
		}
		w.uint32(attrResPDN, uint32(srq.PD().ID))
		w.nest(attrResQP, func(w writer) { fillSRQQPs(w, srq) })
	}}
})}

// fillSRQQPs lists the QPs that receive from srq, as ranges of QP numbers (fill_res_srq_qps).
func fillSRQQPs(w writer, srq *adapter.SRQ) {
	qps := slices.DeleteFunc(srq.Context.QPs(), func(qp *adapter.QP) bool { return qp.SRQ != srq })
	for len(qps) > 0 {
		first, run := qps[0].Num, 1
		for run < len(qps) && qps[run].Num == first+wire.QPN(run) {
			run++
		}
		w.nest(attrResQPEntry, func(w writer) {
			if run == 1 {
				w.uint32(attrResLQPN, uint32(first))
				return
			}
			w.uint32(attrMinRange, uint32(first))
			w.uint32(attrMaxRange, uint32(qps[run-1].Num))
		})
		qps = qps[run:]
	}
}

type qpType struct {
	service wire.Service
	role    adapter.Role
}

// dcSubtypes has the names that tell a driver's types apart: see fill_res_qp_entry in Linux's mlx5/restrack.c.
var dcSubtypes = map[adapter.Role]string{adapter.Initiator: "DCI", adapter.Target: "DCT"}

// qpTypes has the numbers of enum ib_qp_type.
var qpTypes = map[qpType]uint8{
	{wire.RC, adapter.Bidirectional}: abi.QPTypeRC,
	{wire.UC, adapter.Bidirectional}: abi.QPTypeUC,
	{wire.UD, adapter.Bidirectional}: abi.QPTypeUD,
	{wire.XRC, adapter.Initiator}:    abi.QPTypeXRCSend,
	{wire.XRC, adapter.Target}:       abi.QPTypeXRCReceive,
	{wire.DC, adapter.Initiator}:     abi.QPTypeDriver,
	{wire.DC, adapter.Target}:        abi.QPTypeDriver,
}

// qpKind follows fill_res_qp_entry and fill_res_qp_entry_query in Linux's nldev.c.
var qpKind = kind{attrResQP, attrResQPEntry, attrResLQPN, ofContexts((*adapter.Context).QPs, func(qp *adapter.QP) resource {
	attr := qp.Query()
	res := resource{number: uint32(qp.Num), port: attr.Port}
	if qp.Service == wire.XRC && qp.Role == adapter.Target { // it can outlive its creator, so ib_create_qp_user gives it to the kernel
		res.module = "ib_uverbs"
	}
	res.describe = func(w writer) {
		if res.module == "" {
			w.uint32(attrResPDN, uint32(qp.PD.ID))
		}
		w.uint8(attrResType, qpTypes[qpType{qp.Service, qp.Role}])
		w.uint8(attrResState, uint8(attr.State))
		w.uint32(attrResSQPSN, uint32(attr.SendPSN))
		if qp.Service == wire.RC || qp.Service == wire.UC {
			w.uint32(attrResRQPN, uint32(attr.DestQP))
			w.uint32(attrResRQPSN, uint32(attr.ReceivePSN))
		}
		if qp.Service == wire.DC {
			w.string(attrResSubtype, dcSubtypes[qp.Role])
		} else if qp.Service != wire.UD {
			w.uint8(attrResPathMigState, uint8(attr.Migration))
		}
	}
	return res
})}

// cmIDKind can only be dumped, because rdma_cm ids have no numbers here. Linux numbers them.
var cmIDKind = kind{table: attrResCMID, entry: attrResCMIDEntry, list: func(d *machine.Device) (all []resource) {
	for _, id := range d.CMIDs() {
		res := resource{pid: id.Owner().PID, describe: func(w writer) { fillCMID(w, id) }}
		if port := id.Port(); port != nil {
			res.port = port.Num
		}
		all = append(all, res)
	}
	return all
}}

// fillCMID follows fill_res_cm_id_entry.
func fillCMID(w writer, id *rdmacm.ID) {
	if id.QPN() != 0 {
		w.uint32(attrResLQPN, uint32(id.QPN()))
		w.uint8(attrResType, uint8(id.QPType()))
	}
	w.uint32(attrResPS, uint32(id.PortSpace()))
	w.uint8(attrResState, uint8(id.State()))
	address := func(a attribute, value rdmacm.Addr) {
		if value.IP.IsValid() {
			storage := ucma.Sockaddr(value)
			w.bytes(a, storage[:])
		}
	}
	address(attrResSrcAddr, id.Source())
	address(attrResDstAddr, id.Destination())
}
