// Package abi has the structs and numbers that Linux's RDMA interfaces share with
// programs, for 64-bit machines. Each struct names its counterpart in C, and the
// tests hold the two against each other.
package abi

import "unsafe"

// Bytes returns the memory of v, a struct of this package or an integer.
func Bytes[T any](v *T) []byte { return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v)) }

// Size returns the size of a T.
func Size[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// Decode reads a T from the start of b. What b lacks is zero, as for a program
// built before the struct grew.
func Decode[T any](b []byte) (v T) {
	copy(Bytes(&v), b)
	return v
}
