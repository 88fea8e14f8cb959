package kfd

import (
	"encoding/binary"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdcd/rdcd/internal/field"
)

// smiEvents is AMDKFD_IOC_SMI_EVENTS.
const smiEvents = 0xC0084B1F

// smiEventsArgs is struct kfd_ioctl_smi_events_args.
type smiEventsArgs struct {
	GPUID, FD uint32
}

// allProcesses is the bit of a mask that asks for other processes' events.
const allProcesses = 1 << 63

// eventType is a member of enum kfd_smi_event.
type eventType struct {
	field field.ID
	// wholeGPU is set if each partition would repeat it.
	wholeGPU bool
	// private is set if only CAP_SYS_ADMIN shows those of other processes.
	private bool
}

// eventTypes is in the kernel's order, which counts from 1.
var eventTypes = []eventType{
	{field: field.EventVMFault},
	{field: field.EventThermalThrottle, wholeGPU: true},
	{field: field.EventPreReset, wholeGPU: true},
	{field: field.EventPostReset, wholeGPU: true},
	{field: field.EventMigrateStart, private: true},
	{field: field.EventMigrateEnd, private: true},
	{field: field.EventPageFaultStart, private: true},
	{field: field.EventPageFaultEnd, private: true},
	{field: field.EventQueueEviction, private: true},
	{field: field.EventQueueRestore, private: true},
	{field: field.EventUnmap, private: true},
	{field: field.EventProcessStart},
	{field: field.EventProcessEnd},
}

// libc makes the one call that a test double of the driver must answer.
type libc struct {
	Ioctl func(fd int32, request uint64, args *smiEventsArgs) int32 `sym:"ioctl"`
	Errno func() *int32                                             `sym:"__errno_location"`
}

// openStream asks the driver for a descriptor with one KFD node's events.
func (c *libc) openStream(node *os.File, gpuID uint32) (*os.File, error) {
	runtime.LockOSThread() // errno is the thread's
	defer runtime.UnlockOSThread()
	errno := c.Errno()
	args := smiEventsArgs{GPUID: gpuID}
	if c.Ioctl(int32(node.Fd()), smiEvents, &args) != 0 {
		cause := unix.Errno(*errno)
		return nil, fmt.Errorf("KFD refuses the events of GPU id %d: %w", gpuID, cause)
	}
	fd := int(args.FD)
	unix.CloseOnExec(fd)
	// The driver never blocks a read, and only this flag makes Go wait for data.
	if err := unix.SetNonblock(fd, true); err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	return os.NewFile(uintptr(fd), "KFD's event stream"), nil
}

func writeMask(stream *os.File, mask uint64) error {
	_, err := stream.Write(binary.NativeEndian.AppendUint64(nil, mask))
	return err
}

// parseMessage reads a line of a stream: a type in hex, a space and a payload.
func parseMessage(line string) (id field.ID, text string, ok bool) {
	number, text, found := strings.Cut(strings.TrimLeft(line, "\x00"), " ")
	n, err := strconv.ParseUint(number, 16, 8)
	if !found || err != nil || n == 0 || int(n) > len(eventTypes) {
		return 0, "", false
	}
	id = eventTypes[n-1].field
	if id == field.EventProcessStart || id == field.EventProcessEnd {
		// Clients of AMD's RDC expect these two in this form.
		hex, name, _ := strings.Cut(text, " ")
		if pid, err := strconv.ParseUint(hex, 16, 32); err == nil {
			text = fmt.Sprintf("PID: %d  task: %s", pid, name)
		}
	}
	return id, text, true
}
