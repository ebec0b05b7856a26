package fault

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/softib/softib/internal/adapter"
	"github.com/softib/softib/internal/cm"
	"github.com/softib/softib/internal/cm/rdmacm"
	"github.com/softib/softib/internal/mad"
	"github.com/softib/softib/internal/wire"
	"github.com/softib/softib/internal/work"
)

const (
	longestTime    = 24 * time.Hour
	shortestPeriod = 10 * time.Millisecond
	maxPortNumber  = 254
)

func (s *spec) set(key, value string) (err error) {
	switch key {
	case "node":
		err = s.setNode(value)
	case "peer":
		s.peer = value
	case "program":
		s.program = value
	case "instance":
		s.instance, err = number(value, 1, math.MaxInt32)
	case "message":
		s.message, err = parseMessage(value)
	case "port":
		err = s.setPort(value)
	case "direction":
		s.direction, err = lookUp("direction", value, directions)
	case "qp":
		s.qp, err = number(value, wire.QP1+1, wire.MulticastQPN)
	case "opcode":
		s.opcode, err = lookUp("opcode", value, operations, "ibv_wr_", "ibv_wc_", "rdma_")
	case "transport":
		s.transport, err = lookUp("transport", value, transports)
	case "class":
		s.class, err = parseClass(value)
	case "rate":
		s.rate, err = parseRate(value)
	case "nth":
		s.nth, err = number[uint64](value, 1, math.MaxInt64)
	case "count":
		s.count, err = number[uint64](value, 1, math.MaxInt64)
	case "after":
		if s.skip, err = number[uint64](value, 0, math.MaxInt64); err != nil {
			s.afterTime, err = parseTime(value)
		}
	case "time":
		s.time, err = parseTime(value)
	case "jitter":
		s.jitter, err = parseTime(value)
	case "for":
		s.duration, err = parseTime(value)
	case "every":
		s.period, err = parseTime(value)
	case "bandwidth":
		s.bitsPerSecond, err = parseBandwidth(value)
	case "ber":
		s.bitErrorRate, err = parseBitErrorRate(value)
	case "width":
		s.best.Width, err = lookUp("width", value, widths)
	case "speed":
		s.best.Speed, err = lookUp("speed", value, speeds)
	case "by":
		s.byPort, err = lookUp("cause", value, map[string]bool{"cable": false, "port": true})
	case "name":
		s.counter = value
	case "add":
		s.add, err = number[uint64](value, 1, math.MaxUint64)
	case "verb":
		s.verb, err = parseVerb(value)
	case "errno":
		s.errno, err = parseErrno(value)
	case "status":
		s.status, err = parseStatus(value)
	case "type":
		s.event, err = lookUp("event", value, eventTypes, "ibv_event_", "mlx4_event_type_")
	}
	return err
}

func (s *spec) setNode(name string) error {
	if s.node != "" && s.node != name {
		return fmt.Errorf("the rule names both %q and %q", s.node, name)
	}
	s.node = name
	return nil
}

// setPort takes a number, or NODE:PORT as the rest of the command line does.
func (s *spec) setPort(value string) (err error) {
	colon := strings.LastIndexByte(value, ':')
	if s.port, err = number(value[colon+1:], 1, maxPortNumber); err != nil || colon <= 0 {
		return err
	}
	return s.setNode(value[:colon])
}

func number[T ~int | ~uint32 | ~uint64 | ~uintptr](text string, least, most T) (T, error) {
	digits, base := text, 10
	hex, found := strings.CutPrefix(text, "0x")
	if found {
		digits, base = hex, 16
	}
	n, err := strconv.ParseUint(digits, base, 64)
	if err != nil || n < uint64(least) || n > uint64(most) {
		return 0, fmt.Errorf("%q is not a whole number from %d to %d", text, uint64(least), uint64(most))
	}
	return T(n), nil
}

func isNumber(text string) bool { return text[0] >= '0' && text[0] <= '9' }

func parseRate(text string) (float64, error) {
	digits, isPercent := strings.CutSuffix(text, "%")
	rate, err := strconv.ParseFloat(digits, 64)
	if isPercent {
		rate /= 100
	}
	if err != nil || !(rate > 0 && rate <= 1) {
		return 0, fmt.Errorf("%q is not a chance above 0 and up to 1, such as 0.05 or 5%%", text)
	}
	return rate, nil
}

func parseBitErrorRate(text string) (float64, error) {
	const most = 1e-3 // at which most MADs are lost
	rate, err := strconv.ParseFloat(text, 64)
	if err != nil || !(rate > 0 && rate <= most) {
		return 0, fmt.Errorf("%q is not a bit error rate above 0 and up to 1e-3, such as 1e-9", text)
	}
	return rate, nil
}

var widths = map[string]wire.Width{"1x": wire.Width1x, "2x": wire.Width2x, "4x": wire.Width4x, "8x": wire.Width8x, "12x": wire.Width12x}

var speeds = func() map[string]wire.Speed {
	byName := map[string]wire.Speed{}
	for speed := wire.SDR; speed <= wire.XDR; speed <<= 1 {
		byName[strings.ToLower(speed.String())] = speed
	}
	return byName
}()

