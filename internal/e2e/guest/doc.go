// Package guest runs Linux's own drivers on softib, in virtual machines that have its adapter on their PCI bus.
//
// TestGuests boots one pair of guests, which all the checks share. The tests that boot guests of their
// own have the build tag long, and scripts/guests runs them.
package guest
