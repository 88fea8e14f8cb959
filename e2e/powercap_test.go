package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rdcd/rdcd/api/proto/rdc"
	"github.com/rdcd/rdcd/internal/source/amdgpu/amdgputest"
)

const powerCapFile = amdgputest.Hwmon + "power1_cap"

// capClient makes the calls of rdci config on group 1. Each returns the RDC status.
type capClient struct {
	t   *testing.T
	api rdc.RdcAPIClient
}

func newCapClient(d *daemon, members ...uint32) capClient {
	c := capClient{d.t, rdc.NewRdcAPIClient(d.dial())}
	if len(members) > 0 {
		c.status(c.api.CreateGpuGroup(c.t.Context(), &rdc.CreateGpuGroupRequest{Type: rdc.CreateGpuGroupRequest_RDC_GROUP_EMPTY, GroupName: "train"}))
	}
	for _, index := range members {
		c.want(0, c.status(c.api.AddToGpuGroup(c.t.Context(), &rdc.AddToGpuGroupRequest{GroupId: 1, GpuIndex: index})))
	}
	return c
}

func (c capClient) status(reply interface{ GetStatus() uint32 }, err error) uint32 {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
	return reply.GetStatus()
}

func (c capClient) want(want, got uint32) {
	c.t.Helper()
	if got != want {
		c.t.Fatalf("got status %d, want %d", got, want)
	}
}

func (c capClient) limit(kind rdc.RdcConfigType, value uint64) uint32 {
	return c.status(c.api.SetConfig(c.t.Context(), &rdc.SetConfigRequest{GroupId: 1, Setting: &rdc.RdcConfigSetting{Type: kind, TargetValue: value}}))
}

func (c capClient) set(watts uint64) uint32 {
	return c.limit(rdc.RdcConfigType_RDC_CFG_POWER_LIMIT, watts)
}

func (c capClient) clear() uint32 {
	return c.status(c.api.ClearConfig(c.t.Context(), &rdc.ClearConfigRequest{GroupId: 1}))
}

func (c capClient) get(watts ...uint64) uint32 {
	c.t.Helper()
	reply, err := c.api.GetConfig(c.t.Context(), &rdc.GetConfigRequest{GroupId: 1})
	if got := reply.GetSettings(); len(got) != len(watts) || len(got) > 0 && (got[0].GetType() != 2 || got[0].GetTargetValue() != watts[0]) {
		c.t.Errorf("got %v, want %v W", reply, watts)
	}
	return c.status(reply, err)
}

func capsAre(gpus []*amdgputest.GPU, watts ...int) func() error {
	return func() error {
		for i, gpu := range gpus {
			if text, err := os.ReadFile(gpu.Path(powerCapFile)); string(text) != fmt.Sprintln(watts[i]*1e6) {
				return fmt.Errorf("GPU %d has the cap %q (%w), want %d W", i, text, err, watts[i])
			}
		}
		return nil
	}
}

func wantCaps(t *testing.T, gpus []*amdgputest.GPU, watts ...int) {
	t.Helper()
	if err := capsAre(gpus, watts...)(); err != nil {
		t.Fatal(err)
	}
}

func wantLogged(d *daemon, texts ...string) {
	d.t.Helper()
	d.eventually(func() error {
		for _, text := range texts {
			if !strings.Contains(d.log.String(), text) {
				return fmt.Errorf("the log lacks %q", text)
			}
		}
		return nil
	})
}

func TestAPowerCapIsSetReadAndCleared(t *testing.T) {
	t.Parallel()
	host, gpus := fabricHost(t, 3)
	gpus[1].Repartition("DPX")
	d := start(t, "--host-root", host.Root, "--allow-control")
	c := newCapClient(d)
	c.want(6, c.set(600))
	c = newCapClient(d, 0, 1<<27|1<<11|1)
	c.want(6, c.get())
	c.want(1, c.limit(rdc.RdcConfigType_RDC_CFG_GFX_CLOCK_LIMIT, 600))
	for _, watts := range []uint64{0, 751, 1 << 63} {
		c.want(5, c.set(watts))
	}
	wantCaps(t, gpus, 750, 750, 750)
	c.want(0, c.set(600))
	c.want(0, c.get(600))
	wantCaps(t, gpus, 600, 600, 750)
	c.want(0, c.clear())
	c.want(6, c.get())
	wantCaps(t, gpus, 750, 750, 750)
	wantLogged(d, "set the power cap", "cleared the power cap", "751 W is outside the GPU's range of 0 to 750 W", `"by"`)

	gpus[1].Write(powerCapFile+"_max", "0\n") // as on the second die of an MI250
	c.want(1, c.set(600))
	wantCaps(t, gpus, 750, 750, 750)
}

