package daemon

import (
	"slices"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/why"
)

// isAboutRun reports whether an entry of the log is about one of the run's programs. An earlier program may have had its pid.
func (c *client) isAboutRun(e why.Entry) bool {
	_, isDescendant := c.descendants[e.PID]
	return isDescendant && e.Serial > c.logBefore
}

// refusals lists the calls of the run's programs that were refused.
func (c *client) refusals() []why.Entry {
	return slices.DeleteFunc(c.fabric.log().Entries(), func(e why.Entry) bool { return e.Kind != why.Refusal || !c.isAboutRun(e) })
}

// violations lists those that fail the client's run: all of them, if the fabric was made for it.
func (c *client) violations() []why.Entry {
	all := c.fabric.log().Violations()
	if c.isStarter && c.lifetime == control.Private {
		return all
	}
	return slices.DeleteFunc(all, func(e why.Entry) bool { return !c.isAboutRun(e) })
}
