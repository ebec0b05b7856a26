package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/softib/softib/internal/daemon/control"
	"github.com/softib/softib/internal/timed"
)

// choice is a flag with a fixed set of values.
type choice struct {
	value   *string
	allowed []string
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		last := len(c.allowed) - 1
		return fmt.Errorf("use %s or %s", strings.Join(c.allowed[:last], ", "), c.allowed[last])
	}
	*c.value = value
	return nil
}

// topologyFlag makes a file's path absolute, so that it names the same file to everyone.
type topologyFlag struct{ value *string }

func (f topologyFlag) String() string { return *f.value }
func (f topologyFlag) Type() string   { return "SPEC" }

func (f topologyFlag) Set(spec string) (err error) {
	if spec == "" {
		return errors.New("use star:N, fat-tree:RADIX,LEVELS or a file")
	}
	_, statErr := os.Stat(spec)
	if statErr == nil {
		spec, err = filepath.Abs(spec)
	}
	*f.value = spec
	return err
}

// seedFlag keeps a seed in one spelling, so that shapes can be compared.
type seedFlag struct{ value *string }

func (f seedFlag) String() string { return *f.value }
func (f seedFlag) Type() string   { return "N" }

func (f seedFlag) Set(text string) error {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return errors.New("use a whole number that fits 64 bits")
	}
	*f.value = strconv.FormatUint(n, 10)
	return nil
}

// slowdownFlag is 0 until it is given.
type slowdownFlag struct{ value *float64 }

func (f slowdownFlag) Type() string { return "N" }

func (f slowdownFlag) String() string {
	if *f.value == 0 {
		return ""
	}
	return strconv.FormatFloat(*f.value, 'f', -1, 64)
}

func (f slowdownFlag) Set(text string) error {
	*f.value, _ = strconv.ParseFloat(text, 64) // what is no number gives 0 or an infinity
	return timed.CheckSlowdown(*f.value)
}

// usersFlag adds a user each time that it is given.
type usersFlag struct{ value *control.Users }

func (f usersFlag) String() string { return string(*f.value) }
func (f usersFlag) Type() string   { return "NAME" }

func (f usersFlag) Set(name string) error {
	uid, err := control.LookUpUser(name)
	if err == nil {
		*f.value = f.value.With(uid)
	}
	return err
}
