package model

import (
	"testing"

	"github.com/softib/softib/internal/abi/abitest"
	"github.com/softib/softib/internal/work"
)

func TestCapabilitiesAreThoseOfLibibverbs(t *testing.T) {
	constants := map[string]uint64{}
	for name, c := range map[string]Capabilities{
		"BAD_PKEY_CNTR": CapBadPKeyCounter, "BAD_QKEY_CNTR": CapBadQKeyCounter, "UD_AV_PORT_ENFORCE": CapUDAVPortEnforce,
		"AUTO_PATH_MIG": CapAutoPathMig, "CURR_QP_STATE_MOD": CapCurrQPStateMod, "PORT_ACTIVE_EVENT": CapPortActiveEvent,
		"SYS_IMAGE_GUID": CapSystemImageGUID, "RC_RNR_NAK_GEN": CapRCRNRNakGen, "SRQ_RESIZE": CapSRQResize, "MEM_WINDOW": CapMemWindow,
		"MEM_MGT_EXTENSIONS": CapMemMgtExtensions, "MEM_WINDOW_TYPE_2B": CapMemWindowType2B,
	} {
		constants["IBV_DEVICE_"+name] = uint64(c)
	}
	abitest.Constants(t, []string{"infiniband/verbs.h"}, constants)
}

func TestACardWithNoAtomicsHasNoneOfAnyKind(t *testing.T) {
	for _, original := range All {
		m := *original
		if err := m.SetLimit("atomic_cap", atomicNone); err != nil {
			t.Fatal(err)
		}
		for _, op := range []work.Opcode{
			work.CompareSwap, work.FetchAdd, work.MaskedCompareSwap, work.MaskedFetchAdd,
			work.MaskedCompareSwap32, work.MaskedFetchAdd32, work.AtomicWrite,
		} {
			if m.Opcodes.Has(op) {
				t.Errorf("%s still has %v", m.Name, op)
			}
		}
	}
}
