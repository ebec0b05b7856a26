package mlx5

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/abi"
	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/linux"
	"github.com/softib/softib/internal/prm"
	"github.com/softib/softib/internal/provider"
	"github.com/softib/softib/internal/provider/ioctl"
	"github.com/softib/softib/internal/why"
)

const (
	// firstEQN is the event queue of completion vector 0. A driver's first queues serve commands and errors.
	firstEQN = 4

	maxEventTypes    = 16 // in one call: see MAX_NUM_EVENTS
	maxSubscriptions = 64 // to one object, or to the ports
	maxUnreadEvents  = 1 << 18
)

// objectEvents has the firmware's number for each of the adapter's events of an object.
var objectEvents = map[adapter.EventType]prm.EventType{
	adapter.CQError: prm.EventCQError, adapter.QPFatal: prm.EventQPFatal, adapter.QPRequestError: prm.EventQPRequestError,
	adapter.QPAccessError: prm.EventQPAccessError, adapter.CommEstablished: prm.EventCommEstablished, adapter.SQDrained: prm.EventSQDrained,
	adapter.PathMigrated: prm.EventPathMigrated, adapter.PathMigrationError: prm.EventPathMigrationError, adapter.SRQError: prm.EventSRQError,
	adapter.SRQLimitReached: prm.EventSRQLimitReached, adapter.LastWQEReached: prm.EventLastWQEReached,
}

// portEvents has the subtype for each of the adapter's events of a port.
var portEvents = map[adapter.EventType]uint8{
	adapter.PortError: prm.PortDown, adapter.PortActive: prm.PortActive, adapter.LIDChange: prm.PortLIDChanged,
	adapter.PKeyChange: prm.PortPKeyChanged, adapter.GIDChange: prm.PortGUIDChanged, adapter.ClientReregister: prm.PortClientReregister,
}

// isObjectEvent follows is_legacy_obj_event_num.
func isObjectEvent(kind prm.EventType) bool {
	for _, known := range objectEvents {
		if kind == known {
			return true
		}
	}
	return slices.Contains([]prm.EventType{prm.EventCompletion, prm.EventXRQError, prm.EventDCTDrained, prm.EventDCTKeyViolation}, kind)
}

// eventChannel is the file from which a program reads the events that it has subscribed to: see devx_async_event_read.
type eventChannel struct {
	linux.Base
	inbox      *linux.Inbox
	omitsData  bool
	pushed     uint64 // how many events it has had
	overflowed bool
	closed     bool
}

func (ch *eventChannel) Read(_ linux.Caller, size int) ([]byte, error) {
	if ch.overflowed {
		ch.overflowed = false
		return nil, why.Errorf(unix.EOVERFLOW, "DEVX events were lost, since the program had left %d unread", maxUnreadEvents)
	}
	return ch.inbox.ReadEvent(size)
}

func (ch *eventChannel) Close() { ch.closed = true }

// subscription sends one type of event to a channel.
type subscription struct {
	channel *eventChannel
	kind    prm.EventType
	cookie  uint64
	latest  uint64 // the place of its latest event among the channel's, from 1
}

// deliver follows Linux's deliver_event: without data, an event merges with one that is still unread.
func (s *subscription) deliver(entry []byte) {
	ch := s.channel
	unread := ch.inbox.Len()
	switch {
	case ch.omitsData && s.latest > ch.pushed-uint64(unread):
		return
	case ch.omitsData:
		ch.inbox.Push(abi.Bytes(&s.cookie))
	case unread < maxUnreadEvents:
		ch.inbox.Push(slices.Concat(abi.Bytes(&s.cookie), entry))
	default:
		ch.overflowed = true
		return
	}
	ch.pushed++
	s.latest = ch.pushed
}

// subscriptions are those of one object, or of the ports.
type subscriptions []*subscription

// raise adds the type to an entry, and delivers it.
func (list subscriptions) raise(kind prm.EventType, entry *[prm.EQESize]byte) {
	prm.Set(entry[:], prm.EQEType, kind)
	for _, s := range list {
		if s.kind == kind && !s.channel.closed {
			s.deliver(entry[:])
		}
	}
}

func (o *devxObject) raise(kind prm.EventType) {
	var entry [prm.EQESize]byte
	if kind == prm.EventCQError {
		prm.Set(entry[:], prm.EQEFailedCQ, o.number)
		prm.Set(entry[:], prm.EQECQSyndrome, prm.CQOverrun)
	} else {
		prm.Set(entry[:], prm.EQENumber, o.number)
	}
	o.subscriptions.raise(kind, &entry)
}

// OnEvent implements provider.Context.
func (c *context) OnEvent(e adapter.Event, owner any) {
	if object, ok := owner.(*devxObject); ok {
		object.raise(objectEvents[e.Type])
	}
	if subtype, ok := portEvents[e.Type]; ok {
		var entry [prm.EQESize]byte
		prm.Set(entry[:], prm.EQESubtype, subtype)
		prm.Set(entry[:], prm.EQEPort, e.Port)
		c.devx.portSubscriptions.raise(prm.EventPortChange, &entry)
	}
}

