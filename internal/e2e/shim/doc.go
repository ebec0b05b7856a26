// Package shim tests, with the stock libraries, the calls that the shim finishes by itself.
package shim
