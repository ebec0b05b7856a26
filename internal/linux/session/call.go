package session

import (
	"errors"
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/lateness"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/memory"
	"github.com/softib/softib/internal/why"
)

const (
	// maxWrite is the longest write. The longest useful ones are the replies of a subnet administrator.
	maxWrite = 64 << 20
	// How long an exit waits for explanations to reach the program's stderr, and how often it looks.
	exitTimeout      = 500 * time.Millisecond
	exitPollInterval = time.Millisecond
)

// call is the request in progress. There is one, since none blocks.
type call struct {
	session   *session
	request   request
	reply     reply
	stored    []byte // the bytes of reply.stores
	fault     bool   // a store that was too big for the reply failed
	asking    bool   // for the file behind reply.result
	fds       []int  // to send
	fdToClose int    // one of fds, to close afterwards, or -1
	pages     pageCache
}

// serve handles one request, and reports whether the channel is still good.
func (c *call) serve(ch *channel, m *message) bool {
	p := ch.session
	c.session, c.request, c.reply, c.fdToClose = p, m.request, reply{}, -1
	c.stored, c.fds, c.fault, c.asking = c.stored[:0], c.fds[:0], false, false
	c.pages.clear()
	if ch.bySlot {
		c.pages.setStack(ch.slot.stack, ch.slot.payload[:])
	}
	defer func() {
		if c.fdToClose >= 0 {
			unix.Close(c.fdToClose)
		}
	}()
	defer p.recoverPanic()
	if !p.overtakesWork(c.request.op) {
		p.drainDoorbells()
	}
	switch c.request.op {
	case opExit:
		p.program.EachContext((*adapter.Context).Exit) // cuts off the sends that it has left unfinished
		ch.replyToExit(exitTimeout)
		return true
	case opClosing:
		ch.replyToClosing()
		return true
	}
	target := p.server.files[c.request.file]
	p.program.Memory.Progress = c.request.progress
	result, err := c.dispatch(m, target)
	c.setResult(result, err)
	c.reply.remap = p.program.Memory.NextRemapRequest()
	if c.request.op != opMoved && c.request.op != opAliased { // the shim reads only the remap request from those replies
		c.collectStaleTokens(target)
	}
	return !p.ended && ch.answer(&c.reply, c.stored, c.fds)
}

func (c *call) dispatch(m *message, f *file) (int, error) {
	p, r := c.session, &c.request
	if len(m.fds) > 0 && r.op != opStderr && r.op != opAdopt && r.op != opMoved { // these have a descriptor of their own
		p.program.Memory.ReplaceMaps(m.claimFD())
	}
	switch r.op {
	case opOpen:
		opened, err := p.server.System.Open(c, string(m.payload), int(r.value))
		if err == nil {
			err = c.installFile(opened)
		}
		return 0, err
	case opQuery:
		answer, err := p.server.System.Query(c, m.payload)
		c.CopyOut(r.address, answer[:min(uint64(len(answer)), r.length)])
		return len(answer), err
	case opStderr:
		p.stderr.Replace(m.claimFD())
		return 0, nil
	case opUnmapping, opUnmapped, opDiscarded, opDetached, opRemoved, opTrimming, opTrimmed:
		p.notePages(r, string(m.payload))
		return 0, nil
	case opMoved:
		c.fdToClose = m.claimFD()
		if c.fdToClose >= 0 {
			p.program.Memory.Moved(c.fdToClose, uint64(r.address), r.length, r.value)
		}
		return 0, nil
	case opFileLoss:
		p.noteFileLoss(m.payload)
		return 0, nil
	case opAliased:
		p.program.Memory.Aliased(uint64(r.address), r.length)
		return 0, nil
	case opUserfault:
		return 0, p.program.Memory.Userfault(uint64(r.address), r.length)
	case opUnmoving:
		p.program.Memory.Unmove(uint64(r.address), r.length)
		return 0, nil
	case opPosted:
		p.pollDoorbells()
		return 0, nil
	case opLook:
		return 0, nil
	case opCameBack:
		p.server.Lateness.RecordForgiven(lateness.ClosedChannel, &p.program.Program, 0)
		return 0, nil
	case opAdopt:
		return 0, c.adopt(m.claimFD())
	case opClosed:
		if f != nil {
			f.closedBy(p)
		}
		return 0, nil
	}
	if f == nil {
		return 0, unix.EIO
	}
	if f.lastUser != p { // a child may have rung before its first call
		f.usedBy(p)
		f.drainDoorbells()
	}
	return c.useFile(f, m.payload)
}

