package abi_test

import (
	"testing"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/abi/abitest"
)

var ucmaHeaders = []string{"rdma/rdma_user_cm.h"}

func TestUCMAStructsMatchC(t *testing.T) {
	abitest.Structs(t, ucmaHeaders, map[string]any{
		"rdma_ucm_cmd_hdr":          abi.UCMAHeader{},
		"rdma_ucm_create_id":        abi.UCMACreateID{},
		"rdma_ucm_create_id_resp":   abi.UCMACreateIDResp{},
		"rdma_ucm_destroy_id":       abi.UCMADestroyID{},
		"rdma_ucm_destroy_id_resp":  abi.UCMADestroyIDResp{},
		"rdma_ucm_migrate_resp":     abi.UCMADestroyIDResp{},
		"rdma_ucm_bind_ip":          abi.UCMABindIP{},
		"rdma_ucm_bind":             abi.UCMABind{},
		"rdma_ucm_resolve_ip":       abi.UCMAResolveIP{},
		"rdma_ucm_resolve_addr":     abi.UCMAResolveAddr{},
		"rdma_ucm_resolve_route":    abi.UCMAResolveRoute{},
		"rdma_ucm_query":            abi.UCMAQuery{},
		"rdma_ucm_query_route_resp": abi.UCMAQueryRouteResp{},
		"rdma_ucm_query_addr_resp":  abi.UCMAQueryAddrResp{},
		"rdma_ucm_query_path_resp":  abi.UCMAQueryPathResp{},
		"rdma_ucm_conn_param":       abi.UCMAConnParam{},
		"rdma_ucm_ud_param":         abi.UCMAUDParam{},
		"rdma_ucm_ece":              abi.UCMAECE{},
		"rdma_ucm_connect":          abi.UCMAConnect{},
		"rdma_ucm_listen":           abi.UCMAListen{},
		"rdma_ucm_accept":           abi.UCMAAccept{},
		"rdma_ucm_reject":           abi.UCMAReject{},
		"rdma_ucm_disconnect":       abi.UCMADisconnect{},
		"rdma_ucm_init_qp_attr":     abi.UCMAInitQPAttr{},
		"rdma_ucm_notify":           abi.UCMANotify{},
		"rdma_ucm_join_ip_mcast":    abi.UCMAJoinIPMcast{},
		"rdma_ucm_join_mcast":       abi.UCMAJoinMcast{},
		"rdma_ucm_get_event":        abi.UCMAGetEvent{},
		"rdma_ucm_event_resp":       abi.UCMAEventResp{},
		"rdma_ucm_set_option":       abi.UCMASetOption{},
		"rdma_ucm_migrate_id":       abi.UCMAMigrateID{},
		"ib_path_rec_data":          abi.PathRecData{},
		"ib_user_path_rec":          abi.UserPathRec{},
		"ib_uverbs_qp_attr":         abi.QPAttr{},
	})
}

func TestUCMAConstantsMatchC(t *testing.T) {
	constants := map[string]uint64{
		"RDMA_USER_CM_QUERY_ADDR":               abi.UCMAQueryAddr,
		"RDMA_USER_CM_QUERY_PATH":               abi.UCMAQueryPath,
		"RDMA_USER_CM_QUERY_GID":                abi.UCMAQueryGID,
		"RDMA_OPTION_ID":                        abi.UCMALevelID,
		"RDMA_OPTION_ID_TOS":                    abi.UCMAOptionTOS,
		"RDMA_OPTION_ID_REUSEADDR":              abi.UCMAOptionReuseAddr,
		"RDMA_OPTION_ID_AFONLY":                 abi.UCMAOptionAFOnly,
		"RDMA_OPTION_ID_ACK_TIMEOUT":            abi.UCMAOptionAckTimeout,
		"RDMA_OPTION_IB":                        abi.UCMALevelIB,
		"RDMA_OPTION_IB_PATH":                   abi.UCMAOptionIBPath,
		"RDMA_MC_JOIN_FLAG_FULLMEMBER":          abi.UCMAJoinFullMember,
		"RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER": abi.UCMAJoinSendOnlyFullMember,
		"IB_PATH_GMP":                           abi.PathGMP,
		"IB_PATH_PRIMARY":                       abi.PathPrimary,
		"IB_PATH_BIDIRECTIONAL":                 abi.PathBidirectional,
	}
	for name, command := range map[string]abi.UCMACommand{
		"CREATE_ID": abi.UCMACmdCreateID, "DESTROY_ID": abi.UCMACmdDestroyID, "BIND_IP": abi.UCMACmdBindIP,
		"RESOLVE_IP": abi.UCMACmdResolveIP, "RESOLVE_ROUTE": abi.UCMACmdResolveRoute, "QUERY_ROUTE": abi.UCMACmdQueryRoute,
		"CONNECT": abi.UCMACmdConnect, "LISTEN": abi.UCMACmdListen, "ACCEPT": abi.UCMACmdAccept, "REJECT": abi.UCMACmdReject,
		"DISCONNECT": abi.UCMACmdDisconnect, "INIT_QP_ATTR": abi.UCMACmdInitQPAttr, "GET_EVENT": abi.UCMACmdGetEvent,
		"GET_OPTION": abi.UCMACmdGetOption, "SET_OPTION": abi.UCMACmdSetOption, "NOTIFY": abi.UCMACmdNotify,
		"JOIN_IP_MCAST": abi.UCMACmdJoinIPMcast, "LEAVE_MCAST": abi.UCMACmdLeaveMcast, "MIGRATE_ID": abi.UCMACmdMigrateID,
		"QUERY": abi.UCMACmdQuery, "BIND": abi.UCMACmdBind, "RESOLVE_ADDR": abi.UCMACmdResolveAddr, "JOIN_MCAST": abi.UCMACmdJoinMcast,
	} {
		constants["RDMA_USER_CM_CMD_"+name] = uint64(command)
	}
	abitest.Constants(t, ucmaHeaders, constants)
}
