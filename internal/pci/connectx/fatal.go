package connectx

import (
	"errors"
	"fmt"
)

// internalErrorSyndrome starts the error buffer of a card that has failed. Linux's poll_catas looks every 5 s for anything but 0.
const internalErrorSyndrome = 1

// fail stops the card until it is reset: it refuses every command, and ignores the doorbells of its queues.
func (d *Device) fail(cause error) {
	if d.failure == nil {
		d.failure = cause
	}
}

// onRemoval leaves an error for the driver to find, should the card come back before it has been missed.
func (d *Device) onRemoval() {
	cause := d.context.Gone()
	d.resetChip()
	d.fail(cause)
}

// recoverPanic, when deferred, makes a panic cost only this guest its card.
func (d *Device) recoverPanic() {
	bug := recover()
	if bug == nil {
		return
	}
	cause := fmt.Sprintf("a bug in softib has stopped the guest's adapter: %v", bug)
	d.cluster.Fabric.Why.RecordBug(d.program, 0, cause)
	d.fail(errors.New(cause))
}