func (c *call) useFile(f *file, payload []byte) (int, error) {
	switch r := &c.request; r.op {
	case opIoctl:
		return f.Ioctl(c, uint32(r.value), r.address)
	case opRead:
		data, err := f.Read(c, int(min(r.length, maxWrite)))
		c.CopyOut(r.address, data)
		return len(data), err
	case opWrite:
		if err := f.checkWriter(writer(r.value)); err != nil {
			return 0, err
		}
		if r.length > maxWrite {
			return 0, why.Errorf(unix.EINVAL, "a write of %d bytes is past the limit of %d", r.length, maxWrite)
		}
		if r.length > maxInline {
			payload = make([]byte, r.length)
			if err := c.CopyIn(payload, r.address); err != nil {
				return 0, err
			}
		}
		return f.Write(c, payload)
	case opMmap:
		if r.value > math.MaxInt64 {
			return 0, why.Errorf(unix.EINVAL, "mmap: the offset is negative")
		}
		mapping, err := f.Mmap(c, r.value, r.length)
		shimHasMemfd := r.address != 0
		if err == nil && !shimHasMemfd {
			c.fds = append(c.fds, mapping.FD)
		}
		return int(mapping.Offset), err
	}
	return 0, why.Errorf(unix.EPROTO, "the shim's protocol has no call %d", c.request.op)
}

// installFile gives the program a descriptor of a new file.
func (c *call) installFile(impl linux.File) error {
	f, programEnd, err := c.session.install(impl)
	if err == nil {
		c.replyWithFile(f, programEnd)
	}
	return err
}

func (c *call) replyWithFile(f *file, programEnd int) {
	c.fdToClose = programEnd
	c.fds = append(append(c.fds, programEnd), f.description.Shared...)
	c.reply.outcome, c.reply.installed = outcomeInstall, f.describe()
}

// adopt describes the file behind a descriptor that the shim did not get from us.
func (c *call) adopt(fd int) error {
	c.fdToClose = fd
	var st unix.Stat_t
	if unix.Fstat(fd, &st) == nil {
		for _, f := range c.session.server.files {
			if f.description.FileSystem == st.Dev && f.description.Inode == st.Ino {
				f.usedBy(c.session)
				c.replyWithFile(f, fd)
				return nil
			}
		}
	}
	return unix.EBADF
}

func (c *call) setResult(result int, err error) {
	if err == nil && c.fault {
		err = unix.EFAULT
	}
	if err == nil {
		c.reply.result = int64(result)
		return
	}
	c.reply.error, c.reply.outcome, c.fds = int32(why.Errno(err)), outcomeDone, c.fds[:0]
	_, routine := err.(unix.Errno)
	var needed memory.FaultIn
	switch p := c.session; {
	case c.asking:
		c.reply.outcome = outcomeAsk
	case errors.As(err, &needed):
		c.reply.outcome, c.reply.faultIn = outcomeFaultIn, needed.RemapRequest
	case errors.Is(err, linux.ErrWouldBlock):
		c.reply.outcome = outcomeWait
	case !routine:
		p.program.Record(why.Refusal, err.Error())
	}
}

// collectStaleTokens tells the shim how many stale tokens to read from each file's socket, starting with
// the file that was called. Those that do not fit in this reply wait for the next.
func (c *call) collectStaleTokens(called *file) {
	collect := func(f *file) {
		tokens := f.description.TakeStaleTokens()
		if tokens > 0 && !f.released {
			c.reply.staleTokens[c.reply.staleCount] = staleTokens{f.id, uint64(tokens)}
			c.reply.staleCount++
		}
	}
	p := c.session
	if called != nil && called.lastUser == p {
		collect(called)
	}
	for last := len(p.staleFiles) - 1; last >= 0 && c.reply.staleCount < maxStaleFiles; last-- {
		collect(p.staleFiles[last])
		p.staleFiles = p.staleFiles[:last]
	}
}

// replyToExit holds the program back while lines for it are on their way, so that
// they come before whatever its parent prints next.
func (ch *channel) replyToExit(timeout time.Duration) {
	p := ch.session
	if ch.closed {
		return
	}
	if p.stderr.IsWriting() && timeout > 0 {
		p.server.Poller.After(exitPollInterval, func() { ch.replyToExit(timeout - exitPollInterval) })
		return
	}
	if !ch.answer(&reply{}, nil, nil) {
		ch.close()
	}
}
