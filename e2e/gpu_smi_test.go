//go:build gpu

package e2e

import (
	"encoding/xml"
	"strconv"
	"strings"
	"testing"

	"github.com/rdcd/rdcd/internal/testenv"
)

// smi is what nvidia-smi says of the first GPU, by the path of each XML element.
type smi map[string]string

type element struct {
	XMLName  xml.Name
	Text     string    `xml:",chardata"`
	Children []element `xml:",any"`
}

func askSMI(t *testing.T) smi {
	t.Helper()
	var root element
	if err := xml.Unmarshal([]byte(testenv.Run(t, "nvidia-smi", "-q", "-x", "-i", "0")), &root); err != nil {
		t.Fatal(err)
	}
	s := smi{}
	for _, child := range root.Children {
		if child.XMLName.Local == "gpu" {
			s.add("", child.Children)
		}
	}
	for text := range strings.Lines(testenv.Run(t, "nvidia-smi", "pci", "-i", "0", "-gErrCnt")) {
		name, value, _ := strings.Cut(text, ":")
		s[strings.TrimSpace(name)] = strings.TrimSpace(value)
	}
	return s
}

func (s smi) add(prefix string, elements []element) {
	counts := map[string]int{}
	for _, e := range elements {
		path := prefix + e.XMLName.Local
		counts[path]++
		s[path] = strings.TrimSpace(e.Text)
		s[path+"#"] = strconv.Itoa(counts[path])
		s.add(path+"/", e.Children)
	}
}

// number reads "61 C", "16x" or "Active", and gives false for "N/A".
func (s smi) number(path string) (float64, bool) {
	switch s[path] {
	case "Active", "Yes":
		return 1, true
	case "Not Active", "No":
		return 0, true
	}
	word, _, _ := strings.Cut(s[path], " ")
	n, err := strconv.ParseFloat(strings.TrimSuffix(word, "x"), 64)
	return n, err == nil
}

// dmonMeans runs `nvidia-smi dmon` for some seconds, and gives the mean of each
// column over the rows that have a number in it.
func dmonMeans(t *testing.T, args ...string) smi {
	t.Helper()
	var names []string
	sums, counts := map[string]float64{}, map[string]float64{}
	for text := range strings.Lines(testenv.Run(t, "nvidia-smi", append([]string{"dmon", "-i", "0"}, args...)...)) {
		columns := strings.Fields(strings.TrimPrefix(text, "#"))
		if names == nil {
			names = columns
		}
		for i, column := range columns {
			if n, err := strconv.ParseFloat(column, 64); err == nil {
				sums[names[i]] += n
				counts[names[i]]++
			}
		}
	}
	means := smi{}
	for name, sum := range sums {
		means[name] = strconv.FormatFloat(sum/counts[name], 'f', -1, 64)
	}
	return means
}
