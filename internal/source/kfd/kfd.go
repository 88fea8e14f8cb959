// Package kfd serves KFD's event stream as the RDC_EVNT_NOTIF fields. Opening
// /dev/kfd makes a process a user of every AMD GPU until it exits, so this runs
// in a worker, and opens the node only when a field is read.
package kfd

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/device"
	"github.com/rdcd/rdcd/internal/dl"
	"github.com/rdcd/rdcd/internal/field"
	"github.com/rdcd/rdcd/internal/source"
)

// Name is the name of this source.
const Name = "kfd"

const nodePath = "/dev/kfd"

// Config says where the node is.
type Config struct {
	// HostRoot is looked in first. A container may be given the node in its own /dev.
	HostRoot string
}

// Source reads the streams of the GPUs that are watched.
type Source struct {
	description source.Description
	path        string
	libc        *libc
	admin       bool
	sawVMFault  bool
	devices     []device.Device
	node        *os.File
	gpus        map[device.Address]*listener
	readers     sync.WaitGroup
}

// Open returns the source. It looks for the node, but does not open it.
func Open(c Config, devices []device.Device) source.Component {
	s := &Source{
		description: source.Description{Name: Name, State: source.Ready, Vendor: device.AMD},
		path:        filepath.Join(c.HostRoot, nodePath), admin: dl.HasCapability(unix.CAP_SYS_ADMIN), devices: devices, gpus: map[device.Address]*listener{},
	}
	for _, t := range eventTypes {
		s.description.Fields = append(s.description.Fields, t.field)
	}
	if !exists(s.path) {
		s.path = nodePath
	}
	var err error
	if !exists(s.path) {
		s.description.State = source.NotInstalled
		s.description.Detail = nodePath + " is missing"
	} else if s.libc, err = dl.Bind[libc](dl.Process()); err != nil {
		s.description.State = source.NoEntryPoint
		s.description.Detail = err.Error()
	}
	return s
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Describe offers every event, since the driver does not say which it has.
func (s *Source) Describe() source.Description {
	d := s.description
	for _, l := range s.gpus {
		if l.droppedRecently() {
			d.Findings = []source.Finding{queueLimit.Finding("some of KFD's events were dropped, since they came faster than they were read")}
		}
	}
	return d
}

// SetDevices gives the GPUs' KFD ids. The worker is replaced when they change.
func (s *Source) SetDevices(devices []device.Device) { s.devices = devices }

// Watch does nothing: the first Read subscribes, and can tell why it could not.
func (*Source) Watch(context.Context, []source.Pair) error { return nil }

// Unwatch drops the pairs' waiting messages, and asks for no more.
func (s *Source) Unwatch(_ context.Context, pairs []source.Pair) (err error) {
	for _, p := range pairs {
		if l := s.gpus[p.Device.PCI]; l != nil {
			err = errors.Join(err, l.unsubscribe(p.Field))
		}
	}
	return err
}

var needsAdmin = source.Absent(source.Denied, "KFD reports other processes' memory and queues only with CAP_SYS_ADMIN")

// Read appends the messages that have come since the last Read.
func (s *Source) Read(_ context.Context, pairs []source.Pair, dst []source.Sample) ([]source.Sample, error) {
	for _, p := range pairs {
		if !s.admin && isPrivate(p.Field) {
			dst = append(dst, source.Sample{Pair: p, Value: needsAdmin})
			continue
		}
		messages, err := s.drain(p)
		s.sawVMFault = s.sawVMFault || p.Field == field.EventVMFault && len(messages) > 0
		for _, text := range messages {
			dst = append(dst, source.Sample{Pair: p, Value: source.Text(text)})
		}
		if err != nil {
			dst = append(dst, source.Sample{Pair: p, Value: absence(err)})
		} else if s.mayBeHidden(p) {
			dst = append(dst, source.Sample{Pair: p, Value: needsAdmin})
		}
	}
	return dst, nil
}

// mayBeHidden reports VM faults that the kernel may keep from this process. Some kernels
// show them to anyone, so they are asked for, and denied only until one arrives.
func (s *Source) mayBeHidden(p source.Pair) bool {
	return !s.admin && p.Field == field.EventVMFault && !s.sawVMFault
}

func isPrivate(id field.ID) bool {
	return slices.ContainsFunc(eventTypes, func(t eventType) bool { return t.field == id && t.private })
}

var errNoNode = errors.New("its KFD node is missing or hidden")

func absence(err error) source.Value {
	switch {
	case errors.Is(err, errNoNode):
		return source.Absent(source.Unsupported, err.Error())
	case errors.Is(err, fs.ErrPermission):
		return source.Absent(source.Denied, err.Error()+"; add rdcd's user to the node's group, and allow the device")
	default:
		return source.Absent(source.Failed, err.Error())
	}
}

// drain returns a pair's waiting messages. It drops a listener that has failed, so
// that the next Read makes another.
func (s *Source) drain(p source.Pair) ([]string, error) {
	gpu := p.Device.PCI
	if s.gpus[gpu] == nil {
		l, err := s.listen(gpu)
		if err != nil {
			return nil, err
		}
		s.gpus[gpu] = l
	}
	messages, err := s.gpus[gpu].drain(p.Field)
	if err != nil {
		s.gpus[gpu].close()
		delete(s.gpus, gpu)
	}
	return messages, err
}

func (s *Source) listen(gpu device.Address) (_ *listener, err error) {
	l := &listener{gpu: gpu, queues: map[field.ID]*queue{}}
	for _, d := range s.devices {
		if d.PCI != gpu || d.KFDGPUID == 0 {
			continue
		}
		if s.node == nil {
			if s.node, err = os.OpenFile(s.path, os.O_RDWR, 0); err != nil {
				return nil, err
			}
		}
		stream, err := s.libc.openStream(s.node, d.KFDGPUID)
		if err != nil {
			l.close()
			return nil, err
		}
		l.streams = append(l.streams, stream)
		s.readers.Go(func() { l.receive(stream) })
	}
	if len(l.streams) == 0 {
		return nil, errNoNode
	}
	return l, nil
}

// Capabilities implements source.Component.
func (s *Source) Capabilities() source.Capabilities {
	return source.Capabilities{Source: s, SetDevices: s.SetDevices, Close: s.Close}
}

// Close ends the streams. The driver releases the GPUs only when the process has exited.
func (s *Source) Close() error {
	for _, l := range s.gpus {
		l.close()
	}
	s.readers.Wait()
	if s.node == nil {
		return nil
	}
	return s.node.Close()
}
