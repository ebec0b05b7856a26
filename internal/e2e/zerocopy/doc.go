// Package zerocopy tests that --zero-copy changes nothing about a program's memory but its speed.
package zerocopy
