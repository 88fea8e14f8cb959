package levelzero

import "github.com/rdcd/rdcd/internal/dl"

// rtasVersion is ZE_RTAS_BUILDER_EXP_VERSION_1_0.
const rtasVersion = 1 << 16

// rtasProbe is what it takes to try the ray-tracing extension.
type rtasProbe struct {
	Create  func(driver handle, d *descriptor, builder *handle) result `sym:"zeRTASBuilderCreateExp"`
	Destroy func(builder handle) result                                `sym:"zeRTASBuilderDestroyExp"`
}

// rtasAPI is the whole extension. rdcd builds nothing, so it calls none of these.
type rtasAPI struct {
	Create              func() `sym:"zeRTASBuilderCreateExp"`
	Destroy             func() `sym:"zeRTASBuilderDestroyExp"`
	CheckFormat         func() `sym:"zeDriverRTASFormatCompatibilityCheckExp"`
	BuildProperties     func() `sym:"zeRTASBuilderGetBuildPropertiesExp"`
	Build               func() `sym:"zeRTASBuilderBuildExp"`
	CreateOperation     func() `sym:"zeRTASParallelOperationCreateExp"`
	DestroyOperation    func() `sym:"zeRTASParallelOperationDestroyExp"`
	OperationProperties func() `sym:"zeRTASParallelOperationGetPropertiesExp"`
	JoinOperation       func() `sym:"zeRTASParallelOperationJoinExp"`
}

// checkRTAS returns nil if a driver can build acceleration structures. Its answer
// is kept, unless the driver lacks its builder library, which may yet be installed.
func (l *loader) checkRTAS(driver handle) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.started {
		return errNotStarted
	}
	err, known := l.probed[driver]
	if !known {
		err = l.probeRTAS(driver)
		if !isResult(err, dependencyUnavailable) {
			l.probed[driver] = err
		}
	}
	return err
}

func (l *loader) probeRTAS(driver handle) error {
	probe, err := dl.Bind[rtasProbe](l.library)
	if err != nil {
		return err
	}
	var builder handle
	if err := probe.Create(driver, &descriptor{Type: typeRTASBuilder, Value: rtasVersion}, &builder).of("zeRTASBuilderCreateExp"); err != nil {
		return err
	}
	if err := probe.Destroy(builder).of("zeRTASBuilderDestroyExp"); err != nil {
		return err
	}
	l.rtas, err = dl.Bind[rtasAPI](l.library)
	return err
}
