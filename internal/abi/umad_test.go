package abi_test

import (
	"testing"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/abi/abitest"
)

func TestUMADMatchesC(t *testing.T) {
	headers := []string{"rdma/ib_user_mad.h"}
	abitest.Structs(t, headers, map[string]any{
		"ib_user_mad_hdr":      abi.UMADHeader{},
		"ib_user_mad_reg_req":  abi.UMADRegistration{},
		"ib_user_mad_reg_req2": abi.UMADRegistration2{},
	})
	abitest.Constants(t, headers, map[string]uint64{
		"IB_USER_MAD_REGISTER_AGENT":         abi.UMADRegisterAgent,
		"IB_USER_MAD_UNREGISTER_AGENT":       abi.UMADUnregisterAgent,
		"IB_USER_MAD_ENABLE_PKEY":            abi.UMADEnablePKey,
		"IB_USER_MAD_REGISTER_AGENT2":        abi.UMADRegisterAgent2,
		"IB_USER_MAD_USER_RMPP":              abi.UMADUserRMPP,
		"sizeof(struct ib_user_mad_hdr_old)": abi.UMADOldHeaderLen,
	})
}
