// Package pyverbs runs rdma-core's own test suite on softib.
package pyverbs
