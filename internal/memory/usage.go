package memory

// Usage counts the bytes that were moved each way.
type Usage struct {
	Shared    uint64 `json:"shared"`
	ProcessVM uint64 `json:"process_vm"`
	ProcMem   uint64 `json:"proc_mem"`
}

// Plus returns the sum of two usages.
func (u Usage) Plus(o Usage) Usage {
	return Usage{Shared: u.Shared + o.Shared, ProcessVM: u.ProcessVM + o.ProcessVM, ProcMem: u.ProcMem + o.ProcMem}
}
