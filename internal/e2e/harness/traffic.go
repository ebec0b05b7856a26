package harness

// Bytes returns the payload that the fabric has delivered so far.
func (f *Fabric) Bytes() uint64 {
	f.Shell.t.Helper()
	var status struct{ Bytes uint64 }
	f.Status(&status)
	return status.Bytes
}

// WantBytes runs transfer, and fails the test unless softib meanwhile delivered that much payload.
// Middleware falls back to TCP or shared memory in silence.
func (f *Fabric) WantBytes(least uint64, transfer func()) {
	f.Shell.t.Helper()
	before := f.Bytes()
	transfer()
	if got := f.Bytes() - before; got < least {
		f.Shell.t.Errorf("softib carried %d bytes, want at least %d", got, least)
	}
}

// LinkBytes returns the payload that has gone from one node to another so far.
func (f *Fabric) LinkBytes() uint64 {
	f.Shell.t.Helper()
	var status struct {
		LinkBytes uint64 `json:"link_bytes"`
	}
	f.Status(&status)
	return status.LinkBytes
}

// WantLinkBytes runs transfer, and fails the test unless that much payload meanwhile went from one node to another.
func (f *Fabric) WantLinkBytes(least uint64, transfer func()) {
	f.Shell.t.Helper()
	before := f.LinkBytes()
	transfer()
	got := f.LinkBytes() - before
	if got < least {
		f.Shell.t.Errorf("%d bytes went from one node to another, want at least %d", got, least)
	}
}
