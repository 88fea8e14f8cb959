package client

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
)

// SocketDir is a directory that may hold a daemon's default Unix socket.
type SocketDir struct {
	Path string
	// PerUser is set for a directory that other users could have made first.
	PerUser bool
}

// SocketDirs lists the directories for the default Unix socket, best first.
func SocketDirs() []SocketDir {
	dirs := []SocketDir{{Path: "/run/rdcd"}}
	if runtime := os.Getenv("XDG_RUNTIME_DIR"); filepath.IsAbs(runtime) {
		dirs = append(dirs, SocketDir{filepath.Join(runtime, "rdcd"), true})
	}
	for _, temp := range []string{os.TempDir(), "/tmp"} {
		dirs = append(dirs, SocketDir{filepath.Join(temp, "rdcd-"+strconv.Itoa(os.Geteuid())), true})
	}
	return slices.Compact(dirs)
}

// Socket gives the path of the socket that belongs to a gRPC port.
func (d SocketDir) Socket(port string) string {
	return filepath.Join(d.Path, "grpc-"+port+".sock")
}

// Check fails for a per-user directory in which another user could swap the socket.
func (d SocketDir) Check() error {
	info, err := os.Lstat(d.Path)
	if err != nil || !d.PerUser {
		return err
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok || !info.IsDir() || int(stat.Uid) != os.Geteuid() || info.Mode().Perm()&0o022 != 0 {
		return fmt.Errorf("%s is not a directory that only this user can write", d.Path)
	}
	return nil
}

// Create makes the directory if it is missing, and checks it.
func (d SocketDir) Create() error {
	mode := os.FileMode(0o755)
	if d.PerUser {
		mode = 0o700
	}
	if err := os.Mkdir(d.Path, mode); err != nil && !os.IsExist(err) {
		return err
	}
	return d.Check()
}

// FindSockets lists the sockets of all daemons in the default directories under a host root.
func FindSockets(hostRoot string) (sockets []string) {
	for _, dir := range SocketDirs() {
		dir.Path = filepath.Join(hostRoot, dir.Path)
		if dir.Check() != nil {
			continue
		}
		names, _ := fs.Glob(os.DirFS(dir.Path), "grpc*.sock") // it fails only for a malformed pattern
		for _, name := range names {
			sockets = append(sockets, filepath.Join(dir.Path, name))
		}
	}
	return sockets
}
