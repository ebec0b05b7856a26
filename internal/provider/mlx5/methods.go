package mlx5

import (
	"maps"
	"math"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/provider/ioctl"
	"github.com/softib/softib/internal/provider/mellanox"
)

func allMethods() map[abi.Method]provider.Method {
	all := maps.Clone(methods)
	maps.Copy(all, devxMethods)
	return all
}

var methods = map[abi.Method]provider.Method{
	abi.MethodQueryContext: provider.NewMethod("QUERY_CONTEXT", ioctl.Specs{
		abi.MLX5AttrContextResp: ioctl.OutputOf[abi.MLX5ContextResp]().OrLonger(),
	}, (*context).queryContext),
	abi.MLX5MethodQueryPort: provider.NewMethod("the driver's QUERY_PORT", ioctl.Specs{
		abi.MLX5AttrPortNum:  ioctl.InputOf[uint32](),
		abi.MLX5AttrPortResp: ioctl.OutputOf[uint64]().OrLonger(),
	}, (*context).queryPort),
	abi.MLX5MethodDataDirect: provider.NewMethod("GET_DATA_DIRECT_SYSFS_PATH", ioctl.Specs{
		abi.MLX5AttrDataDirectPath: ioctl.AnyOutput,
	}, (*context).queryDataDirect),
	abi.MLX5MethodQueryPD: provider.NewMethod("PD_QUERY", ioctl.Specs{
		abi.MLX5AttrPDHandle: ioctl.Object,
		abi.MLX5AttrPDNumber: ioctl.OutputOf[uint32](),
	}, (*context).queryPD),

	abi.MLX5MethodUARAlloc: provider.NewMethod("UAR_OBJ_ALLOC", ioctl.Specs{
		abi.MLX5AttrUARHandle:     ioctl.Object,
		abi.MLX5AttrUARType:       ioctl.Number,
		abi.MLX5AttrUARMmapOffset: ioctl.OutputOf[uint64](),
		abi.MLX5AttrUARMmapLength: ioctl.OutputOf[uint32](),
		abi.MLX5AttrUARPageID:     ioctl.OutputOf[uint32](),
	}, (*context).allocUAR),
	abi.MLX5MethodUARDestroy: provider.NewMethod("UAR_OBJ_DESTROY", ioctl.Specs{abi.MLX5AttrUARHandle: ioctl.Object}, (*context).destroyUAR),

	abi.MethodDMAlloc: provider.NewMethod("DM_ALLOC", ioctl.Specs{
		abi.AttrHandle:            ioctl.Object,
		abi.AttrDMLength:          ioctl.InputOf[uint64](),
		abi.AttrDMAlignment:       ioctl.InputOf[uint32](),
		abi.MLX5AttrAllocDMOffset: ioctl.OutputOf[uint64](),
		abi.MLX5AttrAllocDMPage:   ioctl.Optional(ioctl.OutputOf[uint16]()),
		abi.MLX5AttrAllocDMType:   ioctl.Optional(ioctl.Number),
	}, (*context).allocDM),
	abi.MethodDMFree: provider.NewMethod("DM_FREE", ioctl.Specs{abi.AttrHandle: ioctl.Object}, (*context).freeDM),
	abi.MLX5MethodQueryDM: provider.NewMethod("DM_QUERY", ioctl.Specs{
		abi.MLX5AttrQueryDMHandle: ioctl.Object,
		abi.MLX5AttrQueryDMOffset: ioctl.OutputOf[uint64](),
		abi.MLX5AttrQueryDMPage:   ioctl.OutputOf[uint16](),
		abi.MLX5AttrQueryDMLength: ioctl.OutputOf[uint64](),
	}, (*context).queryDM),
	abi.MethodDMMRReg: provider.NewMethod("DM_MR_REG", ioctl.Specs{
		abi.AttrHandle:     ioctl.Object,
		abi.AttrDMMROffset: ioctl.InputOf[uint64](),
		abi.AttrDMMRLength: ioctl.InputOf[uint64](),
		abi.AttrDMMRPD:     ioctl.Object,
		abi.AttrDMMRAccess: ioctl.Number,
		abi.AttrDMMRDM:     ioctl.Object,
		abi.AttrDMMRLKey:   ioctl.OutputOf[uint32](),
		abi.AttrDMMRRKey:   ioctl.OutputOf[uint32](),
	}, (*context).registerDM),
}

// queryContext serves ibv_import_device.
func (c *context) queryContext(u *provider.UData) error {
	ioctl.SetOutput(u.Attrs, abi.MLX5AttrContextResp, c.describe())
	return nil
}

// queryPD serves ibv_import_pd.
func (c *context) queryPD(u *provider.UData) error {
	pd, err := c.File.PDs.Get("import PD", u.Attrs.Handle(abi.MLX5AttrPDHandle))
	if err == nil {
		ioctl.SetOutput(u.Attrs, abi.MLX5AttrPDNumber, mellanox.NumberOf(pd.ID))
	}
	return err
}

// queryPort sets none of its response's flags, which all describe an embedded switch.
func (c *context) queryPort(u *provider.UData) error {
	_, err := c.File.Adapter.Port(fabric.PortNum(min(u.Attrs.Number(abi.MLX5AttrPortNum), math.MaxUint8)))
	if err == nil {
		ioctl.SetOutput(u.Attrs, abi.MLX5AttrPortResp, uint64(0))
	}
	return err
}

// queryDataDirect answers as Linux's std_types.c does for a card with no Data Direct device.
// UCX asks every card, so the errno is bare and is not recorded as a refusal.
func (*context) queryDataDirect(*provider.UData) error { return unix.ENODEV }
