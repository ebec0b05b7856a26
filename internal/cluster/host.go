// Package cluster builds a fabric and its machines from a shape.
package cluster

// Host is a named machine.
type Host struct{ Name string }