func TestAPowerCapFollowsItsGPUAcrossRestartsUntilItsGroupEnds(t *testing.T) {
	t.Parallel()
	host, gpus := fabricHost(t, 2)
	args := []string{"--host-root", host.Root, "--state-dir", t.TempDir()}
	d := start(t, append(args, "--allow-control")...)
	c := newCapClient(d, 0)
	c.want(0, c.set(500))
	d.stop(syscall.SIGKILL)

	// The cards change places.
	gpus[0].Write(powerCapFile, "750000000\n")
	gpus[0].Write("unique_id", "000000000000abc1\n")
	gpus[1].Write("unique_id", "000000000000abc0\n")
	d = start(t, args...)
	c = newCapClient(d)
	c.want(1, c.set(400))
	c.want(1, c.clear())
	wantLogged(d, "not applying the stored power caps", "without --allow-control")
	d.stop(syscall.SIGTERM)
	wantCaps(t, gpus, 750, 750)

	d = start(t, append(args, "--allow-control")...)
	d.eventually(capsAre(gpus, 750, 500))
	c = newCapClient(d)
	c.want(0, c.get(500))
	c.want(0, c.status(c.api.DestroyGpuGroup(t.Context(), &rdc.DestroyGpuGroupRequest{GroupId: 1})))
	d.eventually(capsAre(gpus, 750, 750))
}

func TestNeitherTheDemoNorAReplayTakesAPowerCap(t *testing.T) {
	t.Parallel()
	host, _ := fabricHost(t, 1)
	archive := filepath.Join(t.TempDir(), "node.tar.gz")
	runDoctor(t, host.Root, "--bundle", archive)
	for cause, args := range map[string][]string{"the demo has no GPU": {"--demo"}, "a replayed bundle": {"--host-root", archive}} {
		d := start(t, append(args, "--allow-control")...)
		c := newCapClient(d, 0)
		c.want(1, c.set(600))
		c.want(1, c.get())
		c.want(1, c.clear())
		wantLogged(d, cause)
	}
}

func TestACapThatMayNotBeWrittenIsRolledBackAndExplained(t *testing.T) {
	t.Parallel()
	if os.Geteuid() == 0 {
		t.Skip("a file's mode does not stop root")
	}
	host, gpus := fabricHost(t, 2)
	if err := os.Chmod(gpus[1].Path(powerCapFile), 0o444); err != nil {
		t.Fatal(err)
	}
	d := start(t, "--host-root", host.Root, "--allow-control")
	c := newCapClient(d, 0, 1)
	c.want(14, c.set(600))
	c.want(6, c.get())
	wantCaps(t, gpus, 750, 750)
	wantLogged(d, "give the daemon write access")
}

// rdci config sends each limit in turn and prints only the last status, so the
// log is where an operator learns that a clock limit was refused.
func TestAClockLimitBesideAPowerCapIsRefusedInTheLogAndTheCapIsSet(t *testing.T) {
	t.Parallel()
	host, gpus := fabricHost(t, 1)
	d := start(t, "--host-root", host.Root, "--allow-control")
	c := newCapClient(d, 0)
	c.want(1, c.limit(rdc.RdcConfigType_RDC_CFG_GFX_CLOCK_LIMIT, 1500))
	c.want(0, c.set(500))
	c.want(1, c.limit(rdc.RdcConfigType_RDC_CFG_MEMORY_CLOCK_LIMIT, 900))
	c.want(0, c.get(500))
	wantCaps(t, gpus, 500)
	wantLogged(d, "RDC_CFG_GFX_CLOCK_LIMIT was not set", "RDC_CFG_MEMORY_CLOCK_LIMIT was not set")
}
