package harness

// For returns the same fabric for a subtest: the commands that it starts end with t, and fail t.
func (f *Fabric) For(t T) *Fabric {
	shell := f.Shell
	shell.t = t
	return &Fabric{Name: f.Name, Shell: shell}
}
