// Package bundle captures the driver's files of a node in a .tar.gz that names
// neither the node nor its GPUs, and unpacks such an archive, whoever made it,
// into a host root.
package bundle

import "time"

// Format is the version of the archive's layout. It rises only when an older
// rdcd would misread a bundle.
const Format = 1

// The members that are no part of the host's tree.
const (
	manifestName   = "rdcd/manifest.json"
	jsonReportName = "rdcd/report.json"
	textReportName = "rdcd/report.txt"
)

// The limits on an archive. A node of 64 partitions needs a tenth of the entries.
const (
	maxEntries    = 100_000 // directories included, listed or not
	maxFileBytes  = 8 << 20
	maxTotalBytes = 64 << 20
	maxNameBytes  = 1024
)

type manifest struct {
	Format  int       `json:"format"`
	Version string    `json:"rdcd"`
	Created time.Time `json:"created"`
	// Unread gives the cause for each file that exists and was not captured.
	Unread map[string]string `json:"unread"`
}

type kind uint8

const (
	directory kind = iota
	file
	link
)

// entry is a member of an archive. Its data is a file's content or a link's target.
type entry struct {
	kind kind
	data string
}

// tree holds entries by their clean, relative path, in which no link is a parent.
type tree map[string]entry
