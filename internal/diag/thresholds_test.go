package diag

import "testing"

func TestThresholdsTakeAnySpellingAndRefuseNonsense(t *testing.T) {
	want := DefaultThresholds
	want.SameModel = 0.9
	want.CorrectedErrors = 0
	if got, err := DefaultThresholds.With(map[string]string{"Same_Model": ".9", "corrected-errors": "0"}); err != nil || got != want {
		t.Errorf("got %+v, %v", got, err)
	}
	for _, text := range []string{"", "NaN", "-0.1", "80", "80%", "0,8"} {
		if _, err := DefaultThresholds.With(map[string]string{"memory": text}); err == nil {
			t.Errorf("%q was taken for a share", text)
		}
	}
}
