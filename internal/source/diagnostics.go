package source

import (
	"time"

	"github.com/rdcd/rdcd/internal/device"
)

// RunTests runs kernels on GPUs, and gives a result for each. The Step of its
// progress is the name of the test that is running.
const RunTests Call[TestRequest, []TestedGPU] = "run_tests"

// StartingTests is the Step before the first test.
const StartingTests = "starting"

// TestRequest is the request of RunTests.
type TestRequest struct {
	GPUs []device.Address
	// Load is how long the load test lasts.
	Load time.Duration
	// Shared allows a GPU of which most memory is taken.
	Shared bool
}

// TestName names a test.
type TestName string

// The tests.
const (
	MemoryTest    TestName = "memory"
	ComputeTest   TestName = "compute"
	BandwidthTest TestName = "bandwidth"
	LoadTest      TestName = "load"
)

// TestNames lists the tests in the order in which they run.
var TestNames = []TestName{MemoryTest, ComputeTest, BandwidthTest, LoadTest}

// Outcome is the verdict of a test.
type Outcome string

// The outcomes. What could not be tested has neither passed nor failed.
const (
	Passed     Outcome = "pass"
	Untested   Outcome = "could_not_test"
	TestFailed Outcome = "fail"
)

// SpeedName names a measured speed.
type SpeedName string

// The speeds. MatrixRate is in operations a second, and the others in bytes a second.
const (
	MemoryBandwidth SpeedName = "memory_bandwidth"
	HostToDevice    SpeedName = "host_to_device"
	DeviceToHost    SpeedName = "device_to_host"
	PeerToPeer      SpeedName = "peer_to_peer"
	MatrixRate      SpeedName = "matrix_rate"
)

// TestedGPU is what the tests found on one GPU. It has every test, in order.
type TestedGPU struct {
	GPU   device.Address
	Tests []TestResult
	// PeakMemoryBandwidth is what the device's attributes allow, in bytes a second, or 0.
	PeakMemoryBandwidth float64
}

// TestResult says whether a test's results were right. Its speeds are not judged yet.
type TestResult struct {
	Name    TestName
	Outcome Outcome
	Detail  string
	Speeds  map[SpeedName]float64
}
