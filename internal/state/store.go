// Package state keeps what must survive a restart, as tables of JSON records in
// one bbolt file. Without a usable file it keeps them in memory, and says so.
package state

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"

	"go.uber.org/zap"
)

// ErrWrite is the error of an Update that could not be written to the disk.
var ErrWrite = errors.New("the state could not be saved")

// Condition says where a store keeps its records, and why.
type Condition string

// The conditions of a store. Under the first two it uses its file.
const (
	Saved       Condition = "saved"
	WriteFailed Condition = "write_failed" // the latest Update was refused
	NoDirectory Condition = "no_directory" // none was given
	Unusable    Condition = "unusable"     // the directory or file cannot be made or written
	Locked      Condition = "locked"       // another process has it
	Damaged     Condition = "damaged"
	NewerFormat Condition = "newer_format"
)

// Status describes a store, for an operator.
type Status struct {
	Condition Condition
	// Path is the file, whether or not it is in use. It is empty under NoDirectory.
	Path string
	// Cause and Fix are empty under Saved.
	Cause, Fix string
	// Abandoned is set if the file was damaged while in use, after which every change is refused.
	Abandoned bool
}

// Persistent reports whether acknowledged changes survive a restart.
func (s Status) Persistent() bool { return s.Condition == Saved || s.Condition == WriteFailed }

// tables maps a table's name and a key to a record.
type tables map[string]map[string][]byte

// Store is the daemon's state. Its methods are safe for concurrent use.
type Store struct {
	log    *zap.Logger
	status atomic.Pointer[Status]

	// writing is held throughout an Update, so that readers never wait for the disk.
	writing sync.Mutex
	file    *file // nil in memory
	closed  bool
	// abandoned is the error of every Update after the file was damaged while in use.
	// Callers count on a disk by then, so a retry must not succeed in memory.
	abandoned error

	mu      sync.RWMutex
	records tables
}

// Open returns the store in dir, which it creates if need be. It never fails: if
// dir is empty or its file cannot be used, the store starts empty and lives in
// memory, the file is left as it is, and Status says why. The log may be nil.
func Open(dir string, log *zap.Logger) *Store {
	if log == nil {
		log = zap.NewNop()
	}
	s := &Store{log: log, records: tables{}}
	if dir == "" {
		s.report(Status{Condition: NoDirectory, Cause: "there is no state directory", Fix: "name one with --state-dir"})
		return s
	}
	f := newFile(dir)
	records, err := f.open()
	if err != nil {
		f.close()
		s.report(statusOf(f.path, err))
		return s
	}
	s.file = f
	s.records = records
	s.report(Status{Condition: Saved, Path: f.path})
	return s
}

// statusOf explains why the file at path is not used.
func statusOf(path string, err error) Status {
	status := Status{Path: path, Cause: fmt.Sprintf("%s: %v", path, err)}
	switch {
	case errors.Is(err, errLocked):
		status.Condition = Locked
		status.Fix = "give each daemon its own --state-dir"
	case errors.Is(err, errNewer):
		status.Condition = NewerFormat
		status.Fix = "run the newer rdcd again, or move the file away and restart"
	case errors.Is(err, errDamaged):
		status.Condition = Damaged
		status.Fix = "restore the file from a backup or move it away, then restart"
	default:
		status.Condition = Unusable
		status.Fix = "make --state-dir a writable directory with free space, then restart"
	}
	return status
}

// report sets the status, and logs a change of condition. The first is left to
// the caller of Open, which may yet fail to start.
func (s *Store) report(status Status) {
	if old := s.status.Swap(&status); old == nil || old.Condition == status.Condition {
		return
	}
	if status.Condition == Saved {
		s.log.Info("saving state again", zap.String("file", status.Path))
		return
	}
	s.log.Error("refusing changes of state", zap.String("cause", status.Cause), zap.String("fix", status.Fix))
}

// Status says where the records are kept. It never waits.
func (s *Store) Status() Status { return *s.status.Load() }

// Update applies all the changes that fn makes, or none. When it returns nil they
// are on the disk, if the store has one. If the disk refuses, the error wraps
// ErrWrite. Reads within fn see the records as they were before it.
func (s *Store) Update(fn func(*Tx) error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.closed {
		return fmt.Errorf("%w: the daemon is stopping", ErrWrite)
	}
	var tx Tx
	if err := fn(&tx); err != nil {
		return err
	}
	if tx.err != nil || len(tx.changes) == 0 {
		return tx.err
	}
	if err := s.save(tx.changes); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range tx.changes {
		s.records.apply(c)
	}
	return nil
}

func (t tables) apply(c change) {
	if c.record == nil {
		delete(t[c.table], c.key)
		return
	}
	if t[c.table] == nil {
		t[c.table] = map[string][]byte{}
	}
	t[c.table][c.key] = c.record
}

func (s *Store) save(changes []change) error {
	if s.file == nil {
		return s.abandoned
	}
	status := Status{Condition: Saved, Path: s.file.path}
	switch err := s.file.write(changes); {
	case err == nil:
		s.report(status)
		return nil
	case errors.Is(err, errDamaged):
		// After a panic bbolt may hold its own locks, so the file is not even closed.
		status = statusOf(status.Path, err)
		status.Abandoned = true
		s.file = nil
	default:
		status.Condition = WriteFailed
		status.Cause = fmt.Sprintf("cannot write %s: %v", status.Path, err)
		status.Fix = "free space on its file system, or check the disk; no restart is needed"
		if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
			status.Cause = "the disk is full: " + status.Cause
		}
	}
	s.report(status)
	refusal := fmt.Errorf("%w: %s; %s", ErrWrite, status.Cause, status.Fix)
	if s.file == nil {
		s.abandoned = refusal
	}
	return refusal
}

// Close releases the file. Later updates fail.
func (s *Store) Close() {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.file != nil {
		s.file.close()
	}
	s.file = nil
	s.closed = true
}
