package bundle

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/user"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Private lists what must not appear in a bundle, beyond the identifiers that
// the captured files themselves hold.
type Private struct {
	// IDs are UUIDs and hive ids, as any discoverer spells them.
	IDs     []string
	Serials []string
	Hosts   []string
	Users   []string
}

// LocalNames returns the names of this machine, of the host below root, and of
// whoever runs the command.
func LocalNames(root string) (hosts, users []string) {
	own, _ := os.Hostname()
	mounted, _ := os.ReadFile(filepath.Join(root, "etc/hostname"))
	hosts = []string{own, strings.TrimSpace(string(mounted))}
	users = []string{os.Getenv("USER"), os.Getenv("SUDO_USER"), filepath.Base(os.Getenv("HOME"))}
	if current, err := user.Current(); err == nil {
		users = append(users, current.Username)
	}
	return hosts, users
}

const (
	// firstPlaceholder is clearly not a real id or a count.
	firstPlaceholder = 0x1d00_0000_0000_0001
	// Shorter identifiers are replaced only as whole words.
	shortestFragment = 8
	// Anything shorter is filler, such as 0 or N/A, and occurs in other text too.
	shortestSerial = 4
)

var (
	kfdID      = regexp.MustCompile(`(?m)^(unique_id|hive_id) .*$`)
	hexID      = regexp.MustCompile(`^(?i:GPU-|0x)?([[:xdigit:]]{16})$`)
	anyUUID    = regexp.MustCompile(`[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}`)
	homeDir    = regexp.MustCompile(`(?i)(/(?:home|users)\d*/)[^/\s,;:"]+`)
	pathLike   = regexp.MustCompile(`\S*/\S*`)
	jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*":?`)
)

// scrubber gives each identifier one placeholder, so that what was equal still is.
// Placeholders are numbered in sequence, not hashed, so none reveals its original.
type scrubber struct {
	numbers map[uint64]uint64
	// secrets and users map each spelling, in lower case, to its placeholder.
	secrets, users map[string]string
	serials, uuids int
}

func newScrubber() *scrubber {
	return &scrubber{numbers: map[uint64]uint64{}, secrets: map[string]string{}, users: map[string]string{}}
}

// file replaces the identifiers in a captured file.
func (s *scrubber) file(name, content string) string {
	value := strings.TrimSpace(strings.ReplaceAll(content, "\x00", ""))
	if value == "" {
		return content
	}
	switch path.Base(name) {
	case "serial_number":
		return s.serial(value) + "\n"
	case "unique_id":
		return s.number(value, 16) + "\n"
	case "xgmi_hive_id", "xgmi_device_id":
		return s.number(value, 10) + "\n"
	case "properties":
		return kfdID.ReplaceAllStringFunc(content, func(line string) string {
			key, id, _ := strings.Cut(line, " ")
			return key + " " + s.number(strings.TrimSpace(id), 10)
		})
	default:
		return content
	}
}

// number replaces a 64-bit id, which sysfs spells in hex and KFD in decimal.
func (s *scrubber) number(text string, base int) string {
	id, err := strconv.ParseUint(text, base, 64)
	if err != nil {
		return s.serial(text)
	}
	if id == 0 {
		return text // it means none
	}
	if s.numbers[id] == 0 {
		placeholder := firstPlaceholder + uint64(len(s.numbers))
		s.numbers[id] = placeholder
		for _, format := range []string{"%016x", "%x", "%d"} {
			if spelling := fmt.Sprintf(format, id); len(spelling) >= shortestFragment {
				s.secrets[spelling] = fmt.Sprintf(format, placeholder)
			}
		}
	}
	if base == 16 {
		return fmt.Sprintf("%016x", s.numbers[id])
	}
	return strconv.FormatUint(s.numbers[id], 10)
}

func (s *scrubber) serial(text string) string {
	if len(text) < shortestSerial {
		return text
	}
	key := strings.ToLower(text)
	if s.secrets[key] == "" {
		s.serials++
		s.secrets[key] = fmt.Sprintf("SERIAL-%d", s.serials)
	}
	return s.secrets[key]
}

func (s *scrubber) uuid(text string) string {
	key := strings.ToLower(text)
	if s.secrets[key] == "" {
		s.uuids++
		s.secrets[key] = fmt.Sprintf("UUID-%d", s.uuids)
	}
	return s.secrets[key]
}

func (s *scrubber) learn(p Private) {
	for _, id := range p.IDs {
		if digits := hexID.FindStringSubmatch(id); digits != nil {
			s.number(digits[1], 16)
		} else if id != "" {
			s.uuid(cmp.Or(anyUUID.FindString(id), id))
		}
	}
	for _, serial := range p.Serials {
		s.serial(serial)
	}
	for _, host := range p.Hosts {
		short, _, _ := strings.Cut(host, ".")
		if short != "" {
			s.secrets[strings.ToLower(host)], s.secrets[strings.ToLower(short)] = "HOST", "HOST"
		}
	}
	for _, name := range p.Users {
		if !slices.Contains([]string{"", ".", "/", "root"}, name) {
			s.users[strings.ToLower(name)] = "USER"
		}
	}
}

// text replaces what is known to be private, and what looks so, in free text.
func (s *scrubber) text(text string) string {
	text = anyUUID.ReplaceAllStringFunc(text, s.uuid)
	text = homeDir.ReplaceAllString(text, "${1}USER")
	text = pathLike.ReplaceAllStringFunc(text, func(p string) string { return replaceAll(p, s.users) })
	return replaceAll(text, s.secrets)
}

// json scrubs the string values of a JSON document, and leaves its keys and numbers.
func (s *scrubber) json(document string) string {
	scrubbed := map[string]string{}
	return jsonString.ReplaceAllStringFunc(document, func(literal string) string {
		var value string
		if json.Unmarshal([]byte(literal), &value) != nil {
			return literal // a key, with its colon
		}
		if scrubbed[literal] == "" {
			encoded, _ := json.Marshal(s.text(value)) // a string always encodes
			scrubbed[literal] = string(encoded)
		}
		return scrubbed[literal]
	})
}

// replaceAll works in one pass, the longest match first and in either case.
func replaceAll(text string, placeholders map[string]string) string {
	keys := slices.SortedFunc(maps.Keys(placeholders), func(a, b string) int { return len(b) - len(a) })
	var out strings.Builder
	for i := 0; i < len(text); {
		at := slices.IndexFunc(keys, func(key string) bool { return occursAt(text, i, key) })
		if at < 0 {
			out.WriteByte(text[i])
			i++
		} else {
			out.WriteString(placeholders[keys[at]])
			i += len(keys[at])
		}
	}
	return out.String()
}

func occursAt(text string, start int, key string) bool {
	end := start + len(key)
	if end > len(text) || !strings.EqualFold(text[start:end], key) {
		return false
	}
	return len(key) >= shortestFragment || !isAlphanumeric(text, start-1) && !isAlphanumeric(text, end)
}

func isAlphanumeric(text string, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	c := text[i]
	return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
}
