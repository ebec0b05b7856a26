// Package saclient asks whichever subnet administrator runs, as Linux's ib_sa
// does for the kernel's consumers. Everything runs on the fabric's loop, and no
// callback runs before the call that was given it returns.
//
// A name such as send_mad or mcast_work_handler is a function of sa_query.c or multicast.c, in Linux 6.12's
// drivers/infiniband/core.
package saclient

import (
	"errors"
	"fmt"
	"time"

	"github.com/softib/softib/internal/fabric"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/mgmt/agent"
	"github.com/softib/softib/internal/wire"
)

// ErrNoSM means that the port knows no SM, and so no SA. Linux returns EAGAIN (alloc_mad).
var ErrNoSM = errors.New("no subnet manager has made it Active")

// StatusError is the status of a negative response from the SA.
type StatusError mad.Status

var statusText = map[mad.Status]string{
	mad.StatusNoResources:            "it is out of resources",
	mad.StatusInvalidRequest:         "the request is invalid",
	mad.StatusNoRecords:              "no record matches",
	mad.StatusTooManyRecords:         "several records match",
	mad.StatusInvalidGID:             "no port has that GID",
	mad.StatusInsufficientComponents: "the request lacks components",
	mad.StatusDenied:                 "the request is denied",
}

func (r StatusError) Error() string {
	if text, ok := statusText[mad.Status(r)]; ok {
		return "the subnet administrator says that " + text
	}
	return fmt.Sprintf("the subnet administrator answered with status %#04x", uint16(r))
}

// A Client serves every port of a fabric.
type Client struct {
	layer  *agent.Layer
	agents map[*fabric.Port]*agent.Agent
	groups map[*fabric.Port][]*group
}

// New returns a client. It costs a port nothing until the port asks.
func New(l *agent.Layer) *Client {
	c := &Client{layer: l, agents: map[*fabric.Port]*agent.Agent{}, groups: map[*fabric.Port][]*group{}}
	l.Fabric.Listen(c.portChanged)
	return c
}

// PathRecord asks for one path with a Get (ib_sa_path_rec_get). If there is none, done gets a StatusError or
// agent.ErrTimeout.
func (c *Client) PathRecord(port *fabric.Port, query mad.PathRecord, components mad.ComponentMask, timeout time.Duration,
	done func(mad.PathRecord, error)) (agent.Request, error) {
	m := newRequest(mad.Get, mad.AttrPathRecord, components)
	query.Encode(m.Data())
	return c.query(port, m, timeout, firstRecord(mad.PathRecordLen, mad.DecodePathRecord, done))
}

// MCMemberRecord asks for the properties of a multicast group. Linux reads them from its own cache
// (ib_sa_get_mcmember_rec), which IPoIB has filled.
func (c *Client) MCMemberRecord(port *fabric.Port, mgid wire.GID, timeout time.Duration,
	done func(mad.MCMemberRecord, error)) (agent.Request, error) {
	m := newRequest(mad.GetTable, mad.AttrMCMemberRecord, mad.MemberMGID)
	(&mad.MCMemberRecord{MGID: mgid}).Encode(m.Data())
	return c.query(port, m, timeout, firstRecord(mad.MCMemberRecordLen, mad.DecodeMCMemberRecord, done))
}

// ServiceRecords asks for all the services that match.
func (c *Client) ServiceRecords(port *fabric.Port, query mad.ServiceRecord, components mad.ComponentMask, timeout time.Duration,
	done func([]mad.ServiceRecord, error)) (agent.Request, error) {
	m := newRequest(mad.GetTable, mad.AttrServiceRecord, components)
	query.Encode(m.Data())
	return c.query(port, m, timeout, allRecords(mad.ServiceRecordLen, mad.DecodeServiceRecord, done))
}

// PathRecords asks for all the paths that match.
func (c *Client) PathRecords(port *fabric.Port, query mad.PathRecord, components mad.ComponentMask, timeout time.Duration,
	done func([]mad.PathRecord, error)) (agent.Request, error) {
	m := newRequest(mad.GetTable, mad.AttrPathRecord, components)
	query.Encode(m.Data())
	return c.query(port, m, timeout, allRecords(mad.PathRecordLen, mad.DecodePathRecord, done))
}

// allRecords passes on the records of a table.
func allRecords[R any](size int, decode func([]byte) R, done func([]R, error)) func(mad.MAD, error) {
	return func(answer mad.MAD, err error) {
		var records []R
		if err == nil {
			stride := max(size, 8*mad.SAAttributeOffset.Get(answer))
			for data := answer.Data(); len(data) >= stride && answer.IsRMPP(); data = data[stride:] {
				records = append(records, decode(data))
			}
		}
		done(records, err)
	}
}

func newRequest(method mad.Method, attribute mad.Attribute, components mad.ComponentMask) mad.MAD {
	m := make(mad.MAD, mad.Size).Init(mad.ClassSA, mad.SAVersion, method, attribute, 0)
	mad.SAComponentMask.Set(m, uint64(components))
	return m
}

// firstRecord passes on the first record of an answer.
func firstRecord[R any](size int, decode func([]byte) R, done func(R, error)) func(mad.MAD, error) {
	return func(answer mad.MAD, err error) {
		var record R
		switch {
		case err != nil:
		case len(answer.Data()) < size:
			err = StatusError(mad.StatusNoRecords)
		default:
			record = decode(answer.Data())
		}
		done(record, err)
	}
}

// retries is how often a request is repeated. Each try waits for that fraction of the timeout (send_mad).
const retries = 10

// query sends a request to the port's SM LID and SL, with the default P_Key (update_sm_ah).
func (c *Client) query(port *fabric.Port, m mad.MAD, timeout time.Duration, done func(mad.MAD, error)) (agent.Request, error) {
	if port.State != fabric.Active || port.SMLID == 0 {
		return agent.Request{}, fmt.Errorf("%v cannot reach a subnet administrator: it is in %v, and %w", port, port.State, ErrNoSM)
	}
	a := c.agents[port]
	if a == nil {
		var err error
		a, err = c.layer.Register(port, agent.Registration{QP: wire.QP1, Class: mad.ClassSA, ClassVersion: mad.SAVersion, RMPP: true})
		if err != nil {
			return agent.Request{}, err
		}
		c.agents[port] = a
	}
	to := agent.GSI(port.SMLID)
	to.SL, to.PKeyIndex = port.SMSL, max(0, port.FindPKey(wire.DefaultPKey))
	m.SetTID(a.NextTID())
	return a.Send(to, m, agent.Wait{
		Timeout: max(timeout/retries, time.Millisecond),
		Retries: min(retries, int(timeout.Milliseconds())),
		Done: func(answer *agent.Message, err error) {
			if err != nil {
				done(nil, fmt.Errorf("asking the subnet administrator at LID %d: %w", to.LID, err))
				return
			}
			if status := answer.MAD.Status(); status != mad.StatusOK {
				done(nil, StatusError(status))
				return
			}
			done(answer.MAD, nil)
		},
	})
}