// OnRemoval ends the channels, as devx_async_event_destroy_uobj does.
func (c *context) OnRemoval() {
	for _, ch := range c.devx.channels {
		if !ch.closed {
			ch.inbox.End()
		}
	}
}

func (c *context) queryEQN(u *provider.UData) error {
	vector, vectors := u.Attrs.Number(abi.AttrDevxVector), c.File.Adapter.Model.NumCompVectors
	if vector >= uint64(vectors) {
		return why.Errorf(unix.EINVAL, "query EQN: the completion vector is %d, and the adapter has %d", vector, vectors)
	}
	ioctl.SetOutput(u.Attrs, abi.AttrDevxEQN, uint32(firstEQN+vector))
	return nil
}

func (c *context) createEventChannel(u *provider.UData) error {
	flags := u.Attrs.Number(abi.AttrDevxEventFileFlags)
	if flags&^abi.DevxOmitData != 0 {
		return why.Errorf(unix.EINVAL, "create DEVX event channel: the flags are %#x, and only OMIT_EV_DATA is known", flags)
	}
	ch := &eventChannel{omitsData: flags != 0}
	ch.NeverWritable = true // see devx_async_event_poll
	ch.inbox = linux.NewInbox(&ch.Base)
	c.devx.channels = append(slices.DeleteFunc(c.devx.channels, func(old *eventChannel) bool { return old.closed }), ch)
	return u.Install(ch, u.Attrs.DataAddress(abi.AttrDevxHandle), abi.Size[int64]())
}

const verbSubscribe = "subscribe to DEVX events"

func (c *context) subscribe(u *provider.UData) error {
	if err := c.devx.checkGranted(verbSubscribe); err != nil {
		return err
	}
	ch, err := c.devx.channelAt(u, u.Attrs.Descriptor(abi.AttrDevxSubscribeFile))
	if err != nil {
		return err
	}
	list := &c.devx.portSubscriptions
	var object *devxObject
	if u.Attrs.Has(abi.AttrDevxSubscribeObject) {
		if object, err = c.devx.objects.Get(verbSubscribe, u.Attrs.Handle(abi.AttrDevxSubscribeObject)); err != nil {
			return err
		}
		list = &object.subscriptions
	}
	kinds, err := readEventTypes(u.Attrs, object != nil)
	if err != nil {
		return err
	}
	*list = slices.DeleteFunc(*list, func(s *subscription) bool { return s.channel.closed })
	if len(*list)+len(kinds) > maxSubscriptions {
		return why.Errorf(unix.ENOMEM, "%s: one object can have %d subscriptions", verbSubscribe, maxSubscriptions)
	}
	for _, kind := range kinds {
		*list = append(*list, &subscription{channel: ch, kind: kind, cookie: u.Attrs.Number(abi.AttrDevxSubscribeCookie)})
	}
	if object != nil && object.cq != nil && object.cq.Notify == nil && slices.Contains(kinds, prm.EventCompletion) {
		c.RaiseEvents(object.cq, func() { object.raise(prm.EventCompletion) })
	}
	return nil
}

func (d *devx) channelAt(caller linux.Caller, fd int) (*eventChannel, error) {
	file, err := caller.File(fd)
	if err != nil {
		return nil, err
	}
	ch, ok := file.(*eventChannel)
	if !ok || !slices.Contains(d.channels, ch) {
		return nil, why.Errorf(unix.EBADF, "%s: descriptor %d is not one of this context's DEVX event channels", verbSubscribe, fd)
	}
	return ch, nil
}

// readEventTypes follows is_valid_events_legacy.
func readEventTypes(attrs *ioctl.Bundle, ofObject bool) (kinds []prm.EventType, err error) {
	list, size := attrs.Input(abi.AttrDevxSubscribeTypes), abi.Size[prm.EventType]()
	switch {
	case attrs.Has(abi.AttrDevxSubscribeEventFD):
		return nil, why.Errorf(unix.EOPNOTSUPP, "%s: softib cannot signal an eventfd; subscribe with a cookie, and poll the channel", verbSubscribe)
	case len(list)%size != 0 || len(list) > maxEventTypes*size:
		return nil, why.Errorf(unix.EINVAL, "%s: the list has %d bytes, and takes up to %d numbers of %d bytes", verbSubscribe, len(list), maxEventTypes, size)
	}
	for bytes := range slices.Chunk(list, size) {
		kind := abi.Decode[prm.EventType](bytes)
		if ofObject && !isObjectEvent(kind) {
			return nil, why.Errorf(unix.EINVAL, "%s: %#x is not an event of an object", verbSubscribe, uint16(kind))
		}
		if !ofObject && kind != prm.EventPortChange {
			return nil, why.Errorf(unix.EINVAL, "%s: event %#x needs an object", verbSubscribe, uint16(kind))
		}
		kinds = append(kinds, kind)
	}
	return kinds, nil
}
