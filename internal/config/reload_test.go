package config

import (
	"maps"
	"slices"
	"testing"
)

func TestLabelsComeAsPairsOrAsAMapping(t *testing.T) {
	want := map[string]string{"cluster": "east", "rack": "07"}
	for _, args := range [][]string{
		{"--labels", "cluster=east, rack=07"},
		{"--labels", "cluster=east", "--labels", "rack=07"},
		{"--config", write(t, t.TempDir(), "labels:\n  cluster: east\n  rack: 07\n")},
		{"--config", write(t, t.TempDir(), "labels: [cluster=east, rack=07]\n")},
	} {
		if got := mustLoad(t, nil, args...).Labels; !maps.Equal(got, want) {
			t.Errorf("%q: got %v", args, got)
		}
	}
	_, err := Load(parsed(t, "--labels", "a=1,a=2"), nil)
	wantError(t, err, `"a" is given twice`)
}

func TestAReloadNamesTheSettingsThatItCannotTakeUp(t *testing.T) {
	running, next := mustLoad(t, nil), mustLoad(t, nil, "--interval", "2s", "--labels", "a=b", "--worker-memory", "2GiB")
	if got := NeedRestart(running, next); !slices.Equal(got, []string{"worker-memory"}) {
		t.Errorf("got %v", got)
	}
}
