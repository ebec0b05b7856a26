package connectx

import (
	"fmt"
	"maps"

	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/why"
)

// opcode is a firmware command's number, as in Linux's mlx4/cmd.h.
type opcode uint16

// command is a row of the table of firmware commands.
type command struct {
	name  string
	needs phase // the earliest in which it works
	inbox int   // how many bytes it reads from the mailbox at inParam
	run   func(*Device, *call) error
}

type commandTable map[opcode]command

var commands = merge(firmwareCommands, icmCommands, eqCommands, multicastCommands, queueCommands, portCommands)

func merge(tables ...commandTable) commandTable {
	all := commandTable{}
	for _, t := range tables {
		maps.Copy(all, t)
	}
	return all
}

const mailboxSize = 4096

// call is one run of a command. A handler must not keep it, or its mailboxes.
type call struct {
	opcode     opcode
	opModifier uint8
	inModifier uint32
	inParam    uint64
	in         []byte // a copy of the input mailbox
	immediate  uint64 // the result of a command that has no output mailbox

	out     []byte
	buffers [2][mailboxSize]byte
}

// outbox returns zeros, which go to the output mailbox if the command succeeds.
func (c *call) outbox(size int) []byte {
	c.out = c.buffers[1][:size]
	clear(c.out)
	return c.out
}

// The words of the host command register, and the fields of its last, as mlx4_cmd_post writes them.
const (
	hcrInParam    = 0
	hcrInModifier = 2
	hcrOutParam   = 3
	hcrToken      = 5
	hcrControl    = 6
	hcrWords      = 7

	hcrOpcodeMask      = 0xfff
	hcrOpModifierShift = 12
	hcrToggle          = 1 << 21
	hcrEvent           = 1 << 22
	hcrGo              = 1 << 23
	hcrStatusShift     = 24
)

func (d *Device) hcrParam(word int) uint64 { return uint64(d.hcr[word])<<32 | uint64(d.hcr[word+1]) }

// writeHCR runs a command to its end as soon as it is posted, so the driver never finds the register busy.
func (d *Device) writeHCR(word int, value uint32) {
	d.hcr[word] = value
	if word != hcrControl || value&hcrGo == 0 {
		return
	}
	c := &d.call
	c.opcode, c.opModifier = opcode(value&hcrOpcodeMask), uint8(value>>hcrOpModifierShift&0xf)
	c.inParam, c.inModifier = d.hcrParam(hcrInParam), d.hcr[hcrInModifier]
	c.in, c.out, c.immediate = nil, nil, 0

	err := d.execute(c, d.hcrParam(hcrOutParam))
	result := statusOf(err)
	if err != nil {
		d.explain(why.Refusal, 0, "the firmware command %v failed with status %v: %v", c.opcode, result, err)
	}
	if c.out == nil {
		d.hcr[hcrOutParam], d.hcr[hcrOutParam+1] = uint32(c.immediate>>32), uint32(c.immediate)
	}
	d.hcr[hcrControl] = uint32(result)<<hcrStatusShift | value&(hcrGo-1)
	if value&hcrEvent != 0 {
		d.postAsync(commandEvent(uint16(d.hcr[hcrToken]>>16), result, c.immediate))
	}
}

func (op opcode) String() string {
	if row, ok := commands[op]; ok {
		return row.name
	}
	return fmt.Sprintf("%#x", uint16(op))
}

var phaseCommands = [...]string{firmwareRunning: "RUN_FW", hcaOpen: "INIT_HCA"}

func (d *Device) execute(c *call, outParam uint64) error {
	row, ok := commands[c.opcode]
	switch {
	case d.failure != nil:
		return refuse(statusInternalError, "the card must be reset after its fatal error: %v", d.failure)
	case !ok:
		return refuse(statusBadOp, "softib's card does not have this command")
	case d.phase < row.needs:
		return refuse(statusBadSystemState, "%s must come first", phaseCommands[row.needs])
	}
	if err := d.readInbox(c, row.inbox); err != nil {
		return err
	}
	if err := row.run(d, c); err != nil {
		return err
	}
	if err := memory.WriteAt(d.memory, outParam, c.out); err != nil {
		return refuse(statusInternalError, "its output mailbox cannot be written: %v", err)
	}
	return nil
}

func (d *Device) readInbox(c *call, size int) error {
	c.in = c.buffers[0][:size]
	if err := memory.ReadAt(d.memory, c.inParam, c.in); err != nil {
		return refuse(statusInternalError, "its input mailbox cannot be read: %v", err)
	}
	return nil
}

// checkIndex refuses a number that is not in a table of contexts.
func checkIndex(what string, index, count uint32) error {
	if index >= count {
		return refuse(statusBadIndex, "there is no %s %#x: the table has %d", what, index, count)
	}
	return nil
}
