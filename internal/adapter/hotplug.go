package adapter

import (
	"slices"
	"syscall"

	"github.com/softib/softib/internal/why"
)

// Unplug does what Linux does when a device is unplugged: each context gets
// DeviceFatal, and loses its objects with no completion.
func (a *Adapter) Unplug(cause string) {
	gone := why.Errorf(syscall.EIO, "%s is gone: %s", a.Name, cause)
	a.gone = gone
	for _, c := range slices.Clone(a.contexts) {
		c.gone = gone
		c.raise(Event{Type: DeviceFatal, Cause: gone.Error()})
		c.Close()
		if c.OnRemoval != nil {
			c.OnRemoval()
		}
	}
	a.announcePresence()
}

// Replug undoes Unplug, for those who open the adapter anew.
func (a *Adapter) Replug() {
	a.gone = nil
	a.announcePresence()
}

func (a *Adapter) announcePresence() {
	a.RaiseInKernel(DeviceFatal, 0)
	if a.OnPresence != nil {
		a.OnPresence()
	}
}

// IsPresent reports false from Unplug until Replug.
func (a *Adapter) IsPresent() bool { return a.gone == nil }

// CheckOpen says whether a program may open the adapter now.
func (a *Adapter) CheckOpen(by *why.Program) error {
	if a.gone != nil || a.driver.faults == nil {
		return a.gone
	}
	return a.driver.faults.FailVerb(a, by, "open_device", nil)
}

// Gone returns the error of every call, once the context's adapter has been removed.
func (c *Context) Gone() error { return c.gone }

// SetFrozen stops or resumes all that the queue pairs do by themselves, timeouts included.
func (a *Adapter) SetFrozen(frozen bool) {
	a.frozen = frozen
	if frozen {
		return
	}
	for _, c := range a.contexts {
		for _, qp := range c.allQPs() {
			qp.Doorbell()
		}
	}
}
