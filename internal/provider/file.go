package provider

import (
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/provider/arena"
)

// File is what a driver sees of one open of a device. It corresponds to Linux's struct ib_uverbs_file.
type File struct {
	Adapter *adapter.Adapter
	Context *adapter.Context // nil until GET_CONTEXT has succeeded
	// Arena is the memory that the program can map, for rings and doorbell pages.
	Arena *arena.Arena
	// Doorbell is the page through which the shim reports POST_SEND and REQ_NOTIFY_CQ commands.
	Doorbell *linux.Doorbell
	// Warn records a warning for the program.
	Warn func(string)

	PDs   Handles[adapter.PD]
	MRs   Handles[adapter.MR]
	MWs   Handles[adapter.MW]
	AHs   Handles[adapter.AH]
	CQs   Handles[adapter.CQ]
	QPs   Handles[adapter.QP]
	SRQs  Handles[adapter.SRQ]
	XRCDs Handles[adapter.XRCD]
}

// UpdateDoorbell lets the shim turn a queue pair's POST_SEND commands into doorbells, if its state allows a post.
// A driver whose provider posts by that command calls it after each change of state.
func (f *File) UpdateDoorbell(handle uint32, qp *adapter.QP) {
	f.Doorbell.Allow(handle, qp.MayPost())
}
