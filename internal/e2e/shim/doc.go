// Package shim tests, with the stock libraries, how the shim loads, and the calls that it finishes by itself.
package shim
