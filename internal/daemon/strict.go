package daemon

import (
	"slices"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/why"
)

// violations lists those that fail the client's run: all of them, if the fabric was made for it.
func (c *client) violations() []why.Entry {
	return slices.DeleteFunc(c.fabric.log().Violations(), func(e why.Entry) bool {
		_, ours := c.descendants[e.PID]
		return !ours && !(c.isStarter && c.lifetime == control.Private)
	})
}
