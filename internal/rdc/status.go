package rdc

import (
	"errors"

	"go.uber.org/zap"

	"github.com/rdcd/rdcd/internal/job"
	"github.com/rdcd/rdcd/internal/limit"
	"github.com/rdcd/rdcd/internal/rdc/group"
	"github.com/rdcd/rdcd/internal/state"
	"github.com/rdcd/rdcd/internal/telemetry"
)

// The statuses of AMD's RDC.
const (
	statusOK              uint32 = 0
	statusNotSupported    uint32 = 1
	statusBadParameter    uint32 = 5
	statusNotFound        uint32 = 6
	statusConflict        uint32 = 7
	statusAlreadyExists   uint32 = 9
	statusMaxLimit        uint32 = 10
	statusFileError       uint32 = 12
	statusPermissionError uint32 = 14
	statusUnknownError    uint32 = 0xFFFFFFFF
)

var rdcLimit = limit.Limit{Name: "rdc", Fix: "delete the groups, watches or jobs that are no longer used"}

var statuses = []struct {
	cause  error
	status uint32
	// logged is set where the number alone would not tell an operator what to do.
	logged bool
}{
	{errors.ErrUnsupported, statusNotSupported, false},
	{group.ErrUnknownField, statusNotSupported, false},
	{telemetry.ErrInvalid, statusBadParameter, false},
	{telemetry.ErrNotFound, statusNotFound, false},
	{group.ErrWatched, statusConflict, false},
	{job.ErrRunning, statusAlreadyExists, false},
	{job.ErrEnded, statusNotFound, false},
	{telemetry.ErrLimit, statusMaxLimit, false},
	{state.ErrWrite, statusFileError, true},
}

// status returns the RDC status of an error, which may be nil. A reply has no
// room for its text.
func (s *service) status(err error) uint32 {
	if err == nil {
		return statusOK
	}
	status := statusUnknownError
	logged := true
	for _, known := range statuses {
		if errors.Is(err, known.cause) {
			status = known.status
			logged = known.logged
			break
		}
	}
	if _, reported := errors.AsType[*limit.Refusal](err); status == statusMaxLimit && !reported {
		s.Engine.Limits().Reached(rdcLimit, "an RDC call was refused: %v", err)
	}
	if logged {
		s.Log.Warn("refused an RDC call", zap.Uint32("status", status), zap.Error(err))
	}
	return status
}
