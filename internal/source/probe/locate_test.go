package probe

import (
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/device/devicetest"
)

func TestPartitionsAreToldFromPCIFunctions(t *testing.T) {
	for name, c := range map[string]struct{ architecture, seen, kernel, want string }{
		"undivided":               {"gfx942", "0c:00.0", "0c:00.0=SPX", "0c:00.0"},
		"in the function bits":    {"gfx942", "0c:00.1 0c:00.0", "0c:00.0 0c:00.0/0 0c:00.0/1", "0c:00.0/0 0c:00.0/1"},
		"in the top bits":         {"gfx942", "0c:00.0/1 0c:00.0/0", "", "0c:00.0/0 0c:00.0/1"},
		"nowhere":                 {"gfx942", "0c:00.0 0c:00.0", "", "0c:00.0/0 0c:00.0/1"},
		"only the first is given": {"gfx942", "0c:00.0", "0c:00.0=CPX", "0c:00.0/0"},
		"only the last is given":  {"gfx942", "0c:00.7", "", "0c:00.0/7"},
		"a real function":         {"gfx942", "0c:02.1", "0c:02.1", "0c:02.1"},
		"a chip without any":      {"gfx1101", "0c:02.0 0c:02.1", "", "0c:02.0 0c:02.1"},
		"functions printed as 0":  {"gfx1101", "0c:02.0 0c:02.0", "0c:02.0 0c:02.1", "0c:02.0 0c:02.1"},
		"one function shown as 0": {"gfx1101", "0c:02.0", "0c:02.3", "0c:02.3"},
		"listed twice":            {"gfx90a", "0c:00.0 0c:00.0", "0c:00.0", "0c:00.0"},
	} {
		var keys []string
		for _, d := range locate(devicetest.Parse(t, c.architecture, c.seen), devicetest.Parse(t, "", c.kernel)) {
			keys = append(keys, strings.TrimPrefix(d.String(), "0000:"))
		}
		if got := strings.Join(keys, " "); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}
