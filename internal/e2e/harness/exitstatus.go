package harness

// WantStatus fails the test unless the command exited with a status.
func (r Result) WantStatus(status int) Result {
	r.t.Helper()
	if r.Status != status {
		r.t.Errorf("want status %d: %v", status, r)
	}
	return r
}
