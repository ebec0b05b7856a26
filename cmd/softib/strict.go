package main

import (
	"fmt"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/why"
)

// checkStrictViolations fails a run that broke a rule.
func checkStrictViolations(c *control.Client) error {
	if !c.Hello.Shape.Strict {
		return nil
	}
	var violations []why.Entry
	err := c.Call(control.Request{Op: control.OpViolations}, &violations)
	if err == nil && len(violations) > 0 {
		err = fmt.Errorf("--strict fails the run: %v", violations[0])
	}
	return err
}
