package memory

// Plus returns the sum of two usages.
func (u Usage) Plus(o Usage) Usage {
	return Usage{Shared: u.Shared + o.Shared, ProcessVM: u.ProcessVM + o.ProcessVM, ProcMem: u.ProcMem + o.ProcMem}
}
