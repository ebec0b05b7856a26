package daemon

import (
	"errors"
	"fmt"

	"github.com/softib/softib/internal/capture"
	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/why"
)

// startCapture runs within the loop.
func (c *client) startCapture(request *control.Capture) error {
	if request == nil || c.attached == nil || c.capture != nil {
		return errors.New("a connection makes one capture, and sends its file with the request")
	}
	filter, err := capture.ParseFilter(request.Filter, c.fabric.portsOf)
	if err != nil {
		return err
	}
	started, err := c.fabric.recorder.Start(c.attached, filter, request.SnapLen)
	if err != nil {
		return err
	}
	c.attached = nil
	if !request.Keep {
		c.capture = started
	}
	c.captures.Go(func() { c.reportCapture(started) })
	return nil
}

func (c *client) reportCapture(running *capture.Capture) {
	result := running.Wait()
	report := control.Captured{Packets: result.Packets, Lost: result.Lost}
	if result.Err != nil {
		report.Error = result.Err.Error()
		c.poller.Do(func() {
			c.fabric.log().Record(nil, why.Warning, 0, fmt.Sprintf("a capture has ended: %v", result.Err))
		})
	}
	c.send(control.Reply{Captured: &report})
}

// endCapture runs within the loop.
func (c *client) endCapture() {
	if c.capture != nil {
		c.capture.End()
	}
}

func (d *daemon) finishCaptures() {
	d.poller.Do(func() {
		if d.fabric != nil {
			d.fabric.recorder.EndAll()
		}
	})
	d.captures.Wait()
}

// portsOf returns the ports of a host, or the one that NODE:PORT names.
func (f *fabricState) portsOf(key, name string) ([]*fabric.Port, error) {
	if key == capture.PortKey {
		p, err := f.cluster.Port(name)
		return []*fabric.Port{p}, err
	}
	h, err := f.cluster.Host(name)
	if err != nil {
		return nil, err
	}
	return h.Ports, nil
}
