package daemon

import (
	"fmt"
	"os"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/why"
)

// loggedBugs bounds the log's size: a packet may cause the same panic again and again.
const loggedBugs = 10

// survive records a panic within the loop that no program or queue pair could be charged
// with. The fabric goes on: to lose one MAD or one timeout costs less than to lose every program.
func (d *daemon) survive(cause any) {
	text, report := fmt.Sprintf("a bug in softib has cut short a piece of the fabric's work: %v", cause), why.BugReport()
	if d.bugs++; d.bugs <= loggedBugs {
		fmt.Fprintln(os.Stderr, control.Survived+why.Printable(text+"; "+report))
	}
	if d.fabric != nil {
		d.fabric.log().Record(nil, why.Event, 0, text)
		d.fabric.log().Record(nil, why.Drop, 0, report)
	}
}

// performSafely makes a panic the request's error.
func (c *client) performSafely(request control.Request) (result any, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			c.survive(cause)
			err = fmt.Errorf("a bug in softib has cut the request short: %v; softib why has more", cause)
		}
	}()
	return c.perform(request)
}
