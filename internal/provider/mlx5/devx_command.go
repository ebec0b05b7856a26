package mlx5

import (
	"errors"
	"fmt"
	"hash/crc32"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/prm"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/why"
)

// command is one firmware command, while its ioctl runs.
type command struct {
	opcode prm.Opcode
	// out has room for the whole output, of which the program gets as much as it asked for.
	in, out []byte

	call    *provider.UData
	outAttr abi.AttrID
}

func newCommand(u *provider.UData, in, out abi.AttrID) *command {
	cmd := &command{in: u.Attrs.Input(in), call: u, outAttr: out}
	cmd.opcode = prm.Opcode(prm.InOpcode.Uint(cmd.in))
	cmd.out = make([]byte, max(prm.Formats[cmd.opcode].OutSize, prm.HeaderSize))
	return cmd
}

// finish gives the program the command's output. A failure is EREMOTEIO with a status and a syndrome, as in Linux's mlx5_cmd_do.
func (cmd *command) finish(err error) error {
	if err != nil {
		status, syndrome := statusOf(err), syndromeOf(err)
		clear(cmd.out)
		prm.Set(cmd.out, prm.OutStatus, status)
		prm.Set(cmd.out, prm.OutSyndrome, syndrome)
		err = why.Errorf(unix.EREMOTEIO, "%v failed with status %v and syndrome %#x: %v", cmd.opcode, status, syndrome, err)
	}
	cmd.call.Attrs.Output(cmd.outAttr).Store(cmd.call.Caller, cmd.out)
	cmd.call.Attrs.MarkValid(cmd.outAttr)
	return err
}

// statusError is a failure that has a status of its own.
type statusError struct {
	status prm.Status
	cause  string
}

func (e *statusError) Error() string { return e.cause }

func refuse(status prm.Status, format string, args ...any) error {
	return &statusError{status, fmt.Sprintf(format, args...)}
}

func badParameter(format string, args ...any) error {
	return refuse(prm.StatusBadParameter, format, args...)
}

// statusOf turns the adapter's errno into a status. Linux's cmd_status_to_err does the reverse.
func statusOf(err error) prm.Status {
	if e, ok := errors.AsType[*statusError](err); ok {
		return e.status
	}
	switch why.Errno(err) {
	case unix.ENOMEM:
		return prm.StatusLimitExceeded
	case unix.EBUSY:
		return prm.StatusResourceBusy
	case unix.EIO:
		return prm.StatusInternalError
	}
	return prm.StatusBadParameter
}

// syndromeOf returns 24 bits, never 0, by which a program's message can be matched with the explanation.
// A real syndrome stands for a place in the firmware, and their list is not public.
func syndromeOf(err error) uint32 { return crc32.ChecksumIEEE([]byte(err.Error()))>>8 | 1 }

// checkUnset refuses a struct that sets any of the fields of features that softib does not have.
func checkUnset(b []byte, fields ...prm.Field) error {
	for _, f := range fields {
		if f.IsSet(b) {
			return badParameter("%s is %d, and this adapter does not have that feature", f.Name, f.Uint(b))
		}
	}
	return nil
}

func checkAtMost(b []byte, f prm.Field, limit int) error {
	if f.Uint(b) > uint64(limit) {
		return badParameter("%s is %d, and the limit is %d", f.Name, f.Uint(b), limit)
	}
	return nil
}
