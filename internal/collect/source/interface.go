package source

import (
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/dnsprobe/dnsprobe/pkg/capture"
)

func checkInterface(name string) error {
	if name == AnyInterface {
		return nil
	}
	all, err := net.Interfaces()
	if err != nil {
		return err
	}
	names := []string{AnyInterface}
	for _, device := range all {
		if device.Name == name {
			return nil
		}
		names = append(names, device.Name)
	}
	return fmt.Errorf("there is no interface %s; give one of %s", name, strings.Join(names[:min(len(names), 10)], ", "))
}

// oneInterface passes over the messages on all interfaces but the one that has a name.
// A packet shows only an index, and an interface that is made again gets another.
type oneInterface struct {
	*capture.Source
	name string
	// links is what was known at listed.
	links  map[uint32]link
	listed time.Time
	// unplaced counts the messages that were passed over, and may have been on that interface.
	unplaced atomic.Uint64
}

type link struct {
	// name is empty if the interface was gone before it could be listed.
	name string
	// passed counts its messages since it was last listed.
	passed uint64
}

// relistEvery bounds how long a renaming can go unnoticed.
const relistEvery = time.Second

func (s *oneInterface) Next() (*capture.Message, error) {
	m, err := s.Source.Next()
	if err != nil || s.name == AnyInterface {
		return m, err
	}
	index := m.Point.Interface
	if _, known := s.links[index]; !known || m.Time.Sub(s.listed).Abs() > relistEvery {
		if err := s.list(index); err != nil {
			return nil, fmt.Errorf("list network interfaces: %w", err)
		}
		s.listed = m.Time
	}
	l := s.links[index]
	switch l.name {
	case s.name:
		return m, nil
	case "":
		s.unplaced.Add(1)
	default:
		l.passed++
		s.links[index] = l
	}
	return nil, capture.ErrIdle
}

// list reads the interfaces' names. The one in use keeps its name if it is gone, since its packets are still in the ring.
func (s *oneInterface) list(inUse uint32) error {
	all, err := net.Interfaces()
	if err != nil {
		return err
	}
	links := map[uint32]link{inUse: {name: s.links[inUse].name}}
	for _, device := range all {
		index := uint32(device.Index)
		if links[index] = (link{name: device.Name}); device.Name == s.name {
			s.unplaced.Add(s.links[index].passed)
		}
	}
	s.links = links
	return nil
}
