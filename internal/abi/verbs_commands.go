package abi

// Command is a uverbs command as write carries it, or the ioctl method INVOKE_WRITE.
type Command uint32

// The commands of enum ib_uverbs_write_cmds that softib knows by name.
const (
	CmdGetContext        Command = 0
	CmdQueryDevice       Command = 1
	CmdQueryPort         Command = 2
	CmdAllocPD           Command = 3
	CmdDeallocPD         Command = 4
	CmdCreateAH          Command = 5
	CmdDestroyAH         Command = 8
	CmdRegMR             Command = 9
	CmdReregMR           Command = 11
	CmdDeregMR           Command = 13
	CmdAllocMW           Command = 14
	CmdDeallocMW         Command = 16
	CmdCreateCompChannel Command = 17
	CmdCreateCQ          Command = 18
	CmdResizeCQ          Command = 19
	CmdDestroyCQ         Command = 20
	CmdReqNotifyCQ       Command = 23
	CmdCreateQP          Command = 24
	CmdQueryQP           Command = 25
	CmdModifyQP          Command = 26
	CmdDestroyQP         Command = 27
	CmdPostSend          Command = 28
	CmdAttachMcast       Command = 30
	CmdDetachMcast       Command = 31
	CmdCreateSRQ         Command = 32
	CmdModifySRQ         Command = 33
	CmdQuerySRQ          Command = 34
	CmdDestroySRQ        Command = 35
	CmdOpenXRCD          Command = 37
	CmdCloseXRCD         Command = 38
	CmdCreateXSRQ        Command = 39
	CmdOpenQP            Command = 40

	// CmdExtended marks a command's extended form, which has an ExCmdHdr.
	CmdExtended Command = 0x80000000

	CmdCreateFlow = CmdExtended | 50
	CmdCreateWQ   = CmdExtended | 52
	CmdModifyCQ   = CmdExtended | 57
)

// HandleRequest is any command that names one object and has a response, such as
// struct ib_uverbs_destroy_qp.
type HandleRequest struct {
	Response uint64
	Handle   uint32 `c:"qp_handle"`
	Reserved uint32
}
