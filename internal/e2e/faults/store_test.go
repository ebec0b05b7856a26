package faults

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/softib/softib/internal/e2e/harness"
)

// A store is an etcd cluster with a member on each of three nodes. etcd is a static Go program.
type store struct {
	t       *testing.T
	f       *harness.Fabric
	members []*member
	keys    []string // those that have been written
}

type member struct {
	node, clientURL, peerURL string
	process                  *harness.Process
}

func startStore(t *testing.T, f *harness.Fabric) *store {
	s := &store{t: t, f: f}
	for _, node := range []string{"node1", "node2", "node3"} {
		url := func() string { return fmt.Sprintf("http://%s:%d", f.Addr(node), harness.FreePort(t)) }
		s.members = append(s.members, &member{node: node, clientURL: url(), peerURL: url()})
	}
	for _, m := range s.members {
		s.start(m)
	}
	return s
}

func (s *store) start(m *member) {
	var peers []string
	for _, peer := range s.members {
		peers = append(peers, peer.node+"="+peer.peerURL)
	}
	m.process = s.f.Node(m.node).Start(harness.Argv(
		"%s --name %s --initial-cluster %s --listen-peer-urls %s --initial-advertise-peer-urls %[4]s "+
			"--listen-client-urls %[5]s --advertise-client-urls %[5]s --pre-vote",
		filepath.Join(harness.Etcd(s.t), "bin/etcd"), m.node, strings.Join(peers, ","), m.peerURL, m.clientURL)...)
}

// ask runs etcdctl on a member's own node.
func (s *store) ask(m *member, args ...string) harness.Result {
	return s.f.Node(m.node).Try(append([]string{filepath.Join(harness.Etcd(s.t), "bin/etcdctl"), "--endpoints", m.clientURL}, args...)...)
}

// status returns the member's term, and whether it takes itself for the leader.
func (s *store) status(m *member) (term int, leads bool) {
	var answers []struct {
		Status struct {
			Header struct {
				ID uint64 `json:"member_id"`
			}
			Leader   uint64
			RaftTerm int
		}
	}
	if json.Unmarshal([]byte(s.ask(m, "endpoint", "status", "-w", "json").Stdout), &answers) != nil || len(answers) == 0 {
		return 0, false
	}
	status := answers[0].Status
	return status.RaftTerm, status.Leader == status.Header.ID
}

// awaitLeader waits until one of the members leads in a later term than the given one.
func (s *store) awaitLeader(members []*member, after int) (leader *member, term int) {
	harness.Eventually(s.t, "a leader is elected", func() bool {
		return slices.ContainsFunc(members, func(m *member) (leads bool) {
			leader = m
			term, leads = s.status(m)
			return leads && term > after
		})
	})
	return leader, term
}

func (s *store) put(m *member, key string) {
	harness.Eventually(s.t, key+" is written", func() bool { return s.ask(m, "put", key, "value of "+key).Status == 0 })
	s.keys = append(s.keys, key)
}

// awaitData reads by consensus, which a member can do only once it has rejoined.
func (s *store) awaitData(m *member) {
	var r harness.Result
	harness.Eventually(s.t, m.node+" has rejoined", func() bool {
		r = s.ask(m, "get", "--prefix", "")
		return r.Status == 0
	})
	for _, key := range s.keys {
		r.Want("^" + key + "\nvalue of " + key + "$")
	}
}

func TestAReplicatedStoreFailsOver(t *testing.T) {
	harness.Slow(t)
	for name, shape := range map[string][]string{"default": nil, "namespaces": {"--namespaces"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			failOver(t, startStore(t, harness.Machine(t).Up(shape...)))
		})
	}
}

func failOver(t *testing.T, s *store) {
	for _, m := range s.members {
		s.awaitData(m)
	}
	for _, action := range []string{"isolate", "crash", "freeze"} {
		old, term := s.awaitLeader(s.members, 0)
		s.put(old, "before-"+action)
		s.f.Softib("node", action, old.node)
		leader, _ := s.awaitLeader(slices.DeleteFunc(slices.Clone(s.members), func(m *member) bool { return m == old }), term)
		s.put(leader, "during-"+action)
		if action == "isolate" {
			harness.Eventually(t, "the old leader steps down", func() bool {
				term, leads := s.status(old)
				return term > 0 && !leads
			})
			if s.ask(old, "put", "alone", "x", "--command-timeout", "2s").Status == 0 {
				t.Error("the isolated member took a write")
			}
			s.ask(old, "get", "during-isolate", "--consistency", "s").Reject("value of")
		}
		s.f.Softib("node", "restore", old.node)
		if action == "crash" {
			old.process.Wait().WantStatus(128 + 9)
			s.start(old)
		}
		for _, m := range s.members {
			s.awaitData(m)
		}
	}
}
