package topology

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
)

const (
	maxDevinfoBytes = 1 << 20
	maxDevinfoFiles = 64
)

// A devinfo is the saved output of ibv_devinfo -v.
type devinfo []savedDevice

type savedDevice struct {
	name   string
	limits []Limit
}

// devinfoLine finds a name and the first word of its value, behind any quoting or prefix such as pdsh's "host:".
var devinfoLine = regexp.MustCompile(`(?i)(?:^|[^\w])(hca_id|max_\w+|num_comp_vectors)\s*:\s*(\S*)`)

// copyLimits returns the limits of one device in a file. With no name, all its devices must have the same.
func (r *yamlReader) copyLimits(file value, device string) ([]Limit, error) {
	saved, known := r.devinfos[file.text]
	if !known {
		switch {
		case file.text == "":
			return nil, errors.New("devinfo is the name of a file that holds the output of ibv_devinfo -v")
		case r.include == nil:
			return nil, fmt.Errorf("cannot read %.80q: this topology was not read from a file", file.text)
		case len(r.devinfos) == maxDevinfoFiles:
			return nil, fmt.Errorf("a topology names at most %d devinfo files", maxDevinfoFiles)
		}
		path, content, err := r.include(*file.at.file, file.text, maxDevinfoBytes)
		if errors.Is(err, errTooLarge) {
			return nil, fmt.Errorf("%.80q is over %d MiB, so it is not the output of ibv_devinfo -v", file.text, maxDevinfoBytes>>20)
		} else if err != nil {
			return nil, err
		}
		if saved, err = parseDevinfo(path, content); err != nil {
			return nil, err
		}
		r.devinfos[file.text] = saved
	}
	limits, err := saved.pick(device)
	if err != nil {
		return nil, fmt.Errorf("%.80q %w", file.text, err)
	}
	return slices.Clone(limits), nil
}

// parseDevinfo skips the lines that give no limit, and the devices that were listed without -v.
func parseDevinfo(path, content string) (devinfo, error) {
	text, err := decodeText(content)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	saved, at := devinfo{{}}, place{file: &path} // an excerpt may lack the first hca_id
	for line := range strings.Lines(text) {
		at.line++
		match := devinfoLine.FindStringSubmatch(plainPunctuation(line))
		if match == nil {
			continue
		}
		name, word, device := strings.ToLower(match[1]), match[2], &saved[len(saved)-1]
		if name == "hca_id" {
			saved = append(saved, savedDevice{name: word})
			continue
		}
		if device.has(name) || len(device.limits) == maxLimits/2 {
			continue // as for the second port
		}
		limit := Limit{Name: name, Place: at.String(), Copied: true}
		limit.Value, limit.Unreadable = parseNumber(name, word, 0, math.MaxUint64)
		device.limits = append(device.limits, limit)
	}
	saved = slices.DeleteFunc(saved, func(d savedDevice) bool { return !d.has("max_qp") })
	if len(saved) == 0 {
		return nil, fmt.Errorf("%s: there is no max_qp line: save the output of ibv_devinfo with -v", path)
	}
	return saved, nil
}

func (d *savedDevice) has(name string) bool {
	return slices.ContainsFunc(d.limits, func(l Limit) bool { return l.Name == name })
}

// pick's errors follow the file's name.
func (all devinfo) pick(name string) ([]Limit, error) {
	chosen := slices.DeleteFunc(slices.Clone(all), func(d savedDevice) bool { return name != "" && d.name != name })
	differs := func(d savedDevice) bool {
		return !slices.EqualFunc(d.limits, chosen[0].limits, func(a, b Limit) bool { return a.Name == b.Name && a.Value == b.Value })
	}
	switch {
	case len(chosen) == 0:
		return nil, fmt.Errorf("has no device %.40q; it has %s", name, all.names())
	case !slices.ContainsFunc(chosen, differs):
		return chosen[0].limits, nil
	case name != "":
		return nil, fmt.Errorf("lists %.40q more than once, with different limits; keep one", name)
	}
	return nil, fmt.Errorf("has devices with different limits: pick one of %s with the key device", all.names())
}

func (all devinfo) names() string {
	const shown = 16
	var names []string
	for _, d := range all[:min(len(all), shown)] {
		names = append(names, fmt.Sprintf("%.40q", d.name))
	}
	return strings.Join(names, ", ")
}
