// Package why keeps the causes of refusals, errors and drops, in words for people.
package why

import (
	"errors"
	"fmt"
	"syscall"
)

// Error is a refusal. The program gets the errno that Linux would return, and
// the person gets the object, the rule and the values.
type Error struct {
	Errno syscall.Errno
	Cause string
}

// Errorf returns an *Error.
func Errorf(errno syscall.Errno, format string, args ...any) error {
	return &Error{Errno: errno, Cause: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Cause }

// Unwrap lets errors.Is match the errno.
func (e *Error) Unwrap() error { return e.Errno }

// Errno returns the errno within err, or EIO if there is none.
func Errno(err error) syscall.Errno {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return syscall.EIO
}