func parseTime(text string) (time.Duration, error) {
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 || d > longestTime {
		return 0, fmt.Errorf("%q is not a time above 0 and up to 24h, such as 250us, 5ms or 2s", text)
	}
	return d, nil
}

var bandwidthUnits = map[string]float64{
	"kbit": 1e3, "Mbit": 1e6, "Gbit": 1e9, "kB": 8e3, "MB": 8e6, "GB": 8e9, "KiB": 8 << 10, "MiB": 8 << 20, "GiB": 8 << 30,
}

func parseBandwidth(text string) (bitsPerSecond float64, err error) {
	const least, most = 1e3, 1e13
	unit := strings.TrimLeft(text, "0123456789.")
	n, err := strconv.ParseFloat(text[:len(text)-len(unit)], 64)
	if err != nil || unit == "" {
		return 0, fmt.Errorf("%q is not a number with a unit, such as 100Mbit or 1.5GB", text)
	}
	scale, known := bandwidthUnits[strings.TrimSuffix(unit, "/s")]
	if !known {
		return 0, unknown("unit", unit, slices.Sorted(maps.Keys(bandwidthUnits)))
	}
	n *= scale
	if n < least || n > most {
		return 0, fmt.Errorf("%q is not from 1kbit to 10000Gbit", text)
	}
	return n, nil
}

func parseMessage(text string) (mad.Attribute, error) {
	messages := map[string]mad.Attribute{}
	for _, m := range cm.Messages {
		messages[m.String()] = m.Attribute()
	}
	return lookUp("CM message", text, messages)
}

// functionName returns the name in C of a value of the key verb.
func functionName(verb string) string {
	if slices.Contains(rdmacm.Calls, rdmacm.Call(verb)) {
		return verb
	}
	return "ibv_" + verb
}

func parseVerb(text string) (string, error) {
	verbs := map[string]string{}
	for _, v := range adapter.Verbs {
		verbs[string(v)] = string(v)
	}
	for _, call := range rdmacm.Calls {
		verbs[string(call)] = string(call)
	}
	name := strings.TrimPrefix(text, "ibv_")
	switch name {
	case "post_send", "post_recv", "post_srq_recv", "poll_cq", "req_notify_cq":
		return "", fmt.Errorf("%s works in the program's own memory, and asks no driver that could refuse; use complete or hold", name)
	}
	return lookUp("verb", text, verbs, "ibv_")
}

func parseErrno(text string) (syscall.Errno, error) {
	if isNumber(text) {
		return number(text, 1, unix.EHWPOISON)
	}
	errnos := map[string]syscall.Errno{"EOPNOTSUPP": unix.EOPNOTSUPP, "ENOTSUP": unix.ENOTSUP}
	for e := syscall.Errno(1); e <= unix.EHWPOISON; e++ {
		name := unix.ErrnoName(e)
		if name != "" {
			errnos[name] = e
		}
	}
	e, known := errnos[strings.ToUpper(text)]
	if known {
		return e, nil
	}
	return 0, unknown("errno", text, slices.Sorted(maps.Keys(errnos)))
}

func parseStatus(text string) (work.Status, error) {
	if isNumber(text) {
		return number(text, 1, work.LastStatus)
	}
	statuses := map[string]work.Status{}
	for status := work.Status(1); status <= work.LastStatus; status++ {
		statuses[strings.ToLower(strings.TrimPrefix(status.Name(), "IBV_WC_"))] = status
	}
	return lookUp("status", text, statuses, "ibv_wc_")
}

// eventType is what an event rule raises.
type eventType struct {
	verbs    adapter.EventType
	spurious bool   // a completion event with no completion
	removes  bool   // the device goes away
	logged   string // the driver gets it, and tells programs nothing
}

// eventTypes has libibverbs' names, and those of Linux's enum mlx4_event that differ.
var eventTypes = func() map[string]eventType {
	types := map[string]eventType{
		"device_removal": {removes: true}, "comp": {spurious: true},
		"srq_qp_last_wqe": {verbs: adapter.LastWQEReached}, "srq_limit": {verbs: adapter.SRQLimitReached},
		"cq_error": {verbs: adapter.CQError}, "wq_catas_error": {verbs: adapter.QPFatal},
		"path_mig_failed": {verbs: adapter.PathMigrationError}, "wq_inval_req_error": {verbs: adapter.QPRequestError},
		"wq_access_error": {verbs: adapter.QPAccessError}, "srq_catas_error": {verbs: adapter.SRQError},
		"local_catas_error": {verbs: adapter.DeviceFatal}, "port_change": {verbs: adapter.PortError},
		"eec_catas_error": {logged: "an error in an end-to-end context"}, "eq_overflow": {logged: "an event queue overflow"},
		"ecc_detect": {logged: "an ECC error"}, "cmd": {logged: "the end of a firmware command"},
	}
	for t := adapter.CQError; t <= adapter.GIDChange; t++ {
		types[strings.ToLower(strings.TrimPrefix(t.String(), "IBV_EVENT_"))] = eventType{verbs: t}
	}
	return types
}()
