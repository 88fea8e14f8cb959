package workload

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	maxKnownUsers = 1024
	userCacheTTL  = time.Hour
	lookupTimeout = 2 * time.Second
)

// users names user ids. One that has no name is shown by its number.
type users struct {
	root  string
	names map[string]string
	since time.Time
}

func (u *users) name(ctx context.Context, uid string) string {
	if len(u.names) >= maxKnownUsers || time.Since(u.since) > userCacheTTL {
		u.names = map[string]string{}
		u.since = time.Now()
	}
	if u.names[uid] == "" {
		u.names[uid] = u.lookUp(ctx, uid)
	}
	return u.names[uid]
}

func (u *users) lookUp(ctx context.Context, uid string) string {
	passwd, _ := os.ReadFile(filepath.Join(u.root, "etc/passwd"))
	name := nameIn(passwd, uid)
	if name == "" && u.root == "/" {
		// Clusters keep users in LDAP, which Go reaches only through the C library.
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		entry, _ := exec.CommandContext(ctx, "getent", "passwd", uid).Output()
		name = nameIn(entry, uid)
	}
	if name == "" {
		return uid
	}
	return name
}

func nameIn(passwd []byte, uid string) string {
	for line := range strings.Lines(string(passwd)) {
		if columns := strings.Split(line, ":"); len(columns) > 3 && columns[2] == uid {
			return columns[0]
		}
	}
	return ""
}
