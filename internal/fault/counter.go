package fault

import (
	"cmp"
	"path"
	"strings"

	"github.com/softib/softib/internal/fabric"
)

// findCounter gives a counter rule the spelling of sysfs, and keeps the ports that have its counter.
func (in *Injector) findCounter(r *rule) error {
	wanted := path.Base(r.counter) // it may have its directory, as in hw_counters/out_of_buffer
	var ports []*fabric.Port
	for _, p := range r.scope.ports {
		for name := range in.cluster.Counters(p) {
			if strings.EqualFold(name, wanted) {
				r.counter, ports = name, append(ports, p)
				break
			}
		}
	}
	if ports == nil {
		p := r.scope.ports[0]
		var names []string
		for name := range in.cluster.Counters(p) {
			names = append(names, name)
		}
		return unknown("counter of "+p.String(), wanted, names)
	}
	r.scope.ports = ports
	return nil
}

func (in *Injector) raiseCounter(r *rule) {
	for _, p := range r.scope.ports {
		in.cluster.RaiseCounter(p, r.counter, cmp.Or(r.add, 1))
	}
}
