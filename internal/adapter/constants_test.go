package adapter

import (
	"testing"

	"github.com/softib/softib/internal/abi/abitest"
)

func TestNumbersAreThoseOfLibibverbs(t *testing.T) {
	constants := map[string]uint64{"IBV_QPS_ERR": uint64(Error), "IBV_MIG_ARMED": uint64(Armed)}
	for name, c := range map[string]Capabilities{
		"BAD_PKEY_CNTR": CapBadPKeyCounter, "BAD_QKEY_CNTR": CapBadQKeyCounter, "UD_AV_PORT_ENFORCE": CapAddressPortCheck,
		"AUTO_PATH_MIG": CapPathMigration, "CURR_QP_STATE_MOD": CapCurrentStateCheck, "PORT_ACTIVE_EVENT": CapPortActiveEvent,
		"SYS_IMAGE_GUID": CapSystemImageGUID, "RC_RNR_NAK_GEN": CapRNRNak, "SRQ_RESIZE": CapSRQResize, "MEM_WINDOW": CapWindows,
		"MEM_MGT_EXTENSIONS": CapMemoryExtensions, "MEM_WINDOW_TYPE_2B": CapWindowsType2B,
	} {
		constants["IBV_DEVICE_"+name] = uint64(c)
	}
	for event := range GIDChange + 1 {
		constants[event.String()] = uint64(event)
	}
	for attr := AttrState; attr <= AttrDestQP; attr <<= 1 {
		constants[attr.String()] = uint64(attr)
	}
	abitest.Constants(t, []string{"infiniband/verbs.h"}, constants)
}
