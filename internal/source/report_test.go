package source

import (
	"strings"
	"testing"
)

func TestOnlySourcesThatExistCanBeDisabled(t *testing.T) {
	all := []Component{Report{Name: "amdgpu", State: Ready}, Report{Name: "nvml", State: Ready}}
	got, err := Disable(all, []string{"nvml"})
	if err != nil || got[0].Describe().State != Ready || got[1].Describe().State != Disabled {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := Disable(all, []string{"nvm"}); err == nil || !strings.Contains(err.Error(), "amdgpu, nvml") {
		t.Errorf("got %v", err)
	}
}
