package connectx

import (
	"math/bits"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

// A mailbox has the mask of optional attributes, and then a struct mlx4_qp_context.
const (
	qpMailboxSize = 0x100
	qpContextAt   = 8

	qpPrimaryPathAt   = 0x18
	qpAlternatePathAt = 0x44
	qpRecordAt        = 0xa0
	qpEntriesAt       = 0xc8
)

var (
	qpState           = bitsOf[uint8](0x00, 28, 4)
	qpService         = bitsOf[uint8](0x00, 16, 8)
	qpHasRSS          = flagOf(0x00, 13)
	qpMigration       = bitsOf[uint8](0x00, 11, 2)
	qpPD              = bitsOf[uint32](0x04, 0, 24)
	qpMTU             = bitsOf[wire.MTU](0x08, 29, 3)
	qpLogMessageSize  = bitsOf[uint8](0x08, 24, 5)
	qpLogReceives     = bitsOf[uint8](0x08, 19, 4)
	qpLogReceiveSGEs  = bitsOf[uint8](0x08, 16, 3)
	qpLogSends        = bitsOf[uint8](0x08, 11, 4)
	qpLogSendSegments = bitsOf[uint8](0x08, 8, 3)
	qpReservedLKey    = flagOf(0x08, 4)
	qpUAR             = bitsOf[uint32](0x0c, 0, 24)
	qpDestQP          = bitsOf[wire.QPN](0x14, 0, 24)
	qpLogRdAtomic     = bitsOf[uint8](0x70, 21, 3)
	qpRetryCount      = bitsOf[uint8](0x70, 16, 3)
	qpRNRRetry        = bitsOf[uint8](0x70, 13, 3)
	qpFastRegister    = flagOf(0x70, 11)
	qpSendPSN         = bitsOf[wire.PSN](0x78, 0, 24)
	qpSendCQ          = bitsOf[uint32](0x7c, 0, 24)
	qpLogDestRdAtomic = bitsOf[uint8](0x90, 21, 3)
	qpMinRNRTimer     = bitsOf[wire.RNRTimer](0x94, 24, 5)
	qpReceivePSN      = bitsOf[wire.PSN](0x94, 0, 24)
	qpXRCD            = bitsOf[uint16](0x98, 0, 16)
	qpReceiveCQ       = bitsOf[uint32](0x9c, 0, 24)
	qpQKey            = bitsOf[wire.QKey](0xa8, 0, 32)
	qpHasSRQ          = flagOf(0xac, 24)
	qpSRQ             = bitsOf[uint32](0xac, 0, 24)
	qpInlineReceive   = flagOf(0xc0, 25)

	qpRights = map[work.Access]mad.Flag{work.RemoteRead: flagOf(0x90, 15), work.RemoteWrite: flagOf(0x90, 14), work.RemoteAtomic: flagOf(0x90, 13)}
)

// The fields of struct mlx4_qp_path.
var (
	pathPKeyIndex    = bitsOf[uint16](0x00, 0, 7)
	pathIsGlobal     = flagOf(0x04, 23)
	pathBits         = bitsOf[uint8](0x04, 16, 7)
	pathDLID         = bitsOf[wire.LID](0x04, 0, 16)
	pathTimeout      = bitsOf[wire.Timeout](0x08, 27, 5)
	pathGIDIndex     = bitsOf[uint8](0x08, 16, 7)
	pathStaticRate   = bitsOf[uint8](0x08, 8, 8)
	pathHopLimit     = bitsOf[uint8](0x08, 0, 8)
	pathTrafficClass = bitsOf[uint8](0x0c, 20, 8)
	pathFlowLabel    = bitsOf[uint32](0x0c, 0, 20)
	pathDGID         = mad.GIDAt(8 * 0x10)
	pathPortIndex    = bitsOf[fabric.PortNum](0x20, 30, 1)
	pathSL           = bitsOf[wire.SL](0x20, 26, 4)
)

// staticRateOffset is what the driver adds to an enum ib_rate other than 0: MLX4_STAT_RATE_OFFSET.
const staticRateOffset = 5

// The values of qpService.
const (
	serviceRC  = 0
	serviceUC  = 1
	serviceUD  = 3
	serviceXRC = 6
	serviceMLX = 7
)

var services = map[uint8]wire.Service{serviceRC: wire.RC, serviceUC: wire.UC, serviceUD: wire.UD, serviceXRC: wire.XRC, serviceMLX: wire.UD}

// stateCodes follows enum mlx4_qp_state.
var stateCodes = [...]uint8{adapter.Reset: 0, adapter.Init: 1, adapter.RTR: 2, adapter.RTS: 3, adapter.SQE: 4, adapter.SQD: 5, adapter.Error: 6}

const stateDraining = 7

var (
	migrationCodes = [...]uint8{adapter.Armed: 0, adapter.Rearm: 1, adapter.Migrated: 3}
	migrations     = [...]adapter.Migration{adapter.Armed, adapter.Rearm, adapter.Armed + 1, adapter.Migrated} // the adapter refuses the third
)

// readQPAttr reads all of a context's attributes. It is the reverse of __mlx4_ib_modify_qp.
func readQPAttr(context []byte) adapter.QPAttr {
	primary, alternate := context[qpPrimaryPathAt:], context[qpAlternatePathAt:]
	attr := adapter.QPAttr{
		Access: readRights(qpRights, context), QKey: qpQKey.Get(context), PathMTU: qpMTU.Get(context), DestQP: qpDestQP.Get(context),
		SendPSN: qpSendPSN.Get(context), ReceivePSN: qpReceivePSN.Get(context),
		RetryCount: qpRetryCount.Get(context), RNRRetry: qpRNRRetry.Get(context), MinRNRTimer: qpMinRNRTimer.Get(context),
		MaxRdAtomic: 1 << qpLogRdAtomic.Get(context), MaxDestRdAtomic: 1 << qpLogDestRdAtomic.Get(context),
		Migration: migrations[qpMigration.Get(context)],
		Path:      readPath(primary), PKeyIndex: pathPKeyIndex.Get(primary), Timeout: pathTimeout.Get(primary),
		AltPath: readPath(alternate), AltPKeyIndex: pathPKeyIndex.Get(alternate), AltTimeout: pathTimeout.Get(alternate),
	}
	attr.Port, attr.AltPort = attr.Path.Port, attr.AltPath.Port
	return attr
}

// readPath is the reverse of _mlx4_set_path.
func readPath(path []byte) adapter.AHAttr {
	a := adapter.AHAttr{
		Port: pathPortIndex.Get(path) + 1, DLID: pathDLID.Get(path), SL: pathSL.Get(path), PathBits: pathBits.Get(path),
		StaticRate: max(pathStaticRate.Get(path), staticRateOffset) - staticRateOffset, Global: pathIsGlobal.Get(path),
	}
	if a.Global {
		a.DGID, a.GIDIndex, a.HopLimit = pathDGID.Get(path), pathGIDIndex.Get(path), pathHopLimit.Get(path)
		a.TrafficClass, a.FlowLabel = pathTrafficClass.Get(path), pathFlowLabel.Get(path)
	}
	return a
}

// writeQPAttr writes what mlx4_ib_query_qp reads.
func writeQPAttr(context []byte, attr *adapter.QPAttr) {
	qpState.Set(context, stateCodes[attr.State])
	if attr.Draining {
		qpState.Set(context, stateDraining)
	}
	for right, flag := range qpRights {
		flag.Set(context, attr.Access&right != 0)
	}
	qpMigration.Set(context, migrationCodes[attr.Migration])
	qpQKey.Set(context, attr.QKey)
	qpMTU.Set(context, attr.PathMTU)
	qpDestQP.Set(context, attr.DestQP)
	qpSendPSN.Set(context, attr.SendPSN)
	qpReceivePSN.Set(context, attr.ReceivePSN)
	qpRetryCount.Set(context, attr.RetryCount)
	qpRNRRetry.Set(context, attr.RNRRetry)
	qpMinRNRTimer.Set(context, attr.MinRNRTimer)
	qpLogRdAtomic.Set(context, uint8(bits.Len8(attr.MaxRdAtomic>>1)))
	qpLogDestRdAtomic.Set(context, uint8(bits.Len8(attr.MaxDestRdAtomic>>1)))
	writePath(context[qpPrimaryPathAt:], attr.Port, &attr.Path, attr.PKeyIndex, attr.Timeout)
	writePath(context[qpAlternatePathAt:], attr.AltPort, &attr.AltPath, attr.AltPKeyIndex, attr.AltTimeout)
}

func writePath(path []byte, port fabric.PortNum, a *adapter.AHAttr, pkeyIndex uint16, timeout wire.Timeout) {
	pathPortIndex.Set(path, max(port, 1)-1)
	pathPKeyIndex.Set(path, pkeyIndex)
	pathTimeout.Set(path, timeout)
	pathDLID.Set(path, a.DLID)
	pathSL.Set(path, a.SL)
	pathBits.Set(path, a.PathBits)
	pathStaticRate.Set(path, 0)
	if a.StaticRate != 0 {
		pathStaticRate.Set(path, a.StaticRate+staticRateOffset)
	}
	pathIsGlobal.Set(path, a.Global)
	pathDGID.Set(path, a.DGID)
	pathGIDIndex.Set(path, a.GIDIndex)
	pathHopLimit.Set(path, a.HopLimit)
	pathTrafficClass.Set(path, a.TrafficClass)
	pathFlowLabel.Set(path, a.FlowLabel)
}
